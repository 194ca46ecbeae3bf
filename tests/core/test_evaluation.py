import json
import math
from html.parser import HTMLParser

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import f1_score

from fenlei.data import Dataset
from fenlei.evaluation.comparison import compare
from fenlei.evaluation.intervals import wilson_interval
from fenlei.evaluation.metrics import Outcome, sign_test
from fenlei.evaluation.report import Subject, render
from fenlei.evaluation.thresholds import Coverage, coverage
from fenlei.labels import LabelSpace
from fenlei.spec import ModelInfo


def outcome(answers, truth, labels="abc", confidence=0.9):
    scores = np.full((len(answers), len(labels)), (1 - confidence) / (len(labels) - 1), np.float32)
    scores[range(len(answers)), [labels.index(answer) for answer in answers]] = confidence
    info = ModelInfo(architecture="", labels=list(labels), thresholds=[0] * len(labels))
    return Outcome(LabelSpace(info), scores, [[name] for name in truth])


def test_scores_equal_scikit_learn():
    random = np.random.default_rng(0)
    answers, truth = random.choice(list("abc"), 130), random.choice(list("abd"), 130).tolist()
    evaluation = outcome(answers, truth).evaluate()
    assert evaluation.rows == 130
    assert evaluation.accuracy == pytest.approx(np.mean(answers == truth))
    assert evaluation.macro_f1 == pytest.approx(f1_score(truth, answers, average="macro"))
    assert evaluation.unknown_labels == {"d": truth.count("d")}


def test_calibration_error_is_the_gap_between_score_and_accuracy():
    assert outcome("a" * 10, "a" * 6 + "b" * 4).evaluate().calibration_error == pytest.approx(0.3)


@pytest.mark.parametrize(("right", "rows"), [(24, 34), (0, 5), (5, 5), (8720, 10_000)])
def test_intervals_equal_scipy(right, rows):
    expected = binomtest(right, rows).proportion_ci(method="wilson")
    assert wilson_interval(right / rows, rows) == pytest.approx(tuple(expected), abs=1e-6)


TREE = ["a##x", "a##y", "b##x"]
TREE_ROWS = [
    ([0.9, 0.05, 0.05], ["a##x"]),
    ([0.45, 0.45, 0.1], ["a##y"]),  # stops at the right parent
    ([0.45, 0.45, 0.1], ["b##x"]),  # stops at a wrong one
    ([0.1, 0.1, 0.8], ["b##new"]),
    ([0.1, 0.1, 0.8], ["c##new"]),
    ([0.1, 0.1, 0.1], []),
]


def tree_outcome(label_space, threshold):
    scores, truth = zip(*TREE_ROWS, strict=True)
    space = label_space(TREE, hierarchy=True, off_topic=True).at(threshold)
    return Outcome(space, np.array(scores, np.float32), truth)


def test_a_parent_is_right_at_its_level_even_above_an_unknown_leaf(label_space):
    found = tree_outcome(label_space, 0.5).evaluate()
    top, leaves = found.levels
    assert (top.rows, top.accuracy, top.micro_f1) == (5, 4 / 6, 3 / 5)
    assert top.macro_f1 == pytest.approx(f1_score([*"aabbc"], [*"aaabb"], average="macro"))
    assert (leaves.accuracy, leaves.micro_f1) == (found.accuracy, 2 / 8) == (2 / 6, 2 / 8)
    assert found.unknown_labels == {"b##new": 1, "c##new": 1}
    assert list(found.labels) == [*TREE, "b##new", "c##new"]
    assert (found.precision, found.macro_f1) == (2 / 5, 1 / 5)


def test_a_row_with_no_label_is_right_if_it_is_turned_away(label_space):
    scores = np.array([[0.9, 0.1], [0.1, 0.1], [0.8, 0.1], [0.1, 0.2]], np.float32)
    judged = Outcome(label_space("ab", off_topic=True), scores, [["a"], [], [], ["b"]])
    found = judged.evaluate()
    assert (found.accuracy, found.off_topic_rows, found.turned_away) == (0.5, 2, 1)
    assert (found.answered, found.precision, found.micro_f1, found.levels) == (0.5, 0.5, 0.5, [])
    assert coverage(judged, [0.5, 0.85]) == [Coverage(0.5, 2, 1, 0, 1), Coverage(0.85, 1, 1, 0, 0)]


