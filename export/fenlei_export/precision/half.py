"""fp16, written into the graph, as strongly typed TensorRT needs it.

Weights, products and what follows from them are halved. What could overflow or lose whole numbers
stays in fp32: code points, lengths, sums over a text and the probabilities. Every product is
halved, since TensorRT-RTX has no fp32 product for SM 75.
"""

from enum import IntEnum

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from fenlei_export.precision.rewriting import Rewrite

FLOAT, HALF = int(TensorProto.FLOAT), int(TensorProto.FLOAT16)

_PRODUCTS = {"Conv", "Gemm", "MatMul", "LSTM", "GRU"}
_SUMS = {"ReduceSum", "ReduceMean", "ReduceL2", "CumSum", "Softmax", "Sigmoid", "Exp"}
_LARGEST = float(np.finfo(np.float16).max)


class _Need(IntEnum):
    """A node takes the highest need among its inputs."""

    EITHER = 0  # masks, lengths and single numbers: fp32 until they meet something else
    HALF = 1
    FULL = 2


def to_fp16(model: onnx.ModelProto) -> onnx.ModelProto:
    """Weights keep their names."""
    rewrite = Rewrite(model)
    floats = _floats(model)
    outputs = {output.name for output in model.graph.output}
    needs = dict.fromkeys(floats, _Need.EITHER)
    forms = {name: {FLOAT: name} for name in floats}  # each tensor's name in each type

    for name, weight in list(rewrite.weights.items()):
        if name in floats and np.prod(weight.dims) > 1:
            values = numpy_helper.to_array(weight).clip(-_LARGEST, _LARGEST)
            forms[name] = {HALF: rewrite.constant(name, values.astype(np.float16))}
            needs[name] = _Need.HALF

    def form(name: str, wanted: int, cast_name: str = "") -> str:
        known = forms[name]
        if wanted not in known:
            cast_name = cast_name or f"{name}.as{wanted}"
            known[wanted] = rewrite.add("Cast", [*known.values()], cast_name, to=wanted)
        return known[wanted]

    for node in rewrite.model.graph.node:
        need = max((needs.get(name, _Need.EITHER) for name in node.input), default=_Need.EITHER)
        if node.op_type in _PRODUCTS:
            need = _Need.HALF
        elif node.op_type in _SUMS or (node.op_type == "Cast" and need):
            need = _Need.FULL
        kind = HALF if need == _Need.HALF else FLOAT
        node.input[:] = [form(name, kind) if name in floats else name for name in node.input]
        rewrite.nodes.append(node)
        for index, name in enumerate(node.output):
            if name in floats:
                node.output[index] = f"{name}.half" if kind == HALF else name
                needs[name], forms[name] = need, {kind: node.output[index]}
                if name in outputs:
                    form(name, FLOAT, name)
    return rewrite.finish()


def _floats(model: onnx.ModelProto) -> set[str]:
    graph = onnx.shape_inference.infer_shapes(model).graph
    values = (*graph.output, *graph.value_info)
    weights = {weight.name for weight in graph.initializer if weight.data_type == FLOAT}
    return weights | {value.name for value in values if value.type.tensor_type.elem_type == FLOAT}
