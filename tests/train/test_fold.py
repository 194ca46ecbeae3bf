import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import fenlei
from fenlei import modelfile
from fenlei.data import Dataset
from fenlei.errors import InputError
from fenlei.spec import BLANK_RANGES, WORD
from fenlei_train import lexicon
from fenlei_train.architectures.fold import trie
from fenlei_train.architectures.fold.learner import _MaxOfProducts
from fenlei_train.audit import audit
from fenlei_train.settings import Settings

SYMBOLS = st.integers(1, 5)


@given(
    st.lists(st.lists(SYMBOLS, min_size=2, max_size=4).map(tuple), max_size=30, unique=True),
    st.lists(SYMBOLS, min_size=1, max_size=30),
)
def test_the_trie_finds_the_longest_word_at_each_position(words, symbols):
    padded = np.array([[*word, 0, 0][:4] for word in words], np.int32).reshape(-1, 4)
    keys = trie.keys_of(padded)
    built = trie.build(keys, 6, keys)
    batch = torch.tensor([[*symbols, 0, 0]], dtype=torch.int32)
    nodes = trie.walk(torch.from_numpy(built.nodes), torch.from_numpy(built.slots), batch)[0]
    for at, found in enumerate(built.nodes[nodes, WORD]):
        matches = [word for word in words if tuple(symbols[at : at + len(word)]) == word]
        assert found == (words.index(max(matches, key=len)) + 1 if matches else 0)


def test_the_sparse_backward_pass_equals_autograd():
    torch.manual_seed(0)
    inputs = torch.randn(3, 7, 8, requires_grad=True), torch.randn(8, 5, requires_grad=True)
    mask, slopes = torch.arange(7) < torch.tensor([[7], [1], [4]]), torch.randn(3, 5)
    plain = (inputs[0] @ inputs[1]).masked_fill(~mask[..., None], -torch.inf).amax(1)
    ours = _MaxOfProducts.apply(*inputs, mask)
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(*(torch.autograd.grad(y, inputs, slopes) for y in (ours, plain)))


def test_the_lexicon_is_small_and_folded():
    known = lexicon.load()
    assert lexicon.PATH.stat().st_size <= 12_000_000
    entries = "".join(known.characters + known.words)
    assert entries.translate(known.folding) == entries
    blanks = {code for first, last in BLANK_RANGES for code in range(first, last + 1)}
    assert blanks - {32} == {code for code, folded in known.folding.items() if folded == 32}


def test_words_unseen_in_training_still_carry_meaning(write_tsv, build_model):
    sports = ["足球", "篮球", "比赛", "冠军", "教练", "联赛", "球员", "网球"]
    food = ["米饭", "面条", "饺子", "牛肉", "蔬菜", "炒菜", "火锅", "鸡蛋"]
    model = fenlei.load(
        build_model("topics", write_tsv(sports + food, ["体育"] * 8 + ["美食"] * 8))
    )
    assert model.predict(["奥运会", "田径", "豆腐", "馒头"]) == ["体育", "体育", "美食", "美食"]


def test_the_fast_preset_learns_without_a_convolution(sample, write_tsv, tmp_path, run_cli):
    data = write_tsv(sample.texts[:900], sample.labels[:900])
    held_out = write_tsv(sample.texts[900:], sample.labels[900:])
    run, report = tmp_path / "run", tmp_path / "report.html"
    assert run_cli("train", data, "-o", run, "--preset", "fast").returncode == 0
    assert not modelfile.read(run).has_table("convolution.weight")
    assert (
        json.loads(run_cli("eval", run, held_out, "--json", "--report", report).stdout)["accuracy"]
        > 0.85
    )
    assert "Learning curves" not in report.read_text(encoding="utf-8")

    # An article that is wider than a batch scores the same on every backend.
    article = ["".join(sample.texts[:3]) + "好的，知道了" * 7000]
    scores = (fenlei.load(run, backend).predict_proba(article) for backend in ("native", "onnx"))
    np.testing.assert_allclose(*scores, atol=1e-3)


@pytest.mark.parametrize(
    "options",
    [{"preset": "quick"}, {"preset": "fast", "arch": "falcon"}, {"preset": "fast", "epochs": 2}],
)
def test_a_preset_that_cannot_apply_is_refused(options):
    with pytest.raises(InputError, match="preset"):
        Settings(**options)


def test_audit_ranks_wrong_labels_first_and_finds_repeats(sample):
    texts = [*sample.texts, sample.texts[1] + " ", sample.texts[2]]
    labels = [*sample.labels, sample.labels[1], ("其他",)]
    flipped = range(10, 1000, 40)
    for row in flipped:
        labels[row] = ("表扬",) if labels[row] != ("表扬",) else ("电费查询",)
    found = audit(Dataset(texts, labels, range(len(texts)), "rows", []))
    assert len({suspect.row for suspect in found.suspects[:75]} & set(flipped)) >= 20
    assert [repeat.rows for repeat in found.duplicates] == [[1, 1110]]
    assert [repeat.rows for repeat in found.conflicts] == [[2, 1111]]
