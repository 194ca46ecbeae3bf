import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import cloudpickle
import numpy as np
import onnxruntime
import pandas
import polars
import pytest

import fenlei
from fenlei.errors import BackendError, InputError

OUTAGE = "我们小区突然停电了，快来修"


@pytest.fixture(scope="module")
def model(fold_model):
    return fenlei.load(fold_model)


def test_predicts_plain_cases(model):
    assert model.backend.name == "native"
    assert model.predict((OUTAGE, "帮我查一下这个月的电费")) == ["停电报修", "电费查询"]


def test_multi_label_finds_both_topics_of_new_pairs(multi_label_model, sample):
    pairs = [(a, a + 300) for a in range(0, 300, 3) if sample.labels[a] != sample.labels[a + 300]]
    texts = [f"{sample.texts[a]}。{sample.texts[b]}" for a, b in pairs]
    both = [sorted(sample.labels[a] + sample.labels[b]) for a, b in pairs]
    answers = fenlei.load(multi_label_model).predict(texts)
    assert np.mean(list(map(list.__eq__, answers, both))) > 0.6


@pytest.mark.parametrize(("texts", "message"), [("停电", r"\[text\]"), (["好", None], "Text 1 is")])
def test_refuses_what_is_not_a_list_of_strings(model, texts, message):
    with pytest.raises(InputError, match=message):
        model.predict(texts)


def test_a_long_text_is_read_to_its_end(model, fold_model, sample):
    start = "".join(map(chr, range(0x20000, 0x25000)))  # characters that say nothing
    rows = list(zip(sample.texts, sample.labels, strict=True))
    texts = [
        start + "".join(one for one, row in rows if row == (label,))
        for label in ("停电报修", "电费查询")
    ]
    scores = model.predict_proba(texts)
    assert model.predict(texts) == ["停电报修", "电费查询"]
    assert not model.was_cut(texts).any()
    np.testing.assert_allclose(
        scores, fenlei.load(fold_model, "onnx").predict_proba(texts), atol=0.05
    )


def test_char_cnn_says_when_it_cuts(cnn_model):
    model = fenlei.load(cnn_model)
    assert model.was_cut(["小区停电了" * 60, "小区停电了" * 60 + "吗"]).tolist() == [False, True]


def test_top_k_is_ordered_and_empty_for_a_blank(model):
    top, blank = model.predict_top([OUTAGE, " "], 3)
    assert [score for _, score in top] == sorted(model.predict_proba([OUTAGE])[0])[:-4:-1]
    assert top[0][0] == "停电报修"
    assert blank == []


def test_thresholds_make_the_model_unsure(label_space):
    scores = np.array([[0.7, 0.3], [0.55, 0.45], [0.45, 0.55], [0, 0]], np.float32)
    assert label_space("ab", [0.6, 0]).answers(scores) == ["a", None, "b", None]
    assert label_space("ab", [0.5, 0.4], multi_label=True).answers(scores) == [
        ["a"],
        ["a", "b"],
        ["b"],
        [],
    ]


def test_the_highest_of_several_labels_may_have_a_lower_threshold(label_space):
    scores = np.array([[0.3, 0.2], [0.05, 0.02], [0.6, 0.7], [0, 0]], np.float32)
    space = label_space("ab", [0.5, 0.8], multi_label=True, best_threshold=0.1)
    assert space.answers(scores) == [["a"], [], ["a", "b"], []]


@pytest.mark.parametrize(("labels", "k"), [(2, 1), (10, 3), (10, 99), (300, 128), (300, 129)])
def test_ranking_equals_a_stable_sort(label_space, labels, k):
    scores = np.random.default_rng(0).integers(9, size=(50, labels)).astype(np.float32)  # with ties
    places, values = label_space(list(map(str, range(labels)))).ranked(scores, k)
    for row, found, top in zip(scores, places.tolist(), values, strict=True):
        assert found == sorted(range(labels), key=lambda label, row=row: -row[label])[:k]
        assert (top == row[found]).all()


