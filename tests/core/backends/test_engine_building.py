"""Real engines, built by TensorRT-RTX. None is executed here."""

from dataclasses import replace

import onnx
import pytest

import fenlei_export
from fenlei.backends import budget, profiles
from fenlei.backends.tensorrt import building
from fenlei.errors import BackendError, InputError
from fenlei_train.architectures import ARCHITECTURES

MAGIC = b"vtrt"  # how an engine of TensorRT-RTX begins
SMALL = budget.Limits(length=32)


def limits(file):
    return budget.plan(file, profiles.find("edge-4gb"), on_gpu=True)


@pytest.mark.parametrize("arch", [*ARCHITECTURES, "fast", "packed"])
def test_fp16_engines_build_for_sm75_and_sm86(rtx, converted, arch):
    file = converted(arch, "fp16")
    assert building.build(rtx, file, limits(file), ["SM75", "SM86"]).startswith(MAGIC)


@pytest.mark.parametrize("arch", ["fold", "packed", "char-cnn", "falcon"])
def test_int8_engines_build_for_sm86(rtx, converted, arch):
    file = converted(arch, "int8")
    assert building.build(rtx, file, limits(file), ["SM86"]).startswith(MAGIC)


def test_an_engine_for_cuda_graphs_builds(rtx, converted):
    with_graphs = replace(SMALL, cuda_graphs=True)
    assert building.build(rtx, converted("char-cnn", "fp16"), with_graphs).startswith(MAGIC)


def test_refusals_name_their_cause(rtx, converted):
    file = converted("char-cnn", "fp32")
    with pytest.raises(BackendError, match=r"only fp16.*SM75"):
        building.build(rtx, file, SMALL, ["SM75"])
    with pytest.raises(InputError, match="sm takes 75, 80, 86"):
        building.build(rtx, file, SMALL, ["SM61"])
    model = onnx.load_from_string(file.content)
    node = next(node for node in model.graph.node if node.op_type == "Add")
    node.op_type = "BitwiseXor"
    with pytest.raises(BackendError, match=f"BitwiseXor node {node.name}"):
        building.build(rtx, replace(file, content=model.SerializeToString()), SMALL)


def test_export_writes_an_fp16_engine(rtx, cnn_model, tmp_path):
    path = tmp_path / "模型.engine"
    exported = fenlei_export.export(cnn_model.parent, path, target="tensorrt", sm=[86])
    assert exported.precision == "fp16"
    assert path.read_bytes().startswith(MAGIC)
