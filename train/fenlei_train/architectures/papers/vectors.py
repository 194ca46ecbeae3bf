"""Falcon's two inputs: fixed vectors for symbols, made from the training rows alone."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fenlei._util.arrays import Floats, Ints
from fenlei.text import Encoded
from fenlei_train.architectures.alphabet import Alphabet
from fenlei_train.settings import Settings

DIMENSIONS = {"one-hot-pca": 1024, "word2vec": 50}

_BISECTIONS = 40  # which leave 1e-12 of the gap between two shares
_WORD2VEC_SYMBOLS = 4_000_000  # to read over all passes


def make(settings: Settings, alphabet: Alphabet, encoded: Encoded) -> Tensor:
    """(symbols, dimensions), centred, and of length 1 on average over the text."""
    symbols = alphabet(torch.tensor(encoded.code_points)).numpy()
    texts = [symbols[at : at + n] for at, n in zip(encoded.starts, encoded.lengths, strict=True)]
    # Adding one keeps this defined for rows with nothing to read.
    counts = np.bincount(np.concatenate(texts), minlength=alphabet.size.symbols) + 1
    shares = counts / counts.sum()
    dimensions = settings.dimensions or DIMENSIONS[settings.vectors]
    if settings.vectors == "word2vec":
        vectors = word2vec(texts, len(shares), dimensions, settings.seed)
    else:
        vectors = one_hot_pca(shares, dimensions)
    centred = vectors - shares @ vectors
    return torch.tensor(centred / np.sqrt(shares @ (centred**2).sum(1) + 1e-12)).float()


def one_hot_pca(shares: NDArray[np.float64], dimensions: int) -> Floats:
    """The principal axes of a text's one-hot vectors, as (symbols, dimensions).

    Their covariance is diag(p) - outer(p, p), for shares p. One eigenvalue v lies between each two
    neighbouring shares, where sum(p * p / (p - v)) rises through 1, and its axis is p / (p - v).
    For 1,024 axes of 4,000 symbols, bisection takes 0.2 s on one core. `scipy.linalg.eigh` takes
    10 s, and its time grows with the cube of the symbols, of which words give up to 15,000 more.
    """
    p = shares * (1 - 1e-9 * np.arange(len(shares)))  # so that no two are equal
    edges = np.sort(p)[::-1][: dimensions + 1, None]
    low, high = edges[1:], edges[:-1]
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        below = (1 / (p - middle)) @ (p * p)[:, None] < 1
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    axes = p / (p - (low + high) / 2)
    return np.asarray((axes / np.linalg.norm(axes, axis=1, keepdims=True)).T, np.float32)


def word2vec(texts: list[Ints], symbols: int, dimensions: int, seed: int) -> Floats:
    """Skip-gram vectors. A small corpus gets more passes, and one thread makes it repeatable."""
    from gensim.models import Word2Vec

    sentences = [one.astype(str).tolist() for one in texts]
    passes = int(np.clip(_WORD2VEC_SYMBOLS // max(sum(map(len, texts)), 1), 5, 20))
    model = Word2Vec(
        sentences, vector_size=dimensions, sg=1, min_count=1, epochs=passes, seed=seed, workers=1
    )
    vectors = np.zeros((symbols, dimensions), np.float32)
    vectors[list(map(int, model.wv.index_to_key))] = model.wv.get_normed_vectors()
    return vectors
