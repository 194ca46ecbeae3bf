"""Trees of labels and off-topic texts, from training to every CPU backend."""

import numpy as np
import pytest

import fenlei
from fenlei.data import read_labelled
from fenlei_train import TextClassifier

LEAVES = ["反馈", "反馈##其他", "反馈##投诉", "用电##停电报修", "用电##其他", "用电##电费查询"]
FOOTBALL = "白队昨晚的球赛踢得精彩"


@pytest.fixture(scope="module")
def tickets(tickets_file, tree_model):
    info = fenlei.load(tree_model).info
    return read_labelled(
        tickets_file, remembered=info.text_columns, remembered_labels=info.label_columns
    )


def test_levels_become_paths_and_the_columns_are_remembered(tree_model):
    info = fenlei.load(tree_model).info
    assert (info.labels, info.hierarchy, info.off_topic) == (LEAVES, True, True)
    assert (info.text_columns, info.label_columns) == (("标题", "正文"), ("大类", "小类"))
    assert sum(info.training["label_rows"].values()) == 600


@pytest.mark.parametrize("backend", ["native", "onnx"])
def test_each_backend_gives_paths_and_turns_away_off_topic_texts(tree_model, tickets, backend):
    model = fenlei.load(tree_model, backend)
    answers = model.predict(tickets.texts)
    for leaf in LEAVES:
        own = [one for one, row in zip(answers, tickets.labels, strict=True) if row == (leaf,)]
        assert own.count(leaf) > 0.9 * len(own)
    assert model.predict([FOOTBALL, ""]) == [None, None]


@pytest.mark.parametrize("name", ["tree_model", "multi_label_tree_model"])
def test_backends_agree_and_stop_at_parents_as_the_threshold_rises(request, sample, name):
    path, texts = request.getfixturevalue(name), sample.texts[600:]
    native, onnx = (fenlei.load(path, backend, threshold=0.9) for backend in ("native", "onnx"))
    np.testing.assert_allclose(native.predict_proba(texts), onnx.predict_proba(texts), atol=1e-3)
    answers = native.predict(texts)
    assert sum(map(lambda a, b: a != b, answers, onnx.predict(texts))) <= 2
    given = {one for row in answers for one in (row if isinstance(row, list) else [row])}
    assert "用电" in given
    assert given <= {None, "用电", "反馈", *native.labels}


def test_a_text_may_have_several_paths(multi_label_tree_model, multi_label_file):
    rows = read_labelled(multi_label_file, multi_label=True)
    answers = fenlei.load(multi_label_tree_model).predict(rows.texts)
    pairs = [
        {path.split("##")[-1] for path in answers[row]} == set(rows.labels[row])
        for row in range(600, len(answers))
        if len(rows.labels[row]) == 2
    ]
    assert np.mean(pairs) > 0.3


def test_the_estimator_keeps_its_callers_spelling_of_paths(tickets, sample):
    paths = [path.replace("##", " ## ") for (path,) in tickets.labels]
    football = [f"{team}队昨晚的球赛踢得精彩" for team in "红蓝黄绿黑"]
    model = TextClassifier(preset="fast", hierarchy=True, off_topic=football)
    model.fit(tickets.texts[:300], paths[:300])
    assert model.score(tickets.texts[300:], paths[300:]) > 0.6
    assert model.predict([FOOTBALL]).tolist() == [None]
    assert model.dev_.levels[0].accuracy > model.dev_.levels[1].accuracy == model.dev_.accuracy
    assert model.dev_.off_topic_rows > 0
    answers = set(model.set_params(threshold=0.9).predict(sample.texts[600:]))
    assert {"用电"} <= answers <= {None, "用电", *paths}


def test_the_estimator_takes_several_paths_for_a_text():
    words = {"停电": "报修##其他", "断线": "报修##线路", "账单": "缴费##其他", "余额": "缴费"}
    pairs = [(a, b) for a in ("停电", "断线") for b in ("账单", "余额")] + [(one,) for one in words]
    texts = [f"{start}{'和'.join(pair)}" for start in "请问有这又" for pair in pairs]
    paths = [[words[one] for one in pair] for pair in pairs] * 5
    model = TextClassifier(preset="fast", hierarchy=True, multi_label=True).fit(texts, paths)
    assert model.predict(["停电和账单", "断线和余额"]) == [paths[0], paths[3]]
