"""The public data sets, in the folder that FENLEI_DATA names."""

import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from fenlei.data import Dataset, read_labelled
from fenlei.errors import InputError


class DataSet(NamedTuple):
    folder: str
    train: str = "train"
    multi_label: bool = False

    def path(self, part: str) -> Path:
        """The file of `train`, `dev`, `test` or another part."""
        if "FENLEI_DATA" not in os.environ:
            raise InputError("Set FENLEI_DATA to the folder that holds the public data sets.")
        name = self.train if part == "train" else part
        return Path(os.environ["FENLEI_DATA"], self.folder, f"{name}.tsv")

    def read(self, part: str) -> Dataset:
        return read_labelled(self.path(part), multi_label=self.multi_label)


def subset(data: Dataset, rows: Collection[int]) -> Dataset:
    return replace(data, texts=[data.texts[i] for i in rows], labels=[data.labels[i] for i in rows])


DATA_SETS = {
    "thucnews-2k": DataSet("thucnews", "train-2k"),
    "thucnews-10k": DataSet("thucnews", "train-10k"),
    "thucnews": DataSet("thucnews"),
    "waimai": DataSet("waimai"),
    "intents": DataSet("intents"),
    "sogou": DataSet("sogou"),
    "iflytek": DataSet("iflytek"),
    "events": DataSet("events", multi_label=True),
}
