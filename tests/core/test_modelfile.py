import json
from pathlib import Path

import msgspec
import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import numpy_helper

import fenlei
import fenlei_export
from fenlei import modelfile, spec
from fenlei.errors import BackendError, ModelError
from fenlei_export.graph import seal


@pytest.fixture
def tampered(fold_model, tmp_path):
    """Change a model and seal it again, as someone who knows the format could."""

    def tamper(change_graph=lambda graph: None, **info_changes):
        model = onnx.load(fold_model)
        change_graph(model.graph)
        info = msgspec.structs.replace(modelfile.read(fold_model).info, **info_changes)
        path = tmp_path / "tampered.onnx"
        path.write_bytes(seal(model, info))
        return path

    return tamper


def changing(name, change):
    def change_graph(graph):
        (tensor,) = (tensor for tensor in graph.initializer if tensor.name == name)
        tensor.CopyFrom(numpy_helper.from_array(change(numpy_helper.to_array(tensor)), name))

    return change_graph


def test_the_file_is_valid_onnx_and_holds_no_path(fold_model, cnn_model):
    for path in (fold_model, cnn_model):
        onnx.checker.check_model(path, full_check=True)
        assert b"fenlei_train" not in path.read_bytes()
        assert not list(path.parent.glob("*.data"))


@given(share=st.floats(0, 1, exclude_max=True), flip=st.integers(1, 255))
def test_any_cut_or_changed_byte_is_refused_or_harmless(cnn_model, share, flip):
    content = bytearray(cnn_model.read_bytes())
    whole = modelfile.parse(bytes(content), cnn_model)
    at = int(share * len(content))
    with pytest.raises(ModelError):
        modelfile.parse(bytes(content[:at]), cnn_model)
    content[at] ^= flip
    try:
        assert modelfile.parse(bytes(content), cnn_model).checksum == whole.checksum
    except ModelError as error:
        assert str(cnn_model) in str(error)


@pytest.mark.parametrize(
    ("metadata", "message"), [({}, "not a model file"), ({spec.VERSION_KEY: "3"}, "Upgrade")]
)
def test_a_foreign_or_newer_file_is_refused(cnn_model, tmp_path, metadata, message):
    model = onnx.load(cnn_model)
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, tmp_path / "other.onnx")
    with pytest.raises(ModelError, match=message):
        fenlei.load(tmp_path / "other.onnx")


@pytest.mark.parametrize("in_a_constant", [False, True])
def test_outside_data_is_refused(tampered, in_a_constant):
    tensor = numpy_helper.from_array(np.zeros(4, np.uint8), "outside")
    onnx.external_data_helper.set_external_data(tensor, "other-file.bin")

    def add(graph):
        if in_a_constant:
            graph.node.append(onnx.helper.make_node("Constant", [], ["outside"], value=tensor))
        else:
            graph.initializer.append(tensor)

    with pytest.raises(ModelError, match="outside data"):
        fenlei.load(tampered(add), "onnx")


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("alphabet.pages", lambda table: table + 10**6),
        ("alphabet.symbols", lambda table: table + 10**4),
        ("alphabet.symbols", lambda table: table.astype(np.float32)),
        ("trie", lambda table: table - np.array([1, 0, 0], np.int32)),
        ("trie", lambda table: table + np.array([0, 0, 1], np.int32)),
        ("slots", lambda table: table + 1),
        ("ngrams.codes", lambda table: table[:-1]),
        ("convolution.words.codes", lambda table: table[:, :-1]),
        ("head_weight", lambda table: table[:, :-1]),
        ("head_bias", lambda table: table * np.float32("nan")),
    ],
)
def test_the_kernel_never_gets_a_wrong_size_or_index(tampered, name, change):
    with pytest.raises(ModelError, match=f"table {name}"):
        fenlei.load(tampered(changing(name, change)), "native")


@pytest.mark.parametrize("backend", ["native", "onnx"])
def test_wrong_scores_fail_at_load(tampered, backend):
    with pytest.raises(BackendError, match="reference scores"):
        fenlei.load(tampered(changing("head_weight", np.negative)), backend)


@pytest.mark.parametrize(
    ("path", "name"),
    [("a/news.onnx", "news"), ("a/新闻/model.onnx", "新闻"), ("a/b/../model.onnx", "a")],
)
def test_model_names(path, name):
    assert modelfile.model_name(Path(path)) == name


STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize(
    "expected", sorted(STORED.glob("*/*/scores*.json")), ids=lambda path: "/".join(path.parts[-3:])
)
def test_models_and_runs_of_every_format_version_still_open(expected, tmp_path):
    scores = json.loads(expected.read_text(encoding="utf-8"))
    again = fenlei_export.export(expected.parent, tmp_path / "again.onnx").path
    for path in (expected.parent, again):
        for backend in ("auto", "onnx"):
            model = fenlei.load(path, backend)
            tolerance = 0.001 if model.info.precision == "fp32" else 0.02
            found = model.predict_proba(list(scores))
            np.testing.assert_allclose(found, list(scores.values()), atol=tolerance)