@pytest.mark.parametrize("padding", [0, 300])
def test_explanation_points_at_the_telling_words(model, padding):
    message = "嗯" * padding + "今天下午三点左右这边突然停电了"
    span = model.explain(message, "停电报修")[0]
    assert message[span.start : span.end] == span.text
    assert "停" in span.text or "突然" in span.text
    assert span.weight > 0
    assert model.explain(" ") == []


@pytest.mark.parametrize(
    "texts",
    [{"停电": 1}, pandas.DataFrame({"text": ["停电"]}), polars.DataFrame({"text": ["停电"]}), None],
)
def test_a_table_or_dict_is_refused_and_a_column_is_taken(model, texts):
    with pytest.raises(InputError, match="Expected a list of texts"):
        model.predict(texts)
    for column in (pandas.Series, polars.Series, np.array, tuple):
        assert model.predict(column([OUTAGE])) == ["停电报修"]


@pytest.mark.parametrize("pickler", [pickle, cloudpickle])
def test_a_model_pickles_without_its_file(fold_model, tmp_path, pickler):
    path = Path(shutil.copy(fold_model, tmp_path))
    model = fenlei.load(path, threshold=0.6)
    path.unlink()
    copy = pickle.loads(pickler.dumps(model))
    assert copy.predict([OUTAGE, "嗯"]) == ["停电报修", None]
    assert copy.version == fenlei.load(fold_model.read_bytes()).version


def test_a_model_works_in_a_spawned_pool(model):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.map(model.predict, [[OUTAGE]]) == [["停电报修"]]


def test_unknown_characters_are_counted(model):
    assert model.count_unknown(["停电", "\U00030000"]) == (1, 3)


def test_a_backend_that_cannot_run_the_model_says_so(cnn_model):
    with pytest.raises(BackendError, match="only fold models"):
        fenlei.load(cnn_model, "native")


def test_a_copy_of_the_file_alone_runs_on_stock_onnx_runtime(model, fold_model, tmp_path):
    session = onnxruntime.InferenceSession(shutil.copy(fold_model, tmp_path))
    batch = np.array([[*map(ord, "電費查詢"), 0, 0], [*map(ord, "ＡＰＰ打不开")]], np.int32)
    (scores,) = session.run(["scores"], {"code_points": batch})
    np.testing.assert_allclose(scores, model.predict_proba(["电费查询", "app打不开"]), atol=0.02)


def run_python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, check=False
    )
    assert done.returncode == 0, done.stderr.decode()
    return done


def test_predicting_needs_no_training_library(fold_model):
    code = (
        f"import fenlei, sys; fenlei.load({str(fold_model)!r}).predict(['a']); print(*sys.modules)"
    )
    assert not {b"torch", b"onnx", b"onnxruntime"} & set(run_python(code).stdout.split())


COMPILE = "from fenlei import text; text.encode(['a'])"


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_damaged_compile_cache_is_rebuilt(tmp_path, pattern):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert b"Compiling" in run_python(COMPILE, **cache).stderr
    for path in tmp_path.rglob(pattern):
        path.write_bytes(path.read_bytes()[:100])
    assert b"Compiling" in run_python(COMPILE, **cache).stderr
    assert not run_python(COMPILE, **cache).stderr


def test_it_runs_where_no_cache_can_be_written(fold_model, tmp_path):
    # Files stand where the cache folders would go, which stops even root.
    package = tmp_path / "fenlei"
    shutil.copytree(Path(fenlei.__file__).parent, package, ignore=shutil.ignore_patterns("__py*"))
    for folder in {path.parent for path in package.rglob("*.py")}:
        (folder / "__pycache__").touch()
    blocked = str(package / "__pycache__")
    code = (
        f"import sys; sys.path.insert(0, {str(tmp_path)!r}); import fenlei;"
        f"print(fenlei.load({str(fold_model)!r}).predict([{OUTAGE!r}]) == ['停电报修'])"
    )
    places = ["HOME", "XDG_CACHE_HOME", "LOCALAPPDATA", "TMPDIR", "NUMBA_CACHE_DIR"]
    done = run_python(code, **dict.fromkeys(places, blocked))
    assert done.stdout.strip() == b"True"
    assert b"Compiling" in done.stderr
