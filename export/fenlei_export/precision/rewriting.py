"""What the passes over an ONNX graph share."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from fenlei import spec
from fenlei._util.arrays import Ints
from fenlei.backends.onnx import open_session


class Rewrite:
    """A copy of a model whose nodes are being listed afresh, in order."""

    def __init__(self, source: onnx.ModelProto) -> None:
        self.model = onnx.ModelProto()
        self.model.CopyFrom(source)
        self.weights = {tensor.name: tensor for tensor in self.model.graph.initializer}
        self.nodes: list[onnx.NodeProto] = []

    def add(self, operator: str, inputs: list[str], output: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [output], output, **attributes))
        return output

    def constant(self, name: str, value: NDArray[Any] | np.generic) -> str:
        self.weights[name] = numpy_helper.from_array(np.asarray(value), name)
        return name

    def finish(self) -> onnx.ModelProto:
        """The model, without the weights that no node reads any more."""
        used = {name for node in self.nodes for name in node.input}
        graph = self.model.graph
        weights = [tensor for name, tensor in self.weights.items() if name in used]
        graph.CopyFrom(
            helper.make_graph(self.nodes, graph.name, graph.input, graph.output, weights)
        )
        return self.model


def watch(
    model: onnx.ModelProto, names: list[str], batches: Iterable[Ints]
) -> Iterator[dict[str, NDArray[Any]]]:
    """The values that the named tensors take, for each batch of code points."""
    names = list(dict.fromkeys(names))
    watched = onnx.ModelProto()
    watched.CopyFrom(model)
    hidden = sorted(set(names) - {output.name for output in model.graph.output})
    watched.graph.output.extend(map(helper.make_empty_tensor_value_info, hidden))
    session = open_session(watched.SerializeToString(), "CPUExecutionProvider", {}, None)
    for batch in batches:
        yield dict(zip(names, session.run(names, {spec.INPUT_NAME: batch}), strict=True))
