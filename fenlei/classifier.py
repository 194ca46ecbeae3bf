"""A model file, loaded and ready to label texts."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from fenlei import backends, modelfile, spec, text
from fenlei._util.arrays import Bools, Floats
from fenlei._util.files import StrPath
from fenlei.backends.profiles import Profile
from fenlei.errors import InputError
from fenlei.evaluation.explanation import Span, explain
from fenlei.labels import Answer, LabelSpace, with_threshold
from fenlei.modelfile import versions
from fenlei.modelfile.tables import symbol_of_code_point
from fenlei.transcription import Transcriber


class Classifier:
    """A loaded model, as `fenlei.load` gives it. It is safe to share between threads.

    It can be pickled, for Spark, Dask or a pool of processes. The pickle holds the model file's
    bytes, which are checked and loaded again on the other side.

    Attributes:
        labels: In the order of `predict_proba`'s columns. In a tree, each is "parent##child".
        info: What the file says about itself, such as `info.training["dev_accuracy"]`.
        version: The start of the file's checksum.
        space: The labels with their thresholds, which turns scores into answers.

    Example:
        model = fenlei.load("run/model.onnx")
        model.predict(["小区停电了"])
    """

    def __init__(
        self,
        file: modelfile.ModelFile,
        backend: str = "auto",
        threads: int | None = None,
        profile: StrPath | Profile | None = None,
        threshold: float | None = None,
    ) -> None:
        self.info = with_threshold(file.info, threshold)
        self.labels = list(file.info.labels)
        self.version = file.version
        self.space = LabelSpace(self.info)
        self.backend = backends.open_backend(file, backend, backends.Options(threads, profile))
        self._source = file.content, file.path, backend, threads, profile, threshold
        self._unknown = symbol_of_code_point(file) == spec.UNKNOWN
        # Chosen once, so that a model which reads characters pays nothing for the others.
        self._read: Callable[[Iterable[str]], list[str]] = text.as_list
        if file.info.transcription:
            self._read = Transcriber(file.info.transcription, file.info.max_length)

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_bytes, self._source

    def __repr__(self) -> str:
        return f"<fenlei {self.info.architecture} model {self.version}: {len(self.labels)} labels>"

    def predict_proba(self, texts: Iterable[str]) -> Floats:
        """Scores as (texts, labels). A text with nothing to read scores 0 for every label."""
        return self.backend.scores(self._read(texts))

    def predict(self, texts: Iterable[str]) -> list[Answer]:
        """A label for each text, or None if it is empty, off topic or under the threshold.

        A multi-label model gives a list of labels for each text, which may be empty. In a tree,
        an answer is a path, and stops at a parent if only that reaches the threshold.
        """
        return self.space.answers(self.predict_proba(texts))

    def predict_top(self, texts: Iterable[str], k: int) -> list[list[tuple[str, float]]]:
        """The `k` best (label, score) pairs for each text, whatever the thresholds."""
        return self.space.top(self.predict_proba(texts), k)

    def explain(self, text: str, label: str | None = None, limit: int = 5) -> list[Span]:
        """The spans of `text` that speak most for `label` (default: the best), strongest first."""
        space = self.space
        if label is not None and label not in space.names:
            raise InputError(f"This model has no label {label!r}.")
        scores = self.predict_proba([text])[0]
        if not scores.any():
            return []
        index = int(scores.argmax()) if label is None else space.names.index(label)
        # A node of a tree is spoken for by whatever speaks for a label below it.
        members = [path[-1] for path in space.paths[: len(scores)] if index in path]
        return explain(self.predict_proba, text, members, limit)

    def was_cut(self, texts: Iterable[str]) -> Bools:
        """Which texts are longer than this model reads."""
        if self.info.max_length is None:
            return np.zeros(len(text.as_list(texts)), np.bool_)
        return text.encode(self._read(texts), self.info.cleaning).lengths > self.info.max_length

    def count_unknown(self, texts: Iterable[str]) -> tuple[int, int]:
        """How many characters of `texts` the model has no symbol for, and how many there are."""
        code_points = text.encode(self._read(texts), self.info.cleaning).code_points
        return int(np.count_nonzero(self._unknown.take(code_points, mode="clip"))), len(code_points)


def load(
    path: StrPath | bytes,
    backend: str = "auto",
    *,
    threshold: float | None = None,
    threads: int | None = None,
    profile: StrPath | Profile | None = None,
) -> Classifier:
    """Open a model, check it and make it ready to predict.

    Args:
        path: A model file, a run folder, a folder of numbered versions, or a model file's bytes.
        backend: "auto", "native", "onnx", "cuda" or "tensorrt".
        threshold: The score that a label needs, in place of the one in the file.
        threads: The most that one call uses. By default a large call uses several cores.
        profile: A memory budget: its name, or a TOML file that holds one.

    Raises:
        FenleiError: The file is damaged or not a model, or the backend cannot run here.

    Example:
        fenlei.load("run/model.onnx", threshold=0.8).predict(["小区停电了"])
    """
    if isinstance(path, bytes | bytearray | memoryview):
        return _from_bytes(bytes(path), Path("<bytes>"), backend, threads, profile, threshold)
    return Classifier(
        modelfile.read(versions.newest(Path(path))), backend, threads, profile, threshold
    )


def _from_bytes(content: bytes, path: Path, *options: Any) -> Classifier:
    return Classifier(modelfile.parse(content, path), *options)
