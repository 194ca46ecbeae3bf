"""A teacher for few rows: linear models on a frozen encoder's features, and the labels' names."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.pipeline import make_pipeline
from torch import Tensor
from torch.nn.functional import normalize

from fenlei import text
from fenlei.data.table import slices
from fenlei.spec import LEVEL_SEPARATOR
from fenlei_train.loop import Task
from fenlei_train.rows.examples import Examples
from fenlei_train.teacher import prompting
from fenlei_train.teacher.pretrained import SHARD
from fenlei_train.tuning import calibration

# What each part's logits are usually multiplied by, on FewCLUE's train and dev rows. Two are ridge
# regressions, on the encoder's states and on character n-grams. The others need only the names:
# a text's likeness to each in those two ways, and its logit at the topic's and the tone's blanks.
_USUAL_RIDGES = (0.5, 0.25)
_USUAL_NAMES = (0.4, 0.2, 0.3, 0.2)
_PENALTY = 0.5  # of ridge regression, on vectors of length 1
_SAMPLE_TEXTS = 1000  # of the pool: enough to measure a mean and a spread
_TINY = 1e-6

Cleaned = list[str]


def label(
    tasks: list[Task], pools: list[list[str]], cache: Path | None
) -> tuple[list[Tensor], list[Tensor]]:
    """For each task, its own head's logits: for its training rows and pool, and for its dev."""

    def cleaned(texts: list[str]) -> Cleaned:
        return text.encode(texts, tasks[-1].train.cleaning).decode()

    names = cleaned([name.replace(LEVEL_SEPARATOR, "，") for name in tasks[-1].labels])
    asked = [cleaned(task.train.texts + pool) for task, pool in zip(tasks, pools, strict=True)]
    devs = [cleaned(task.dev.texts) for task in tasks]
    texts = list(dict.fromkeys(one for part in (names, *asked, *devs) for one in part))
    features = prompting.read(texts, names, tasks[-1], cache)
    row_of = {one: row for row, one in enumerate(texts)}

    def features_of(some: Cleaned) -> prompting.Features:
        rows = [row_of[one] for one in some]
        return {name: part[rows].float() for name, part in features.items()}

    on_rows, on_dev = [], []
    for task, wanted, dev in zip(tasks, asked, devs, strict=True):
        pool = wanted[len(task.train) :]
        sample = pool[:: len(pool) // _SAMPLE_TEXTS + 1]
        head = Head(task.train, names, sample, features_of, task.multi_label)
        on_rows.append(head.logits(wanted))
        on_dev.append(head.logits(dev))
    return on_rows, on_dev


class Head:
    """A blend of parts, weighed by how well each predicts a training row that it has not seen.

    Ridge regression gives those predictions in closed form, so no dev row is needed.
    """

    def __init__(
        self,
        train: Examples,
        names: Cleaned,
        sample: Cleaned,
        features_of: Callable[[Cleaned], prompting.Features],
        multi_label: bool,
    ) -> None:
        # A row's repeat would give its label away.
        train = train.take(np.array([rows[0] for rows in train.duplicate_groups()]))
        texts, self._features_of = train.encoded.decode(), features_of
        self._rows, typical = len(texts), texts + sample
        self._spread, self._centre = torch.std_mean(features_of(typical)["states"], 0, correction=0)
        grams = HashingVectorizer(
            analyzer="char", ngram_range=(1, 2), alternate_sign=False, norm=None, dtype="float32"
        )
        self._tfidf = make_pipeline(grams, TfidfTransformer(sublinear_tf=True)).fit(typical)
        self._known_states = self._unit(features_of(texts + names)["states"])
        self._known_grams = self._tfidf.transform(texts + names).T.tocsr()

        kernels, by_name = self._compared(typical)
        self._name_centres = by_name.mean(1, keepdim=True)
        targets = torch.from_numpy(train.dense_targets())
        targets = targets - targets.mean(0)
        inverses = torch.linalg.inv(kernels[:, : self._rows] + _PENALTY * torch.eye(self._rows))
        self._duals = inverses @ targets  # (2, rows, labels)
        left_out = targets - self._duals / inverses.diagonal(dim1=1, dim2=2)[..., None]
        parts = torch.cat([left_out, (by_name - self._name_centres)[:, : self._rows]])
        scales = 1 / parts.std((1, 2)).clamp(min=_TINY)
        # Names such as A3 may point the wrong way by chance, and a few rows would not undo that.
        helps = (parts[len(left_out) :] * targets).sum((1, 2)) > 0
        usual = [*_USUAL_RIDGES, *(torch.tensor(_USUAL_NAMES) * helps).tolist()]
        blend = calibration.blend(list(parts * scales[:, None, None]), usual, train, multi_label)
        self._factors, self._shift = torch.tensor(blend.factors) * scales, blend.shift

    def logits(self, texts: Cleaned) -> Tensor:
        blocks = [torch.empty(0, len(self._shift))]
        for block in slices(len(texts), SHARD):
            kernels, by_name = self._compared(texts[block])
            parts = torch.cat([kernels @ self._duals, by_name - self._name_centres])
            blocks.append(torch.tensordot(self._factors, parts, 1) + self._shift)
        return torch.cat(blocks)

    def _unit(self, states: Tensor) -> Tensor:
        standard = (states - self._centre) / self._spread.clamp(min=_TINY)
        return normalize(normalize(standard, dim=2).flatten(1))

    def _compared(self, texts: Cleaned) -> tuple[Tensor, Tensor]:
        """With the training rows, as (2, texts, rows), and the names, as (4, texts, labels)."""
        features = self._features_of(texts)
        by_state = self._unit(features["states"]) @ self._known_states.T
        by_gram = torch.from_numpy((self._tfidf.transform(texts) @ self._known_grams).toarray())
        likeness = torch.stack([by_state, by_gram.float()])
        at_blanks = torch.stack([features["names"][:, :2].mean(1), features["names"][:, 2]])
        return likeness[..., : self._rows], torch.cat([likeness[..., self._rows :], at_blanks])
