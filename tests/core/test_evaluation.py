import json
import math
from html.parser import HTMLParser

import numpy as np
import pytest
from sklearn.metrics import f1_score

from fenlei.data import Dataset
from fenlei.evaluation.comparison import compare
from fenlei.evaluation.metrics import Outcome, sign_test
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


def test_the_report_is_one_page_in_which_texts_stay_text(run_cli, fold_model, write_tsv, tmp_path):
    message, label = "停电了<script>alert(1)</script>", "<b>[red]新"
    data, report = write_tsv([message, "查电费"], [label, "电费查询"]), tmp_path / "报告.html"
    done = run_cli("eval", fold_model, data, "--report", report)
    assert label in done.stdout
    page = Page(report.read_text(encoding="utf-8"))
    assert message in page.text
    assert label in page.text
    assert not {"script", "b", "link"} & {tag for tag, _ in page.tags}
    assert [attributes["src"][:5] for tag, attributes in page.tags if tag == "img"] == ["data:"] * 2
    assert "--force" in run_cli("eval", fold_model, data, "--report", report).stderr
    assert "input" in run_cli("eval", fold_model, data, "--report", data, "--force").stderr
