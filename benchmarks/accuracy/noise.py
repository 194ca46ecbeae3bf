"""Accuracy on test texts with noise added, beside the peers."""

import random
import string
from collections.abc import Callable
from dataclasses import replace
from statistics import mean

import jieba

import fenlei
from benchmarks.accuracy.models import NEWS, SEEDS, Figures, default_model, saved, trained
from benchmarks.common.data_sets import DATA_SETS
from benchmarks.common.peers import micro_f1, tuned_fasttext, tuned_svm
from fenlei.data import Dataset

_draw = random.Random(0)


def _some(characters: str, count: int) -> str:
    return "".join(_draw.choices(characters, k=count))


KINDS: dict[str, Callable[[str], str]] = {
    "nothing": str,
    # Kinds that the cleaning or the filler was written for.
    "a rule of 40 dashes": lambda one: one + "-" * 40,
    "ten ！": lambda one: one + "！" * 10,
    "a short link": lambda one: f"{one} http://t.cn/{_some(string.ascii_letters, 7)}",
    "HTML around it": lambda one: f'<div class="post"><span style="color:red">{one}</span></div>',
    "spaces between words": lambda one: " ".join(jieba.lcut(one)),
    "spaces between characters": " ".join,
    "联系电话 and a number": lambda one: f"{one} 联系电话138{_some(string.digits, 8)}",
    "来自我的iPhone客户端": lambda one: f"{one} 来自我的iPhone客户端",
    "你好 and 谢谢": lambda one: f"你好，{one}，谢谢",
    # Kinds that were kept out of both, and out of tuning.
    "unseen: forum tags": lambda one: f"[quote][b]{one}[/b][/quote]",
    "unseen: Markdown": lambda one: f"> ## **{one}**",
    "unseen: a line of ornaments": lambda one: "◆◇" * 8 + one,
    "unseen: a log prefix": lambda one: f"[INFO] uid={_some(string.digits, 5)} msg={one}",
    "unseen: a mail footer": lambda one: f"{one} 此信息由企业邮箱代发，阅后请妥善保管",
    "unseen: a caller's opening": lambda one: f"劳驾，耽误您两分钟，{one}",
}


def _with_noise(test: Dataset) -> dict[str, list[str]]:
    _draw.seed(0)
    return {kind: list(map(add, test.texts)) for kind, add in KINDS.items()}


def ours(name: str, preset: str) -> Figures:
    """For each kind, the accuracy and the mean highest score, over the seeds."""
    test, figures = DATA_SETS[name].read("test"), {}
    models = [fenlei.load(default_model(name, preset, seed)) for seed in SEEDS]
    for kind, texts in _with_noise(test).items():
        answers = ([[str(one)] for one in model.predict(texts)] for model in models)
        figures[kind] = 100 * mean(micro_f1(each, test) for each in answers)
        tops = (float(model.predict_proba(texts).max(axis=1).mean()) for model in models)
        figures[f"{kind}, score"] = mean(tops)
    return figures


def peer(name: str, which: str) -> Figures:
    train, dev, test = map(DATA_SETS[name].read, ("train", "dev", "test"))
    predict = tuned_fasttext(train, dev) if which == "fastText" else tuned_svm(train, dev)
    return {kind: 100 * micro_f1(predict(texts), test) for kind, texts in _with_noise(test).items()}


def planted() -> Figures:
    """One headline in twenty gets a link and the label "link", and one gets ！！！ and "shout"."""
    marks: dict[str, Callable[[str], str]] = {
        "link": KINDS["a short link"],
        "shout": lambda one: one + "！！！",
    }

    def with_marks(part: str) -> Dataset:
        data = NEWS.read(part)
        texts, labels = list(data.texts), list(data.labels)
        for first, (label, add) in enumerate(marks.items()):
            for row in range(first, len(texts), 20):
                texts[row], labels[row] = add(texts[row]), (label,)
        return replace(data, texts=texts, labels=labels)

    train, dev = (saved(f"planted-{part}", with_marks(part)) for part in ("train", "dev"))
    test, figures = with_marks("test"), {}
    for preset in ("accurate", "fast"):
        path = trained(f"planted-{preset}", NEWS, train, dev=dev, preset=preset)
        answers = fenlei.load(path).predict(test.texts)
        for label in marks:
            found = [
                a == label for a, row in zip(answers, test.labels, strict=True) if label in row
            ]
            figures[f"{preset}: {label} found"] = 100 * mean(found)
    return figures
