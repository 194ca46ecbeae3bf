import shutil

import numpy as np
import pytest
import torch

from fenlei_train import TextClassifier, teacher
from fenlei_train.loop import Task
from fenlei_train.rows import splitting
from fenlei_train.rows.examples import Examples
from fenlei_train.settings import Settings

transformers = pytest.importorskip("transformers")
from fenlei_train.teacher import prompting  # noqa: E402

TEXTS = [f"{word}{number}" for word in ("停电", "电费") for number in range(10)]
NAMES = [["报修"]] * 10 + [["咨询"]] * 10


@pytest.fixture(scope="module")
def language_model(tiny_encoder, tmp_path_factory):
    """With a head that fills blanks, which is as random as the rest."""
    folder = shutil.copytree(tiny_encoder, tmp_path_factory.mktemp("encoder") / "masked")
    transformers.BertForMaskedLM.from_pretrained(folder).save_pretrained(folder)
    return folder


def taught(encoder, names=NAMES, pool=(), cache=None, splits=None):
    labels = ["报修", "咨询"]
    rows, settings = Examples.of(TEXTS, names, labels), Settings(teacher=str(encoder), device="cpu")
    splits = splits(rows) if splits else [(rows, rows.unlabelled([]))]
    tasks = [Task(*split, settings, labels=labels) for split in splits]
    return teacher.teach(tasks, list(pool), cache, print, frozen=True)


def test_rows_are_few_by_their_number_for_each_label():
    def rows(count, labels):
        return Examples.of([""] * count, [[]] * count, list(map(str, range(labels))))

    assert teacher.is_frozen(rows(499, 2)) and teacher.is_frozen(rows(3000, 119))
    assert not teacher.is_frozen(rows(500, 2)) and not teacher.is_frozen(rows(4000, 119))


def test_names_get_the_language_models_logits_at_the_blanks_however_texts_are_padded(
    language_model,
):
    tokenizer = transformers.AutoTokenizer.from_pretrained(language_model)
    model = transformers.BertForMaskedLM.from_pretrained(language_model)
    tokens = tokenizer("下面是一则[MASK][MASK]新闻：停电，[MASK]评！", return_tensors="pt")
    logits = model(**tokens).logits[tokens["input_ids"] == tokenizer.mask_token_id]
    expected = logits[:, tokenizer.convert_tokens_to_ids(["报", "修"])].mean(1)
    encoder = prompting.PromptedEncoder(str(language_model), ["报修", ""]).eval()
    names = encoder(["电费" * 500, "停电"])["names"][1]
    torch.testing.assert_close(names[:, 0], expected.bfloat16())
    assert not names[:, 1].any()


@pytest.mark.parametrize("kind", ["whole", "no head", "no mask token", "never had a head"])
def test_any_encoder_labels_the_pool(language_model, tiny_encoder, tmp_path, kind):
    folder = shutil.copytree(tiny_encoder if kind == "no head" else language_model, tmp_path / "a")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    if kind == "no mask token":
        transformers.AutoTokenizer.from_pretrained(folder, mask_token=None).save_pretrained(folder)
    if kind == "never had a head":
        config = transformers.GPT2Config(vocab_size=len(tokenizer), n_embd=8, n_layer=1, n_head=1)
        transformers.GPT2Model(config).save_pretrained(folder)
    names = prompting.PromptedEncoder(str(folder), ["报修"])(["停电"])["names"]
    assert names.any() == (kind == "whole")
    (task,) = taught(folder, pool=["停电了", "电费呢", "停电1"])
    assert task.train.dense_targets()[len(TEXTS) :].argmax(1).tolist() == [0, 1]


def test_a_folds_teacher_knows_nothing_of_its_dev_rows(language_model):
    def first_fold(names):
        def splits(rows):
            return [
                (rows.take(np.arange(2, 20)), rows.take(np.arange(2))),
                (rows, rows.unlabelled([])),
            ]

        return [one.train for one in taught(language_model, names, ["停电了"], splits=splits)]

    (fold, whole), (same, other) = first_fold(NAMES), first_fold([["咨询"]] * 2 + NAMES[2:])
    assert fold.texts == [*TEXTS[2:], "停电了"]
    np.testing.assert_array_equal(fold.dense_targets(), same.dense_targets())
    assert whole.dense_targets()[-1, 0] > other.dense_targets()[-1, 0]


def test_each_text_is_read_once_for_all_folds_and_runs(language_model, tmp_path, monkeypatch):
    read, forward = [], prompting.PromptedEncoder.forward

    def counted(self, texts):
        read.extend(texts)
        return forward(self, texts)

    def folds(rows):
        return splitting.cross_validate(rows, 0, every_fold=True)

    monkeypatch.setattr(prompting.PromptedEncoder, "forward", counted)
    taught(language_model, pool=["停电了"], cache=tmp_path, splits=folds)
    taught(language_model, NAMES[::-1], pool=["电费呢", "停电了"], cache=tmp_path)
    assert sorted(read) == sorted([*TEXTS, "报修", "咨询", "停电了", "电费呢"])


@pytest.mark.parametrize(
    ("options", "labels", "expected"),
    [
        ({"multi_label": True}, [["报修", "急"], ["咨询"]], [["急", "报修"], ["咨询"]]),
        ({"hierarchy": True}, ["用电##报修", "用电##咨询"], ["用电##报修", "用电##咨询"]),
        ({"off_topic": [f"球赛{n}" for n in range(10)]}, ["报修", "咨询"], ["报修", "咨询", None]),
    ],
    ids=["multi-label", "tree", "off topic"],
)
def test_no_row_is_spent_on_dev(language_model, options, labels, expected):
    pool = ["停电了", "电费呢", "球赛啊"]
    model = TextClassifier(preset="fast", teacher=language_model, unlabelled=pool, **options)
    model.fit(TEXTS, [label for label in labels for _ in range(10)])
    assert model.dev_.rows >= len(TEXTS)
    assert list(model.predict(["停电", "电费", "球赛"][: len(expected)])) == expected
