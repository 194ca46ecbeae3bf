"""The fold model's convolution while it learns: the stored layers, fed from the lexicon."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from fenlei import spec
from fenlei._util.arrays import Floats
from fenlei.text import Indices
from fenlei_train import lexicon
from fenlei_train.architectures.alphabet import look_up
from fenlei_train.architectures.fold import trie
from fenlei_train.architectures.fold.network import Convolution
from fenlei_train.architectures.fold.plan import Plan
from fenlei_train.architectures.fold.vocabulary import Vocabulary
from fenlei_train.architectures.network import Network, Shape, uniform

_VECTOR_NOISE = 0.5
_POSITION_DROPOUT = 0.1
_DROPOUT = 0.2


class ProjectedTable(nn.Module):
    """Lexicon vectors through a learnt projection, and optionally a learnt offset for each row."""

    vectors: Tensor

    def __init__(self, entries: Indices, width: int, offsets: bool) -> None:
        super().__init__()
        vectors = lexicon.load().vectors[entries] * (entries >= 0)[:, None]
        dimensions = vectors.shape[1]
        self.register_buffer(
            "vectors", torch.from_numpy(vectors) * dimensions**0.5, persistent=False
        )
        self.projection = nn.Parameter(uniform(dimensions, width))
        self.offsets = nn.Parameter(torch.zeros(len(entries), width)) if offsets else None

    def rows(self, indices: Tensor) -> Tensor:
        vectors = look_up(self.vectors, indices)
        rows = vectors @ self.projection
        if self.training:
            # Noise on the vectors, drawn after the projection, where there are fewer to draw.
            spread = torch.linalg.cholesky(
                self.projection.T @ self.projection
                + 1e-4 * torch.eye(rows.shape[1], device=rows.device)
            )
            rows = rows + _VECTOR_NOISE * torch.randn_like(rows) @ spread.T
        if self.offsets is not None:
            rows = rows + look_up(self.offsets, indices)
        return rows * (indices != spec.PAD)[:, None]

    def forward(self, indices: Tensor) -> Tensor:
        distinct, places = indices.unique(return_inverse=True)
        return look_up(self.rows(distinct), places)

    @torch.no_grad()
    def frozen(self) -> Tensor:
        return self.eval().rows(torch.arange(len(self.vectors)))


class _MaxOfProducts(torch.autograd.Function):
    """`(windows @ weight)`, at its highest unmasked position, on the CPU.

    Only one position of each map has a gradient, so the backward pass is two sparse products
    where autograd would do two dense ones.
    """

    @staticmethod
    def forward(context: Any, windows: Tensor, weight: Tensor, mask: Tensor) -> Tensor:
        batch, length, _ = windows.shape
        penalty = (~mask).reshape(-1, 1) * -1e4
        products = torch.addmm(penalty, windows.flatten(0, 1), weight).view(batch, 1, length, -1)
        best, places = functional.max_pool2d_with_indices(products.permute(0, 3, 1, 2), (1, length))
        rows = places.flatten(1) + torch.arange(batch)[:, None] * length
        context.save_for_backward(windows, weight, rows.T.contiguous())
        return best.flatten(1)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        windows, weight, rows = context.saved_tensors  # rows: (maps, batch)
        flat, slopes = windows.flatten(0, 1), gradient.T.contiguous()
        by_weight = functional.embedding_bag(rows, flat, per_sample_weights=slopes, mode="sum")
        ends = np.arange(0, rows.numel() + 1, len(gradient))
        by_map = (slopes.numpy().ravel(), rows.numpy().ravel(), ends)
        by_row = sparse.csc_array(by_map, shape=(len(flat), len(rows))).tocsr()
        by_window = functional.embedding_bag(
            torch.from_numpy(by_row.indices),
            weight.T.contiguous(),
            torch.from_numpy(by_row.indptr[:-1]),
            per_sample_weights=torch.from_numpy(by_row.data),
            mode="sum",
        )
        return by_window.view_as(windows), by_weight.T, None


class Learner(Network):
    trie: Tensor
    slots: Tensor
    ancestry: Tensor | None

    def __init__(self, vocabulary: Vocabulary, plan: Plan, ancestry: Floats | None = None) -> None:
        """In a tree, `ancestry` is (families, labels), and a label shares its families' weights."""
        size = vocabulary.alphabet.size
        super().__init__(Shape(alphabet=size, labels=plan.labels), plan.maps)
        self.alphabet = vocabulary.alphabet
        self.register_buffer("trie", torch.from_numpy(vocabulary.trie.nodes), persistent=False)
        self.register_buffer("slots", torch.from_numpy(vocabulary.trie.slots), persistent=False)
        self.tables = (
            ProjectedTable(vocabulary.entry_of_node[: size.symbols], plan.width, offsets=True),
            ProjectedTable(vocabulary.entry_of_word, plan.width, offsets=False),
        )
        self.convolution = Convolution(*self.tables, plan.width, plan.maps)
        self.register_buffer(
            "ancestry", ancestry if ancestry is None else torch.tensor(ancestry), persistent=False
        )
        if ancestry is not None:
            self.family_weight = nn.Parameter(torch.zeros(plan.maps, len(ancestry)))

    def head(self) -> Tensor:
        if self.ancestry is None:
            return self.head_weight
        return self.head_weight + self.family_weight @ self.ancestry

    def logits(self, symbols: Tensor) -> Tensor:
        return self.features(symbols, symbols != spec.PAD) @ self.head() + self.head_bias

    def features(self, symbols: Tensor, mask: Tensor) -> Tensor:
        words = look_up(self.trie, trie.walk(self.trie, self.slots, symbols))[..., spec.WORD]
        if self.training:
            mask = mask & (torch.rand(mask.shape, device=mask.device) > _POSITION_DROPOUT)
            symbols = symbols * mask
        layer = self.convolution
        if symbols.is_cpu:
            best = _MaxOfProducts.apply(layer.windows(symbols, words), layer.weight, mask)  # type: ignore[no-untyped-call]
            pooled = (best + layer.bias).relu()
        else:
            pooled = layer(symbols, words, mask)
        return functional.dropout(pooled, _DROPOUT, self.training)
