import numpy as np
import onnx
import pytest
from google.protobuf import text_format
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator

import fenlei
import fenlei_export
import fenlei_train
from fenlei import backends, spec, text
from fenlei.errors import ExportError, InputError
from fenlei_export import parity
from fenlei_train.architectures import ARCHITECTURES
from fenlei_train.runs import run as runs

CASES = [(arch, "fp16") for arch in (*ARCHITECTURES, "packed")] + [
    ("char-cnn", "int8"),
    ("falcon", "int8"),
]


def scores(file, texts, backend="onnx"):
    return backends.open_backend(file, backend, backends.Options()).scores(texts)


@pytest.mark.parametrize(("arch", "precision"), CASES)
def test_a_reduced_model_is_valid_and_agrees_with_pytorch(
    converter, converted, sample, in_pytorch, arch, precision
):
    file, texts = converted(arch, precision), [*parity.ODD_TEXTS, *sample.texts[:20]]
    onnx.checker.check_model(file.content, full_check=True)
    together = scores(file, texts)
    expected = in_pytorch(converter(arch).trained, texts)
    np.testing.assert_allclose(together, expected, atol=0.005 if precision == "fp16" else 0.08)
    np.testing.assert_allclose(scores(file, ["好吃"])[0], together[2], atol=1e-3)


def test_fold_in_fp16_keeps_its_tables_for_the_native_backend(converted, sample):
    half, full = converted("fold", "fp16"), converted("fold", "fp32")
    assert half.table("ngrams.weight", None, None).dtype == np.float16
    assert len(half.content) < 0.65 * len(full.content)
    texts = sample.texts[:200]
    np.testing.assert_allclose(scores(half, texts, "native"), scores(full, texts), atol=0.05)


def test_fp16_arithmetic_overflows_on_no_length_or_code_point(converted):
    """ONNX Runtime's CPU provider widens fp16. The reference evaluator does not."""
    texts = ["停电了𠮷吗" * 600]  # its length squared is far past 65,504
    evaluator = ReferenceEvaluator(onnx.load_from_string(converted("fold", "fp16").content))
    (found,) = evaluator.run([spec.OUTPUT_NAME], {spec.INPUT_NAME: text.encode(texts).padded()})
    np.testing.assert_allclose(found, scores(converted("fold", "fp32"), texts), atol=0.005)


def test_every_int8_convolution_has_symmetric_static_scales(converted):
    graph = onnx.load_from_string(converted("falcon", "int8").content).graph
    weights = {tensor.name: tensor for tensor in graph.initializer}
    makers = {node.output[0]: node for node in graph.node}
    convolutions = [node for node in graph.node if node.op_type == "Conv"]
    assert convolutions
    for node in convolutions:
        for source in (makers[name] for name in node.input[:2]):
            assert source.op_type == "DequantizeLinear"
            assert weights[source.input[2]].data_type == TensorProto.INT8
            assert not numpy_helper.to_array(weights[source.input[2]]).any()
        # Two products of an unsigned byte and a weight must fit 16 bits.
        assert 2 * 255 * int(abs(numpy_helper.to_array(weights[source.input[0]])).max()) < 2**15


def test_a_loss_past_the_tolerance_is_refused(converter, converted, sample, in_pytorch):
    """The dev rows are close calls, labelled as PyTorch answers them, so any change is a loss."""
    trained, file = converter("char-cnn").trained, converted("char-cnn", "int8")
    texts = [a[:4] + b[-4:] for a, b in zip(sample.texts, sample.texts[::-1], strict=True)]
    dev = runs.Rows(
        texts, [[file.info.labels[best]] for best in in_pytorch(trained, texts).argmax(1)]
    )
    (agreement,) = parity.check(file, trained, texts, dev, tolerance=100)
    assert agreement.accuracy_change < 0
    parity.check(file, trained, texts, dev, tolerance=-agreement.accuracy_change)
    with pytest.raises(ExportError, match=r"int8 loses .* tolerance is 0\.00\. Nothing"):
        parity.check(file, trained, texts, dev, tolerance=0)


def test_the_default_tolerance_forgives_one_row_and_not_a_trend():
    assert parity.allowed_loss("int8", np.arange(100) < 1, None) > 1
    assert parity.allowed_loss("int8", np.arange(2000) < 20, None) < 1
    assert parity.allowed_loss("fp16", np.arange(2000) < 10, None) < 0.5


def test_export_prints_its_costs_and_writes_a_triton_repository(
    cnn_model, sample_file, run_cli, tmp_path
):
    (tmp_path / "other").mkdir()
    arguments = "export", cnn_model.parent, "-o", tmp_path, "--target", "triton"
    done = run_cli(
        *arguments, "--precision", "int8", "--profile", "cpu-small", "--dev", sample_file
    )
    assert done.returncode == 0, done.stderr
    full, reduced = (line.split() for line in done.stdout.splitlines()[-2:])
    assert (full[0], reduced[0], reduced[3]) == ("fp32", "int8", "points")
    assert float(reduced[1]) < float(full[1])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cnn", "other"]

    folder = tmp_path / "cnn"
    model = fenlei.load(folder / "1" / "model.onnx")
    schema = pytest.importorskip("tritonclient.grpc.model_config_pb2")
    config = text_format.Parse((folder / "config.pbtxt").read_text("utf-8"), schema.ModelConfig())
    (source,), (result,) = config.input, config.output
    assert (source.name, source.data_type) == (spec.INPUT_NAME, schema.TYPE_INT32)
    assert (result.name, list(result.dims)) == (spec.OUTPUT_NAME, [len(model.labels)])
    assert 1 <= config.max_batch_size <= 64
    assert (folder / result.label_filename).read_text("utf-8").splitlines() == model.labels


@pytest.mark.parametrize(
    "options",
    [
        {"precision": "int4"},
        {"target": "coreml"},
        {"tolerance": float("nan")},
        {"sm": [86]},
        {"profile": "edge-4gb"},
        {"target": "triton", "profile": "edge-9gb"},
    ],
)
def test_wrong_options_are_refused_before_any_work(tmp_path, options):
    with pytest.raises(InputError):
        fenlei_export.export(tmp_path / "no-run", tmp_path / "out", **options)


def test_a_pinyin_model_is_not_exported_for_another_server(sample, write_tsv, tmp_path):
    pytest.importorskip("pypinyin")
    few = write_tsv(sample.texts[:20], sample.labels[:20])
    fenlei_train.train(few, tmp_path / "run", arch="char-cnn", alphabet="pinyin-a", epochs=1)
    with pytest.raises(InputError, match="reads pinyin or words"):
        fenlei_export.export(tmp_path / "run", tmp_path / "models", target="triton")
