"""Training as a scikit-learn estimator."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from fenlei._util.arrays import Floats
from fenlei._util.files import StrPath
from fenlei.data import Dataset
from fenlei.errors import InputError
from fenlei.labels import LabelSpace, canonical_path
from fenlei.spec import AlphabetName
from fenlei.text import as_list, join
from fenlei_train.fit import fit
from fenlei_train.rows.sources import Labels, Texts, read_descriptions, read_more
from fenlei_train.runs.stored import scores_as_stored
from fenlei_train.settings import ClassWeight, Device, Preset, Settings, Symbols, Vectors


class TextClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier of Chinese texts, for notebooks, `Pipeline` and `GridSearchCV`.

    It writes no file until `save`, and it predicts what the saved file predicts.

    Args:
        arch, preset, seed, epochs, multi_label, hierarchy, labels, off_topic, class_weight, typos,
        no_cleaning, min_precision, max_size, teacher, unlabelled, device, profile, alphabet,
        symbols, segment, augment, vectors, dimensions, no_shuffle: As for `fenlei_train.train`.
        threshold: The score that a label needs, in place of the one that training chooses.

    Attributes:
        classes_: The labels as they were given, sorted. They name the columns of `predict_proba`.
        dev_: The figures on dev rows or by cross-validation, if any row could be spared.

    Example:
        >>> texts, labels = ["好吃", "很香", "难吃", "太差"], [1, 1, 0, 0]
        >>> model = TextClassifier(preset="fast").fit(texts, labels)
        >>> model.predict(["真好吃"]).tolist()
        [1]
    """

    def __init__(
        self,
        *,
        arch: str = "fold",
        preset: Preset = "accurate",
        seed: int = 0,
        epochs: int | None = None,
        multi_label: bool = False,
        hierarchy: bool = False,
        labels: Labels | None = None,
        off_topic: Texts | None = None,
        threshold: float | None = None,
        class_weight: ClassWeight | None = None,
        typos: bool = False,
        no_cleaning: bool = False,
        min_precision: float | None = None,
        max_size: int | str | None = None,
        teacher: StrPath | None = None,
        unlabelled: Texts | None = None,
        device: Device = "auto",
        profile: StrPath | None = None,
        alphabet: AlphabetName = "hanzi",
        symbols: Symbols = 42,
        segment: bool = False,
        augment: bool = False,
        vectors: Vectors = "learned",
        dimensions: int | None = None,
        no_shuffle: bool = False,
    ) -> None:
        # scikit-learn wants each argument kept untouched, under its own name.
        for name, value in dict(locals()).items():
            if name != "self":
                setattr(self, name, value)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        tags.classifier_tags.multi_label = self.get_params()["multi_label"]
        return tags

    def fit(self, X: Iterable[str], y: Iterable[Any]) -> "TextClassifier":
        """Learn from texts and their labels: lists, NumPy arrays, or pandas or Polars columns.

        With `multi_label`, each row of `y` is a list of labels; or `y` is a matrix of 0 and 1,
        and then so are the answers. With `hierarchy`, a label is a path such as "parent##child".
        """
        given = self.get_params()
        settings, texts = Settings.of(given), _texts(X)
        self._as_matrix = settings.multi_label and len(getattr(y, "shape", ())) == 2
        rows, classes = self._label_rows(y, settings)
        if described := read_descriptions(given["labels"]):
            # A file gives names as strings, whatever type the labels have.
            known = set(map(str, classes.tolist()))
            added = [one for one in described if str(one) not in known]
            if added and len({type(one) for one in (*classes.tolist(), *added)}) > 1:
                raise InputError(f"The label {added[0]!r} is of another type than those of y.")
            classes = np.unique([*classes.tolist(), *added])
        if len(rows) != len(texts):
            raise InputError(f"There are {len(texts)} texts, but {len(rows)} labels.")
        name_of = {one: str(one) for one in classes.tolist()}
        if settings.hierarchy:
            name_of = {one: canonical_path(name) for one, name in name_of.items()}
        if len(set(name_of.values()) - {""}) < len(classes):
            raise InputError("A label is empty, or two labels are written alike.")
        kept = [row for row, one in enumerate(texts) if one.strip()]
        names = [tuple(name_of[one] for one in rows[row]) for row in kept]
        data = Dataset([texts[row] for row in kept], names, kept, "The training data", [])
        more, others = read_more(given["unlabelled"]), read_more(given["off_topic"])
        descriptions = {str(one): texts for one, texts in described.items()}
        self._run = fit(
            data, settings, descriptions=descriptions, unlabelled=more, off_topic=others
        )
        self._label_of = {name: one for one, name in name_of.items()}
        self._scorer: Callable[[list[str]], Floats] | None = None
        self.classes_, self.dev_ = classes, self._run.dev
        return self

    def _label_rows(self, y: Any, settings: Settings) -> tuple[list[Any], NDArray[Any]]:
        """Each row's labels, and all the labels."""
        if self._as_matrix:
            matrix = y.toarray() if hasattr(y, "toarray") else np.asarray(y)
            return [np.flatnonzero(row).tolist() for row in matrix], np.arange(matrix.shape[1])
        if settings.multi_label:
            rows = [[row] if np.isscalar(row) else list(row) for row in y]
            return rows, np.unique([label for row in rows for label in row])
        labels = column_or_1d(y, warn=True)
        if any(label is None or label != label for label in labels.tolist()):
            raise InputError("A label is missing. Leave out the rows that have none.")
        if labels.dtype != object:
            check_classification_targets(labels)
        return [[label] for label in labels.tolist()], np.unique(labels)

    def _scores(self, X: Iterable[str]) -> Floats:
        check_is_fitted(self)
        self._scorer = self._scorer or scores_as_stored(self._run.network, self._run.info)
        return self._scorer(_texts(X))

    def predict_proba(self, X: Iterable[str]) -> Floats:
        """Scores as (texts, `classes_`). A blank text scores 0 for every label."""
        scores, place = self._scores(X), {one: at for at, one in enumerate(self.classes_.tolist())}
        ordered = np.zeros((len(scores), len(place)), np.float32)
        ordered[:, [place[self._label_of[name]] for name in self._run.info.labels]] = scores
        return ordered

    def predict(self, X: Iterable[str]) -> Any:
        """An array of labels, with None for a text that is blank, off topic or under the threshold.

        With `multi_label`, a list of labels for each text, or a matrix if `fit` was given one.
        """
        scores = self._scores(X)
        space = LabelSpace(self._run.info, self.get_params()["threshold"])
        found, label_of = space.answers(scores), self._label_of
        if self._as_matrix:
            return np.array([[str(at) in row for at in self.classes_] for row in found], int)  # type: ignore[operator]
        # An answer in a tree may stop at a parent, which no row need have as its label.
        if space.multi_label:
            return [[label_of.get(name, name) for name in row] for row in found]  # type: ignore[union-attr]
        labels = [label_of.get(name, name) for name in found]  # type: ignore[arg-type]
        return np.array(labels, self.classes_.dtype if label_of.keys() >= set(found) else object)

    def score(self, X: Iterable[str], y: Any, sample_weight: Any = None) -> float:
        """The share of texts that are given exactly their labels. No answer is a wrong one."""
        found = self.predict(X)
        rows, _ = self._label_rows(y, Settings.of(self.get_params()))
        if self._as_matrix:
            found = [np.flatnonzero(row).tolist() for row in found]
        elif not self._run.info.multi_label:
            found = [[label] for label in found.tolist()]
        right = [set(one) == set(other) for one, other in zip(found, rows, strict=True)]
        return float(np.average(right, weights=sample_weight))

    def save(self, path: StrPath, *, force: bool = False) -> None:
        """Write the model file, for `fenlei.load` and `fenlei serve`. Its labels are strings.

        Args:
            path: The file to write, such as "model.onnx".
            force: Replace it if it exists.
        """
        from fenlei_export import export  # the one import against the packages' order

        check_is_fitted(self)
        export(self._run, path, threshold=self.get_params()["threshold"], force=force)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        return state | {"_scorer": None} if "_scorer" in state else state  # it holds machine code


def _texts(X: Any) -> list[str]:
    """A table of one column is taken too, since that is what a `ColumnTransformer` passes on."""
    if getattr(X, "shape", (0,))[1:] == (1,):
        X = np.asarray(X).ravel()
    texts = as_list(X)
    join(texts)  # refuses what is not a string
    return texts
