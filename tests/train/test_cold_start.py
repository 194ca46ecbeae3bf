"""Models from label names, descriptions and unlabelled texts."""

import numpy as np
import pytest

import fenlei
import fenlei_train
from fenlei.data.writers import write_table
from fenlei.errors import DataError, InputError
from fenlei_train import TextClassifier
from fenlei_train.rows.sources import read_descriptions

TOPICS = ["足球联赛决赛今晚开打", "这家餐厅的牛肉面很好吃", "股市大盘今日高开"]


def test_names_alone_give_a_model_that_says_what_it_does_not_know(run_cli, tmp_path):
    (tmp_path / "labels.txt").write_text("体育\n美食\nA3：股票 基金 证券\n", "utf-8")
    done = run_cli("train", "--labels", tmp_path / "labels.txt", "-o", tmp_path / "run")
    assert done.returncode == 0, done.stderr
    assert "accuracy is unknown and the scores are not calibrated" in done.stderr
    assert "accuracy" not in done.stdout.partition("Wrote")[0]
    model = fenlei.load(tmp_path / "run")
    assert model.predict(TOPICS) == ["体育", "美食", "A3"]
    assert model.info.training["dev_accuracy"] is None


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.tsv", "a.xlsx"])
def test_a_file_of_labels_is_read_in_any_form(tmp_path, name):
    path = tmp_path / name
    if name == "a.txt":
        path.write_bytes("007\t电费，账单\r\n\r\n停电\r\n007: 发票\r\n".encode("gb18030"))
    else:
        write_table([{"标签": ["007", "停电", "007"], "说明": ["电费，账单", None, "发票"]}], path)
    assert read_descriptions(path) == {"007": ["电费，账单", "发票"], "停电": []}


def test_a_title_and_another_order_of_columns_change_nothing(tmp_path):
    (tmp_path / "a.csv").write_text("分类表,\n说明,标签\n账单,电费\n没电,停电\n", "utf-8")
    assert read_descriptions(tmp_path / "a.csv") == {"电费": ["账单"], "停电": ["没电"]}


def test_a_described_label_needs_no_rows(sample):
    labels = [label for (label,) in sample.labels[:60]]
    model = TextClassifier(preset="fast", labels={"燃气": ["天然气泄漏", "煤气灶打不着火"]})
    model.fit(sample.texts[:60], labels)
    assert model.predict(["家里的煤气好像泄漏了", "小区停电了"]).tolist() == ["燃气", "停电报修"]
    assert model.dev_.rows == 60


def test_a_telling_name_helps_and_a_code_does_no_harm():
    texts = ["一般般", "还行吧", "说不清"]
    named = TextClassifier(preset="fast").fit(texts, ["体育", "美食", "财经"])
    assert named.predict(TOPICS).tolist() == ["体育", "美食", "财经"]
    coded = TextClassifier(preset="fast").fit(TOPICS, ["A3", "B7", "C1"])
    assert coded.predict(["篮球比赛", "饭菜味道好", "基金上涨"]).tolist() == ["A3", "B7", "C1"]


def test_unlabelled_texts_help_a_few_rows(sample):
    texts, labels = sample.texts, [label for (label,) in sample.labels]
    accuracies = [
        np.mean(
            [
                TextClassifier(preset="fast", unlabelled=more)
                .fit(texts[start : start + 24], labels[start : start + 24])
                .score(texts[800:], labels[800:])
                for start in (0, 24)
            ]
        )
        for more in (None, texts[48:800])
    ]
    assert accuracies[1] > accuracies[0]


def test_what_cannot_start_cold_says_so(tmp_path):
    with pytest.raises(InputError, match="needs labelled rows"):
        fenlei_train.train(None, tmp_path, labels=["体育", "美食"], arch="char-cnn")
    with pytest.raises(DataError, match="the only label"):
        fenlei_train.train(None, tmp_path, labels=["体育"])
    with pytest.raises(InputError, match="No data file"):
        fenlei_train.train(None, tmp_path)


def test_a_parents_description_goes_to_its_children_and_a_file_suits_any_labels(tmp_path):
    model = TextClassifier(preset="fast", hierarchy=True, labels={"a": "足球"})
    model.fit(["甲", "乙", "丙"], ["a##x", "a##y", "b##z"])
    assert model._run.info.labels == ["a##x", "a##y", "b##z"]
    assert model.predict(["足球"])[0].startswith("a##")
    (tmp_path / "labels.txt").write_text("1：足球\n0：牛肉面\n", "utf-8")
    model = TextClassifier(preset="fast", labels=tmp_path / "labels.txt").fit(["甲", "乙"], [1, 0])
    assert model.predict(TOPICS[:2]).tolist() == [1, 0]


def test_names_alone_work_with_a_teacher(sample, tiny_encoder):
    model = TextClassifier(
        preset="fast", labels=["停电", "电费"], teacher=tiny_encoder, unlabelled=sample.texts[:200]
    )
    assert model.fit([], []).predict(["小区停电了", "电费多少"]).tolist() == ["停电", "电费"]
