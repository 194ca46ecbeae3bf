"""One reader for users' files, behind every command that takes data."""

from fenlei.data.dataset import Dataset, read_labelled, read_texts
from fenlei.data.options import ReadOptions

__all__ = [
    "Dataset",
    "ReadOptions",
    "read_labelled",
    "read_texts",
]
