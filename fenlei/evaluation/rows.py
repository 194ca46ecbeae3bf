"""The labelled rows that a model is judged on."""

from collections.abc import Sequence
from dataclasses import replace

from fenlei._util.files import StrPath
from fenlei.data import Dataset, ReadOptions, read_labelled
from fenlei.evaluation.metrics import Evaluation
from fenlei.labels import canonical_path
from fenlei.spec import ModelInfo


def read_for(info: ModelInfo, paths: StrPath | Sequence[StrPath], read: ReadOptions) -> Dataset:
    """Labelled rows to judge a model on, read from the columns that it was trained on."""
    data = read_labelled(
        paths,
        read,
        multi_label=info.multi_label,
        hierarchy=info.hierarchy or None,
        remembered=info.text_columns,
        remembered_labels=info.label_columns,
    )
    return with_paths(data) if info.hierarchy else data


def with_paths(data: Dataset) -> Dataset:
    """With its labels spelt as a tree's model spells them."""
    spelt = {row: tuple(map(canonical_path, row)) for row in set(data.labels)}
    return replace(data, labels=list(map(spelt.__getitem__, data.labels)), hierarchy=True)


def is_training_data(info: ModelInfo, data: Dataset, evaluation: Evaluation) -> bool:
    """Whether the model was trained on just these rows. `evaluation` is of them."""
    # A fingerprint sorts every row. The counts are there already, and rule out other files.
    counts = {name: score.rows for name, score in evaluation.labels.items() if score.rows}
    if counts != info.training.get("label_rows"):
        return False
    return data.fingerprint() == info.training.get("data_fingerprint")
