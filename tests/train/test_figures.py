"""What training prints is true of the file that it writes."""

import numpy as np
import pytest

import fenlei
import fenlei_export
import fenlei_train
from fenlei.evaluation.metrics import Outcome
from fenlei_train import lexicon
from fenlei_train.tuning import thresholds

FRAMES = ["请问{}怎么走", "我要转{}客服", "{}那边出问题了", "{}几点开门", "帮我查一下{}"]


def branches(count, frames):
    """Each label is a name of two characters, both of which other labels share."""
    rare = lexicon.load().characters[3000:]
    names = [rare[32 + n // 32] + rare[n % 32] for n in range(count)]
    return [frame.format(name) for frame in frames for name in names], [
        f"L{n}" for _ in frames for n in range(count)
    ]


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (2, {"epochs": 2}),
        (2, {"preset": "fast", "max_size": "400KB"}),
        (60, {"preset": "fast", "max_size": "1MB"}),
        (60, {"epochs": 2, "max_size": "1MB"}),
        (400, {"epochs": 2}),
        (1000, {"preset": "fast"}),
        (1000, {"epochs": 1, "max_size": "1.5MB"}),
    ],
    ids=str,
)
def test_dev_figures_are_those_of_the_written_file(write_tsv, tmp_path, labels, options):
    texts, names = branches(labels, FRAMES[3:])
    data = write_tsv(*branches(labels, FRAMES[:3]))
    trained = fenlei_train.train(data, tmp_path, dev=write_tsv(texts, names), **options)
    model = fenlei.load(fenlei_export.export(tmp_path).path)
    found = Outcome(model.space, model.predict_proba(texts), [[name] for name in names]).evaluate()
    assert found.accuracy == trained.dev.accuracy == model.info.training["dev_accuracy"]
    assert found.accuracy > 0.97
    assert len(set(model.predict(texts))) == labels


def test_a_tiny_file_is_judged_on_rows_that_were_not_learnt(sample, write_tsv, tmp_path):
    """These labels are arbitrary, so only a model that had seen a row could know its label."""
    data = write_tsv(sample.texts[:40], [f"L{row % 10}" for row in range(40)])
    trained = fenlei_train.train(data, tmp_path, preset="fast")
    assert trained.dev.rows == trained.run.info.training["train_rows"] == 40
    assert trained.dev.accuracy < 0.35
    assert trained.run.unseen_rows is None


def test_another_precision_or_threshold_carries_its_own_figures(sample_file, cnn_model, tmp_path):
    run, options = cnn_model.parent, {"threshold": 0.9, "force": True}
    for dev, known in ((None, False), (sample_file, True)):
        exported = fenlei_export.export(run, tmp_path / "a.onnx", dev=dev, **options)
        assert (exported.agreements[0].accuracy_change is not None) == known
        model = fenlei.load(exported.path)
        assert (model.info.training["dev_accuracy"] is not None) == known
    assert model.info.training["dev_rows"] == 1110 and set(model.info.thresholds) == {0.9}


def test_a_threshold_lies_between_two_dev_scores():
    scores = np.linspace(1, 0.01, 100, dtype=np.float32)
    threshold, _ = thresholds.for_precision(scores, scores > 0.5, 0.95)
    assert np.abs(scores - threshold).min() > 0.004


def test_off_topic_texts_are_not_among_a_dev_files_rows(sample, write_tsv, tmp_path):
    data, dev = (
        write_tsv(sample.texts[rows], sample.labels[rows]) for rows in (slice(90), slice(90, 120))
    )
    others = [f"{team}队的球赛踢得{how}" for team in "红蓝黄绿黑" for how in ("精彩", "很臭")]
    trained = fenlei_train.train(data, tmp_path, dev=dev, off_topic=others, preset="fast")
    assert trained.dev.rows == 30


def test_min_precision_holds_for_a_trees_parents_too(sample):
    """Half the rows of two labels lie under the other parent, which no text can tell."""
    parents = {"表扬": "a", "建议": "a", "投诉": "ab", "业务办理": "ab"}
    paths = [
        f"{(parents.get(label, 'b') * 2)[row % 2]}##{label}"
        for row, (label,) in enumerate(sample.labels)
    ]
    options = {"preset": "fast", "hierarchy": True, "min_precision": 0.93}
    model = fenlei_train.TextClassifier(**options).fit(sample.texts[:800], paths[:800])
    found = zip(model.predict(sample.texts[800:]), paths[800:], strict=True)
    right = [path.startswith(answer) for answer, path in found if answer]
    assert 0 < len(right) < 310 and np.mean(right) > 0.89
