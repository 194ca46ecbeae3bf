"""Build the lexicon that ships in fenlei_train/data. Needs the `dev` and `teacher` extras.

    python scripts/build_lexicon.py

It downloads google-bert/bert-base-chinese and takes 15 to 60 minutes on two cores.
"""

import unicodedata
from collections.abc import Iterator
from importlib.resources import files
from itertools import groupby
from typing import Any

import numpy as np
import torch
from opencc import OpenCC
from rich.progress import track
from torch import Tensor
from torch.nn.functional import normalize
from transformers import AutoModel, AutoTokenizer

from fenlei import spec
from fenlei_train import lexicon

ENCODER = "google-bert/bert-base-chinese"
WORDS = 80_000
DIMENSIONS = 256

# The entry stands at *, and each _ is a mask. What the encoder expects at a mask carries the
# entry's kind, topic or tone better than the entry's own tokens do.
KIND, TOPIC, TONE = "*、__", "下面是一则__新闻：*", "*，很_。"
OWN, MASKS = [("own", 4), ("own", 8), ("own", 10)], [("masks", 10), ("masks", 12)]  # and layer
STATES = [*OWN, *MASKS, ("start", 12)]
# Each view's prompt, states and weight, chosen on the dev rows of news, reviews and apps.
VIEWS = [(KIND, STATES, 0.7), (TOPIC, MASKS, 1.0), (TOPIC, OWN[1:], 0.5), (TONE, MASKS, 0.7)]

# The CJK Radicals Supplement's look-alikes, which NFKC leaves alone, and Traditional quote marks.
LOOK_ALIKES = dict(
    zip(
        "⺠⻁⻄⻅⻆⻉⻋⻑⻓⻔⻗⻘⻙⻚⻛⻜⻝⻢⻣⻤⻥⻦⻧⻨⻩⻪⻫⻬⻭⻮⻯⻰⻱⻲「」『』",
        "民虎西见角贝车长长门雨青韦页风飞食马骨鬼鱼鸟卤麦黄黾齐齐齿齿龙龙龟龟“”‘’",
        strict=True,
    )
)


def build_folding() -> dict[int, int]:
    """Each character that has a plainer twin: by width, case, look or script."""
    converters = [OpenCC(name).convert for name in ("tw2s", "hk2s")]

    def fold_once(character: str) -> str:
        if character.isspace() or unicodedata.category(character) == "Cc":
            return " "
        character = LOOK_ALIKES.get(character, character)
        for convert in (lambda c: unicodedata.normalize("NFKC", c), str.lower, *converters):
            if len(converted := convert(character)) == 1:
                character = converted
        return character

    folding = {}
    for code in range(1, spec.CODE_POINT_LIMIT):
        if unicodedata.category(chr(code)) not in ("Cs", "Cn", "Co"):
            folded = fold_once(fold_once(chr(code)))
            if folded != chr(code):
                folding[code] = ord(folded)
    return {code: folded for code, folded in folding.items() if folded not in folding}


def choose_entries(vocabulary: dict[str, int], folding: dict[int, int]) -> list[str]:
    """The encoder's characters, then jieba's words from the most frequent down."""
    characters = [
        token for token in vocabulary if len(token) == 1 and token == token.translate(folding)
    ]
    dictionary = files("jieba").joinpath("dict.txt").read_text(encoding="utf-8")
    by_frequency = sorted(map(str.split, dictionary.splitlines()), key=lambda row: -int(row[1]))
    known = set(characters)
    words: dict[str, str] = {}
    for word, *_ in by_frequency:
        folded = word.translate(folding)
        if 2 <= len(word) <= spec.TRIE_DEPTH and known.issuperset(folded):
            # The encoder reads the word as it is really spelt, where it can.
            words.setdefault(folded, word if set(word) <= vocabulary.keys() else folded)
    return sorted(characters, key=vocabulary.__getitem__) + list(words.values())[:WORDS]


def batches_of_one_length(entries: list[str]) -> Iterator[list[int]]:
    by_length = sorted(range(len(entries)), key=lambda index: len(entries[index]))
    for _, group in groupby(by_length, key=lambda index: len(entries[index])):
        indices = list(group)
        for start in range(0, len(indices), 256):
            yield indices[start : start + 256]


@torch.inference_mode()
def embed(encoder: Any, vocabulary: dict[str, int], entries: list[str], prompt: str) -> Tensor:
    """(entries, STATES, 768): the encoder's states when it reads each entry in `prompt`."""
    before, after = (
        ["[MASK]" if one == "_" else one for one in side] for side in prompt.split("*")
    )
    states = torch.empty(len(entries), len(STATES), encoder.config.hidden_size, dtype=torch.float16)
    for batch in track(list(batches_of_one_length(entries)), prompt):
        prompts = [["[CLS]", *before, *entries[index], *after, "[SEP]"] for index in batch]
        tokens = torch.tensor([[vocabulary[token] for token in one] for one in prompts])
        layers = encoder(tokens, output_hidden_states=True).hidden_states
        places = {
            "own": slice(1 + len(before), -1 - len(after)),
            "masks": tokens[0] == vocabulary["[MASK]"],
            "start": slice(1),
        }
        means = [layers[depth][:, places[place]].float().mean(1) for place, depth in STATES]
        states[batch] = torch.stack(means, dim=1).half()
    return states


def principal_parts(joined: Tensor, whitening: float) -> Tensor:
    """Unit vectors by PCA, with each axis divided by this power of its variance."""
    variances, axes = torch.linalg.eigh(joined.T @ joined)
    scaled = axes[:, -DIMENSIONS:] / variances[-DIMENSIONS:] ** whitening
    return normalize(joined @ scaled.flip(1))


def blend(states: dict[str, Tensor], lengths: Tensor) -> Tensor:
    parts = []
    for prompt, wanted, weight in VIEWS:
        view = states[prompt][:, [STATES.index(one) for one in wanted]].float()
        for length in lengths.unique():  # take out what only tells an entry's length
            view[lengths == length] -= view[lengths == length].mean(0)
        joined = normalize(view / view.std(0).sqrt(), dim=-1).flatten(1)
        parts.append(weight * principal_parts(joined, whitening=0.25))
    return principal_parts(torch.cat(parts, dim=1), whitening=0)


def main() -> None:
    vocabulary = AutoTokenizer.from_pretrained(ENCODER).get_vocab()
    folding = build_folding()
    entries = choose_entries(vocabulary, folding)
    encoder = AutoModel.from_pretrained(ENCODER).eval()
    if torch.cpu._is_avx512_bf16_supported():
        encoder = encoder.bfloat16()
    states = {prompt: embed(encoder, vocabulary, entries, prompt) for prompt in (KIND, TOPIC, TONE)}
    vectors = blend(states, torch.tensor([len(entry) for entry in entries]))
    lexicon.save(folding, [entry.translate(folding) for entry in entries], np.asarray(vectors))


if __name__ == "__main__":
    main()
