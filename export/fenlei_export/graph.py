"""From a PyTorch network to the bytes of a model file."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
import numpy as np
import onnx
import torch
from onnx import numpy_helper
from onnxscript import optimizer

from fenlei import __version__, modelfile, spec
from fenlei_export.precision.rewriting import watch
from fenlei_train.architectures.network import Scorer

OPSET = 18
_PREFIX = "network."
_HEADROOM = 3


def trace(scorer: Scorer) -> onnx.ModelProto:
    """The graph, with each weight under the name that it has in the network."""
    example = torch.ones(3, 9, dtype=torch.int32)
    with _quiet():
        program = torch.onnx.export(
            scorer.eval(),
            (example,),
            input_names=[spec.INPUT_NAME],
            output_names=[spec.OUTPUT_NAME],
            dynamic_shapes=[{0: "batch", 1: "length"}],
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
        assert program is not None
        # The exporter leaves reshapes of large weights in the graph, where they hide the weights.
        optimizer.optimize(program.model, input_size_limit=2**31, output_size_limit=2**31)
    model: onnx.ModelProto = program.model_proto
    model.producer_name, model.producer_version = "fenlei", __version__
    model.ir_version = 8  # the oldest that has this opset, for old runtimes
    graph = model.graph
    del graph.value_info[:]
    # The exporter's notes hold stack traces, and so the paths of the machine that trained.
    for part in (graph, *graph.node, *graph.initializer, *graph.input, *graph.output):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    for tensor in graph.initializer:
        name = tensor.name.removeprefix(_PREFIX)
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor), name))
    for node in graph.node:
        node.input[:] = [name.removeprefix(_PREFIX) for name in node.input]
    return model


def restore_weights(model: onnx.ModelProto, scorer: Scorer) -> None:
    """Put back the small weights that the exporter merged or folded away. The native backend
    reads every one by name."""
    present = {tensor.name for tensor in model.graph.initializer}
    model.graph.initializer.extend(
        numpy_helper.from_array(weight.numpy(), name)
        for name, weight in scorer.network.state_dict().items()
        if name not in present
    )


def position_bytes(model: onnx.ModelProto) -> int:
    """The working memory of a batch, for each position: the most bytes that are alive at once as
    the nodes run in order, with room for kernels' copies and an allocator's gaps."""
    nodes, batch = model.graph.node, np.ones((1, 32), np.int32)
    names = [name for node in nodes for name in node.output if name]
    (values,) = watch(model, names, [batch])
    last_use = {
        name: step for step, node in enumerate(nodes) for name in (*node.input, *node.output)
    }
    alive = np.zeros(len(nodes), np.int64)
    for step, node in enumerate(nodes):
        for name in filter(None, node.output):
            alive[step : last_use[name] + 1] += values[name].nbytes
    return _HEADROOM * int(alive.max()) // batch.size


def seal(model: onnx.ModelProto, info: spec.ModelInfo) -> bytes:
    """Add fenlei's metadata and checksum."""
    encoded = msgspec.json.encode(info)
    metadata = {
        spec.VERSION_KEY: str(spec.FORMAT_VERSION),
        spec.INFO_KEY: encoded.decode(),
        spec.CHECKSUM_KEY: modelfile.checksum(model.graph.SerializeToString(), encoded),
    }
    onnx.helper.set_model_props(model, metadata)
    content: bytes = model.SerializeToString()
    return content


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns of its own internals and of torchvision's absence."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logger.setLevel(level)