def test_an_answer_that_is_true_but_incomplete_is_partly_right(label_space):
    assert coverage(tree_outcome(label_space, None), [0.5]) == [Coverage(0.5, 5, 1, 1, 3)]
    scores = np.array([[0.9, 0.6], [0.9, 0.6], [0.1, 0.1]], np.float32)
    several = Outcome(label_space("ab", multi_label=True), scores, ["ab", "b", ""])
    assert coverage(several, [0.5, 0.7]) == [Coverage(0.5, 2, 1, 0, 1), Coverage(0.7, 2, 0, 1, 1)]


def test_sign_test():
    assert sign_test(0, 0) == 1
    assert sign_test(8, 2) == pytest.approx(sum(math.comb(10, k) for k in range(3)) / 1024)


@pytest.mark.parametrize(
    ("new", "regressed"),
    [
        ("a" * 497 + "b" * 3 + "b" * 500 + "c" * 12, False),  # three more errors are noise
        ("a" * 400 + "b" * 600 + "c" * 12, True),
        ("a" * 500 + "b" * 500 + "a" * 12, True),  # better overall, but the rare label is lost
    ],
)
def test_only_a_loss_beyond_noise_is_a_regression(new, regressed):
    truth = "a" * 500 + "b" * 500 + "c" * 12
    old = "a" * 500 + "b" * 480 + "a" * 20 + "c" * 12
    data = Dataset(list(truth), [(name,) for name in truth], range(len(truth)), "rows", [])
    comparison = compare(outcome(new, truth), outcome(old, truth), data)
    assert comparison.regressed == regressed
    assert len(comparison.flips) == sum(map(str.__ne__, old, new))


def test_a_loss_of_parents_is_a_regression_though_no_leaf_changes(label_space):
    space, truth = label_space(TREE, hierarchy=True), [("a##x",)] * 20
    new, old = (Outcome(space, np.eye(3, dtype=np.float32)[[leaf] * 20], truth) for leaf in (2, 1))
    comparison = compare(new, old, Dataset(["文"] * 20, truth, range(20), "rows", []))
    assert (comparison.lost, comparison.regressed) == (0, True)
    assert [(level.old_accuracy, level.lost) for level in comparison.levels] == [(1, 20), (0, 0)]


def test_eval_exits_non_zero_only_for_the_worse_model(run_cli, fold_model, cnn_model, sample_file):
    better = run_cli("eval", fold_model, sample_file, "--against", cnn_model, "--json")
    assert better.returncode == 0
    assert json.loads(better.stdout)["rows"] == 1110
    assert json.loads(better.stdout)["against"]["gained"] > 0
    worse = run_cli("eval", cnn_model, sample_file, "--against", fold_model)
    assert worse.returncode == 3
    assert "became wrong" in worse.stdout


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_the_worst_errors_are_false_answers_by_falling_score(label_space):
    scores = {
        "甲甲": [0, 0.6, 0.4],
        "乙乙": [0.3, 0.7, 0],
        "丙丙": [0.1, 0, 0.9],
        "丁丁": [0.3, 0.3, 0.4],
    }
    data = Dataset(list(scores), [("a",)] * 4, range(1, 5), "rows", [])
    info = ModelInfo(architecture="", labels=list("abc"), thresholds=[0.5] * 3)
    judged = Outcome(LabelSpace(info), np.array(list(scores.values()), np.float32), data.labels)
    page = Page(render(Subject(info, data, "model"), judged, coverage(judged)))
    assert [word for word in page.text.split() if word in scores] == ["丙丙", "乙乙", "甲甲"]


def test_the_report_is_one_page_in_which_texts_stay_text(
    run_cli, fold_model, cnn_model, write_tsv, tmp_path
):
    message, label = "停电了<script>alert(1)</script>", "<b>[red]新"
    data, report = write_tsv([message, "查电费"], [label, "电费查询"]), tmp_path / "报告.html"
    done = run_cli("eval", fold_model, data, "--report", report, "--against", cnn_model)
    assert label in done.stdout
    page = Page(report.read_text(encoding="utf-8"))
    assert message in page.text
    assert label in page.text
    assert not {"script", "b", "link"} & {tag for tag, _ in page.tags}
    assert [attributes["src"][:5] for tag, attributes in page.tags if tag == "img"] == ["data:"] * 2
    assert "--force" in run_cli("eval", fold_model, data, "--report", report).stderr
    assert "input" in run_cli("eval", fold_model, data, "--report", data, "--force").stderr
