"""The architectures that `--arch` can name. Each is imported only when it is used."""

from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from fenlei.errors import InputError

if TYPE_CHECKING:
    from fenlei_train.architectures.base import Architecture


_PAPERS = ("alphabet", "symbols", "segment", "augment", "vectors", "dimensions")


class Entry(NamedTuple):
    module: str  # in this package; its PRESETS maps this name to an Architecture
    summary: str
    # The settings that it takes, of those which not every architecture does.
    options: tuple[str, ...] = _PAPERS


ARCHITECTURES = {
    "fold": Entry(
        "fold",
        "lexicon, convolution and n-grams; the fastest and most accurate",
        ("preset", "max_size"),
    ),
    "char-cnn": Entry("papers.char_cnn", "Huang 2016: three convolutions and a dense layer"),
    "char-cnn-1": Entry("papers.char_cnn", "the same with one convolution of 350 maps"),
    "char-cnn-2": Entry("papers.char_cnn", "the same with two convolutions"),
    "char-cnn-fc2": Entry("papers.char_cnn", "the same with two dense layers"),
    "convnet": Entry("papers.convnet", "Zhang 2015: six convolutions of 256 maps"),
    "convnet-large": Entry("papers.convnet", "the same with 1,024 maps: 27 million parameters"),
    "convrec": Entry("papers.convnet", "Xiao and Cho 2016: three convolutions and an LSTM"),
    "falcon": Entry(
        "papers.falcon",
        "Li 2018: a residual and a dense branch, joined and shuffled",
        (*_PAPERS, "no_shuffle"),
    ),
    "resnet": Entry("papers.falcon", "Falcon's residual branch alone"),
    "densenet": Entry("papers.falcon", "Falcon's dense branch alone (DenseNet-BC)"),
    "text-cnn": Entry("papers.text_cnn", "Kim 2014: convolutions of three widths, side by side"),
    "rcnn": Entry("papers.rcnn", "Lai 2015: an LSTM each way, and a max over time"),
}


def entry(name: str) -> Entry:
    if name not in ARCHITECTURES:
        raise InputError(f"No architecture is called {name!r}. Choose {', '.join(ARCHITECTURES)}.")
    return ARCHITECTURES[name]


def find(name: str) -> "Architecture":
    architecture: Architecture = import_module(f"{__name__}.{entry(name).module}").PRESETS[name]
    return architecture
