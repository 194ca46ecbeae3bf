"""What the backends that run a model's ONNX graph share: texts go in batches within the limits."""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from fenlei import text
from fenlei._util.arrays import Floats, Ints
from fenlei.backends.budget import Limits
from fenlei.errors import BackendError, option
from fenlei.modelfile import ModelFile
from fenlei.text import Encoded, Indices


class GraphBackend:
    name: str
    inline = False

    def __init__(self, file: ModelFile, limits: Limits) -> None:
        self.file, self.limits = file, limits
        # Repeats are counted over a whole text, so one that is wider than a batch cannot be run
        # in pieces. The kernel reads any length, in little memory.
        self._for_long_texts = None
        if file.info.max_length is None:
            from fenlei.backends.native import NativeBackend

            self._for_long_texts = NativeBackend(file, threads=1)

    def run(self, batch: Ints) -> Floats:
        raise NotImplementedError

    def batches(self, texts: Encoded) -> Iterator[tuple[Indices, Ints]]:
        return texts.batches(self.limits.positions, self.limits.rows)

    def scores(self, texts: list[str]) -> Floats:
        info = self.file.info
        encoded = text.encode(texts, info.cleaning).cut(info.max_length)
        scores = np.empty((len(texts), len(info.labels)), np.float32)
        too_long = encoded.lengths > self.limits.length
        if self._for_long_texts and too_long.any():
            scores[too_long] = self._for_long_texts.scores(list(compress(texts, too_long)))
        fitting = np.flatnonzero(~too_long)
        for rows, batch in self.batches(encoded.take(fitting)):
            part = self.run(batch)
            if part.shape != (len(rows), len(info.labels)):
                raise self.file.damaged("its graph does not give one score for each label")
            scores[fitting[rows]] = part
        return scores


class BucketedBackend(GraphBackend):
    """A GPU chooses kernels for each shape, so texts are padded to one of a few widths."""

    def batches(self, texts: Encoded) -> Iterator[tuple[Indices, Ints]]:
        shapes = self.limits.shapes
        buckets = np.searchsorted([width for _, width in shapes], texts.lengths)
        for bucket in np.unique(buckets):
            most, width = shapes[bucket]
            members = np.flatnonzero(buckets == bucket)
            for start in range(0, len(members), most):
                rows = members[start : start + most]
                tight = texts.take(rows).padded()
                batch = np.zeros((len(rows), width), np.int32)
                batch[:, : tight.shape[1]] = tight
                yield rows, batch

    def check_shapes(self) -> None:
        """Run one text in every bucket, full and alone. A bucket that is wrong, or too large for
        the card, then fails at start. The model's probes tie the buckets to PyTorch."""
        sample = text.encode(["电费 da1n 100"]).cut(self.limits.shapes[0][1]).padded()
        expected = None
        for most, width in reversed(self.limits.shapes):
            for rows in (most, 1):
                batch = np.pad(sample.repeat(rows, 0), [(0, 0), (0, width - sample.shape[1])])
                scores = self.run(batch)
                expected = scores[0] if expected is None else expected
                if not np.abs(scores - expected).max() <= 0.05:
                    raise BackendError(
                        f"{self.file.path}: on the {self.name} backend a text's scores change in "
                        f"a batch of {rows} by {width}. Choose another {option('backend')}."
                    )
