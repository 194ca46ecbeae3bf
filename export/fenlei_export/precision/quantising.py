"""int8, written into the graph as static Q/DQ pairs, which ONNX Runtime and TensorRT both fuse.

Only products that run at every position are quantised: the layers after the pooling cost little,
and decide the scores' last digits. All scales are symmetric, as TensorRT requires.
"""

import numpy as np
import onnx
from onnx import numpy_helper

from fenlei._util.arrays import Ints
from fenlei_export.precision.rewriting import Rewrite, watch

# Weights take 7 bits. On x86 without VNNI, ONNX Runtime adds pairs of products in 16 bits, which
# 8-bit weights would overflow.
_WEIGHT_TOP, _TOP = 63, 127


def to_int8(model: onnx.ModelProto, batches: list[Ints]) -> onnx.ModelProto:
    """`batches` are code points of training rows, on which each activation's range is measured."""
    rewrite = Rewrite(model)
    nodes = list(rewrite.model.graph.node)
    products = [node for node in nodes if node.op_type in ("Conv", "MatMul")]
    (seen,) = watch(model, [node.input[0] for node in products], batches[:1])
    chosen = [n for n in products if n.input[1] in rewrite.weights and seen[n.input[0]].ndim > 2]
    # ONNX Runtime runs a convolution in integers only if its result is quantised too.
    results = [node.output[0] for node in chosen if node.op_type == "Conv"]
    ranges = _ranges(model, [node.input[0] for node in chosen] + results, batches)
    scales = {name: _scale(max(-low, high)) for name, (low, high) in ranges.items()}
    for name in results:
        if all(node.op_type == "Relu" for node in nodes if name in node.input):
            scales[name] = _scale(ranges[name][1])  # the rest is cut anyway
    zero = rewrite.constant("zero_point", np.int8(0))

    def round_trip(source: str, name: str, target: str) -> str:
        scale = rewrite.constant(f"{name}.scale", scales[name])
        codes = rewrite.add("QuantizeLinear", [source, scale, zero], f"{target}.codes")
        return rewrite.add("DequantizeLinear", [codes, scale, zero], target)

    for node in nodes:
        if node not in chosen:
            rewrite.nodes.append(node)
            continue
        source, result = node.input[0], node.output[0]
        node.input[0] = round_trip(source, source, f"{result}.input")
        node.input[1] = _weight(rewrite, node, axis=0 if node.op_type == "Conv" else 1)
        rewrite.nodes.append(node)
        if result in results:
            node.output[0] = f"{result}.exact"
            round_trip(node.output[0], result, result)
    return rewrite.finish()


def _scale(largest: float) -> np.float32:
    return np.float32(max(largest, 1e-6) / _TOP)


def _weight(rewrite: Rewrite, node: onnx.NodeProto, axis: int) -> str:
    """The node's weight as int8, with a scale for each output."""
    weight, name = numpy_helper.to_array(rewrite.weights[node.input[1]]), f"{node.output[0]}.weight"
    others = tuple(other for other in range(weight.ndim) if other != axis)
    scale = np.abs(weight).max(axis=others, keepdims=True).clip(min=1e-6) / np.float32(_WEIGHT_TOP)
    inputs = [
        rewrite.constant(f"{name}.codes", np.rint(weight / scale).astype(np.int8)),
        rewrite.constant(f"{name}.scale", scale.ravel()),
        rewrite.constant(f"{name}.zero_point", np.zeros(scale.size, np.int8)),
    ]
    return rewrite.add("DequantizeLinear", inputs, name, axis=axis)


def _ranges(
    model: onnx.ModelProto, names: list[str], batches: list[Ints]
) -> dict[str, tuple[float, float]]:
    ranges = dict.fromkeys(names, (0.0, 0.0))
    for seen in watch(model, names, batches):
        for name, (low, high) in ranges.items():
            ranges[name] = min(low, float(seen[name].min())), max(high, float(seen[name].max()))
    return ranges
