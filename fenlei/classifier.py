"""A model file, loaded and ready to label texts."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from fenlei import backends, modelfile, spec, text
from fenlei._util.arrays import Bools, Floats
from fenlei._util.files import StrPath
from fenlei.backends.profiles import Profile
from fenlei.errors import InputError
from fenlei.evaluation.explanation import Span, explain
from fenlei.labels import Answer, Decider
from fenlei.modelfile.tables import symbol_of_code_point
from fenlei.transcription import Transcriber


class Classifier:
    """Safe to share between threads."""

    def __init__(self, file: modelfile.ModelFile, backend: backends.Backend) -> None:
        self.info = file.info
        self.labels = list(file.info.labels)
        self.version = file.version
        self.backend = backend
        self.decider = Decider.of(file.info)
        self._unknown = symbol_of_code_point(file) == spec.UNKNOWN
        # Chosen once, so that a model which reads characters pays nothing for the others.
        self._read: Callable[[Sequence[str]], list[str]] = text.as_list
        if file.info.transcription:
            self._read = Transcriber(file.info.transcription, file.info.max_length)

    def predict_proba(self, texts: Sequence[str]) -> Floats:
        """Scores as (texts, labels). A text with nothing to read scores 0 for every label."""
        return self.backend.scores(self._read(texts))

    def predict(self, texts: Sequence[str]) -> list[Answer]:
        """A label for each text, or None if it is empty or the model is unsure.

        A multi-label model gives a list of labels for each text, which may be empty.
        """
        return self.decider.answers(self.predict_proba(texts))

    def predict_top(self, texts: Sequence[str], k: int) -> list[list[tuple[str, float]]]:
        """The `k` best (label, score) pairs for each text, whatever the thresholds."""
        return self.decider.top(self.predict_proba(texts), k)

    def explain(self, text: str, label: str | None = None, limit: int = 5) -> list[Span]:
        """The spans of `text` that speak most for `label` (default: the best), strongest first."""
        if label is not None and label not in self.labels:
            raise InputError(f"This model has no label {label!r}.")
        scores = self.predict_proba([text])[0]
        if not scores.any():
            return []
        index = int(scores.argmax()) if label is None else self.labels.index(label)
        return explain(self.predict_proba, text, index, limit)

    def was_cut(self, texts: Sequence[str]) -> Bools:
        """Which texts are longer than this model reads."""
        if self.info.max_length is None:
            return np.zeros(len(texts), np.bool_)
        return text.encode(self._read(texts)).lengths > self.info.max_length

    def count_unknown(self, texts: Sequence[str]) -> tuple[int, int]:
        """How many characters of `texts` the model has no symbol for, and how many there are."""
        code_points = np.frombuffer(text.join(self._read(texts)), np.int32)
        return int(np.count_nonzero(self._unknown.take(code_points, mode="clip"))), len(code_points)


def load(
    path: StrPath,
    backend: str = "auto",
    *,
    threads: int | None = None,
    profile: str | Profile | None = None,
) -> Classifier:
    """Open a model file, or the `model.onnx` of a run folder.

    `threads` caps the threads that one call uses. By default a large call uses several cores.
    `profile` names a memory budget, or a TOML file that holds one.
    """
    file = modelfile.read(Path(path))
    return Classifier(
        file, backends.open_backend(file, backend, backends.Options(threads, profile))
    )
