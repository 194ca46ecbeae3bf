"""One suite for every architecture on every backend that runs here, against PyTorch."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fenlei
import fenlei_export
import fenlei_train
from fenlei import backends
from fenlei_train.architectures import ARCHITECTURES
from fenlei_train.runs import run

ON_CPU = [name for name in backends.MODULES if name not in ("native", *backends.ON_GPU)]
CASES = [
    *((name, "fp32", backend) for name in ARCHITECTURES for backend in ON_CPU),
    ("fold", "fp32", "native"),
    ("fold", "int8", "native"),
    ("fold", "int8", "onnx"),
    ("fast", "fp32", "native"),
    ("fast", "int8", "native"),
    ("fast", "int8", "onnx"),
    ("multi-label", "fp32", "native"),
    ("multi-label", "int8", "native"),
    ("multi-label", "fp32", "onnx"),
    ("packed", "fp32", "native"),
    ("packed", "fp32", "onnx"),
    ("packed", "int8", "native"),
    ("packed", "int8", "onnx"),
]
ANY_TEXT = st.text(
    st.characters() | st.sampled_from("停电了费查询<>a1！-\0\u200b \ud800"), max_size=40
)


@pytest.fixture(scope="module")
def exports(
    tmp_path_factory, sample, write_tsv, fold_model, cnn_model, multi_label_model, packed_model
):
    folders = {"fold": fold_model, "char-cnn": cnn_model, "multi-label": multi_label_model}
    folders["packed"] = packed_model
    folders = {name: path.parent for name, path in folders.items()}
    scratch = tmp_path_factory.mktemp("conformance")
    few = write_tsv(sample.texts[:100], sample.labels[:100])

    def export(name, precision):
        if name not in folders:
            folders[name] = scratch / name
            options = {"preset": name} if name == "fast" else {"arch": name, "epochs": 1}
            fenlei_train.train(few, folders[name], **options)
        path = scratch / f"{name}-{precision}.onnx"
        if not path.exists():
            fenlei_export.export(folders[name], path, precision=precision)
        return folders[name], path

    return export


@pytest.fixture(scope="module", params=CASES, ids="-".join)
def case(request, exports):
    name, precision, backend = request.param
    folder, path = exports(name, precision)
    return folder, fenlei.load(path, backend)


@pytest.fixture(scope="module")
def model(case):
    return case[1]


def assert_same(left, right):
    np.testing.assert_allclose(left, right, atol=1e-5)


def test_equals_pytorch(case, sample, in_pytorch):
    folder, model = case
    trained = run.load(folder)
    texts = [
        *sample.texts[:200],
        "电",
        "一共七个字的话",
        "停电了，" * 400,
        "".join(sample.texts[:50]),
    ]
    expected = in_pytorch(trained, texts)
    scores = model.predict_proba(texts)
    assert scores.dtype == np.float32
    tolerance = 1e-4 if model.info.precision == "fp32" else 0.04
    np.testing.assert_allclose(scores, expected, atol=tolerance)


@pytest.mark.parametrize("batch", [1, 3, 64])
def test_a_text_scores_the_same_beside_any_other(model, batch):
    alone = model.predict_proba(["好吃"])[0]
    assert_same(model.predict_proba(["电费太贵了" * 40] * batch + ["好吃"])[-1], alone)


@settings(max_examples=15)
@given(st.lists(ANY_TEXT, min_size=1, max_size=6))
def test_any_strings_score_the_same_alone_and_together(model, texts):
    together = model.predict_proba(texts)
    assert np.isfinite(together).all()
    assert_same(together, np.concatenate([model.predict_proba([one]) for one in texts]))


@pytest.mark.parametrize("name", ["fold", "multi-label"])
@given(texts=st.lists(ANY_TEXT, max_size=6))
def test_any_strings_score_the_same_on_both_backends(both_backends, name, texts):
    assert_same(*(model.predict_proba(texts) for model in both_backends[name]))


@pytest.fixture(scope="module")
def both_backends(exports):
    return {
        name: [fenlei.load(exports(name, "fp32")[1], backend) for backend in ("native", "onnx")]
        for name in ("fold", "multi-label")
    }


def test_a_blank_text_keeps_its_place_and_has_no_label(model):
    texts = ["", "停电", " \u3000\t\n", "\0\u200b", "电"]
    scores = model.predict_proba(texts)
    assert scores.any(axis=1).tolist() == [False, True, False, False, True]
    nothing = [] if model.info.multi_label else None
    assert [model.predict(texts)[row] for row in (0, 2, 3)] == [nothing] * 3


def test_no_texts_give_no_answers(model):
    assert model.predict([]) == []
    assert model.predict_proba([]).shape == (0, len(model.labels))


@pytest.mark.parametrize(
    ("plain", "variant"),
    [
        ("一直没电", "\u2f00直没电"),
        ("西门停电", "\u2ec4\u2ed4停电"),
        ("app缴费100元,谢谢", "ＡＰＰ缴费１００元，谢谢"),
        ("电费查询", "\ufeff电\u200b费\0查询\0"),
        ("电费查询", "電費查詢"),
        ("café停电", "cafe\u0301停电"),
        ("小区停电了", '<p class="a">小 区&nbsp;停电 了</p>' + "-" * 40),
        ("电费 查询", "\u3000\u200b 电费\t查询" + " " * 90 + "\r\n"),
    ],
)
def test_look_alikes_score_like_the_plain_text(model, plain, variant):
    assert_same(*model.predict_proba([plain, variant]))


def test_characters_beyond_the_bmp_are_scored(model):
    scores = model.predict_proba(["𠮷野家👍🏽", "停电\ud800", "\U0010ffff"])
    assert np.isfinite(scores).all()
    assert scores.any(axis=1).all()


def test_answers_repeat_and_threads_do_not_mix_them(model, sample):
    parts = [sample.texts[start : start + 3] for start in range(32)]
    serial = [model.predict_proba(part) for part in parts]
    with ThreadPoolExecutor(32) as pool:
        for threaded, expected in zip(pool.map(model.predict_proba, parts), serial, strict=True):
            np.testing.assert_array_equal(threaded, expected)


@pytest.mark.parametrize("odd", ["", "停\0电", "电费" * 100_000], ids=["blank", "NUL", "long"])
def test_a_call_shared_between_threads_scores_the_same(fold_model, sample, odd):
    texts = [odd, *sample.texts * 20, odd]
    one, several = (fenlei.load(fold_model, threads=count) for count in (1, 5))
    np.testing.assert_array_equal(several.predict_proba(texts), one.predict_proba(texts))


def test_a_shared_call_names_the_row_that_is_no_text(fold_model, sample):
    texts = [*sample.texts * 20, None]
    with pytest.raises(fenlei.FenleiError, match=f"Text {len(texts) - 1} is a NoneType"):
        fenlei.load(fold_model, threads=2).predict(texts)
