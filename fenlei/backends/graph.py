"""What the backends that run a model's ONNX graph share: texts go in batches within the limits."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from fenlei import spec, text
from fenlei._util.arrays import Floats, Ints
from fenlei.backends import pieces
from fenlei.backends.budget import Limits
from fenlei.errors import BackendError
from fenlei.modelfile import ModelFile
from fenlei.text import Encoded, Indices


class GraphBackend:
    name: str
    inline = False

    def __init__(self, file: ModelFile, limits: Limits) -> None:
        self.file, self.limits = file, limits
        self.widths = {spec.OUTPUT_NAME: len(file.info.labels)}  # of each output
        if file.info.max_length is None:
            self.widths[pieces.FEATURES_NAME] = len(file.table("head_weight", None, None))

    def run(self, batch: Ints, outputs: list[str]) -> list[Floats]:
        raise NotImplementedError

    def batches(self, texts: Encoded) -> Iterator[tuple[Indices, Ints]]:
        return texts.batches(self.limits.positions, self.limits.rows)

    def scores(self, texts: list[str]) -> Floats:
        encoded = text.encode(texts).cut(self.file.info.max_length)
        too_long = encoded.lengths > self.limits.length
        if not too_long.any():
            return self._outputs([spec.OUTPUT_NAME], encoded)[0]
        short, long = np.flatnonzero(~too_long), np.flatnonzero(too_long)
        scores = np.empty((len(texts), len(self.file.info.labels)), np.float32)
        (scores[short],) = self._outputs([spec.OUTPUT_NAME], encoded.take(short))
        run = partial(self._outputs, list(self.widths))
        scores[long] = pieces.scores(self.file, encoded.take(long), self.limits.length, run)
        return scores

    def _outputs(self, names: list[str], texts: Encoded) -> list[Floats]:
        outputs = [np.empty((len(texts), self.widths[name]), np.float32) for name in names]
        for rows, batch in self.batches(texts):
            for output, part in zip(outputs, self.run(batch, names), strict=True):
                if part.shape != (len(rows), output.shape[1]):
                    raise self.file.damaged("its graph does not give one score for each label")
                output[rows] = part
        return outputs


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
                (scores,) = self.run(batch, [spec.OUTPUT_NAME])
                expected = scores[0] if expected is None else expected
                if not np.abs(scores - expected).max() <= 0.05:
                    raise BackendError(
                        f"{self.file.path}: on the {self.name} backend a text's scores change in "
                        f"a batch of {rows} by {width}. Choose another with --backend."
                    )
