"""The labelled rows that a model is judged on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from fenlei._util.files import StrPath
from fenlei.data import Dataset, ReadOptions, read_labelled
from fenlei.evaluation.metrics import Outcome
from fenlei.labels import canonical_path
from fenlei.modelfile.summary import training_of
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


def with_off_topic(data: Dataset, texts: list[str]) -> Dataset:
    """With more rows, which belong to no label. They are in no file of `data`, so are row 0."""
    return replace(
        data,
        texts=data.texts + texts,
        labels=data.labels + [()] * len(texts),
        rows=[*data.rows, *[0] * len(texts)],
    )


def is_training_data(info: ModelInfo, data: Dataset, outcome: Outcome) -> bool:
    """Whether the model was trained on just these rows. `outcome` is of them."""
    # A fingerprint sorts every row. The count of labels is there already, and rules out most files.
    training = training_of(info)
    if outcome.label_counts.sum() != sum(training.label_rows.values()):
        return False
    same_counts = Counter(chain.from_iterable(data.labels)) == training.label_rows
    return same_counts and data.fingerprint() == training.data_fingerprint
