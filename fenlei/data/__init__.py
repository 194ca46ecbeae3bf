"""One reader for users' files, behind every command that takes data."""

from fenlei.data.columns import TEXT_JOINER
from fenlei.data.dataset import Dataset, read_labelled, read_texts
from fenlei.data.options import ReadOptions

__all__ = [
    "TEXT_JOINER",
    "Dataset",
    "ReadOptions",
    "read_labelled",
    "read_texts",
]
