"""Text as people really send it: the same label, nearly always, and never a surer one."""

import os
from pathlib import Path

import numpy as np
import pytest

import fenlei
from fenlei.data import read_labelled
from fenlei_train import TextClassifier

NOISE = {
    "rule": lambda one: one + "-" * 40,
    "exclamations": lambda one: one + "！" * 10,
    "link": lambda one: f"{one} https://t.cn/A6xY9z",
    "markup": lambda one: f'<div class="post"><span>{one}</span></div>',
    "spaces": " ".join,
    "contact": lambda one: f"{one} 联系电话13800001234",
    "signature": lambda one: f"{one} 来自我的iPhone客户端",
    "latin": lambda one: f"{one} qzxkj",
}


@pytest.mark.parametrize("kind", NOISE)
def test_noise_keeps_the_label(fold_model, sample, kind):
    model = fenlei.load(fold_model)
    clean, noisy = map(model.predict_proba, (sample.texts, list(map(NOISE[kind], sample.texts))))
    assert np.mean(clean.argmax(1) == noisy.argmax(1)) > 0.97
    assert noisy.max(1).mean() < clean.max(1).mean() + 0.02


def test_junk_scores_low(fold_model):
    junk = ["aaa", "test", "sdhfnjdas", "13800001234", "？？？", "。。。", "123"]
    assert fenlei.load(fold_model).predict_proba(junk).max() < 0.5


def test_a_repeated_word_does_not_outvote_the_message(fold_model):
    message = "我们小区突然停电了，整栋楼都黑了，电梯也停了，什么时候能来电"
    repeated = message + "".join(f"，电费{number}" for number in range(200))
    model = fenlei.load(fold_model)
    once, often = model.predict_proba([message + "，电费", repeated])
    assert model.labels[once.argmax()] == "停电报修" and often.max() < 0.95


def test_spaced_rows_train_the_same_model(sample):
    labels = [label for (label,) in sample.labels[:200]]
    plain, spaced = (
        TextClassifier(epochs=1).fit(list(map(change, sample.texts[:200])), labels)
        for change in (str, " ".join)
    )
    np.testing.assert_array_equal(*(one.predict_proba(sample.texts) for one in (plain, spaced)))


@pytest.mark.parametrize("options", [{"preset": "fast"}, {"epochs": 6}])
def test_links_and_exclamations_can_be_the_only_evidence(sample, options):
    texts, labels = list(sample.texts), [label for (label,) in sample.labels]
    for row in range(0, len(texts), 20):
        texts[row], labels[row] = f"{texts[row]} http://a{row}.cn/x", "link"
        texts[row + 7], labels[row + 7] = texts[row + 7] + "！" * (3 + row % 7), "shout"
    model = TextClassifier(**options).fit(texts[:900], labels[:900])
    planted = [row for row in range(900, len(texts)) if labels[row] in ("link", "shout")]
    assert model.score([texts[row] for row in planted], [labels[row] for row in planted]) > 0.8


@pytest.mark.skipif("FENLEI_DATA" not in os.environ, reason="needs FENLEI_DATA")
def test_accuracy_on_real_headlines_keeps_its_floor():
    folder = Path(os.environ["FENLEI_DATA"], "thucnews")
    train, dev = (read_labelled(folder / name) for name in ("train-2k.tsv", "dev.tsv"))
    model = TextClassifier().fit(train.texts, np.ravel(train.labels))
    for change in (str, NOISE["signature"]):
        assert model.score(list(map(change, dev.texts)), np.ravel(dev.labels)) > 0.83
