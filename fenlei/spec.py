"""The model file's format. A change here that old files cannot follow needs a new version."""

import math
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, structs

from fenlei.errors import InputError, option

FORMAT_VERSION = 2

INPUT_NAME = "code_points"  # int32 (batch, length), padded with zeros
OUTPUT_NAME = "scores"  # float32 (batch, labels)

VERSION_KEY = "fenlei.format"
INFO_KEY = "fenlei.info"
CHECKSUM_KEY = "fenlei.sha256"

MAX_LABELS = 10_000
TEXT_JOINER = " "  # stands between the filled cells of several text columns
LEVEL_SEPARATOR = "##"  # stands between the levels of a path in a tree of labels

# Inclusive ranges of characters that are dropped before a model sees a text: NUL, the soft
# hyphen, zero-width and direction marks, variation selectors and the byte-order mark.
INVISIBLE_RANGES = (
    (0x0000, 0x0000),
    (0x00AD, 0x00AD),
    (0x200B, 0x200F),
    (0x202A, 0x202E),
    (0x2060, 0x2069),
    (0xFE00, 0xFE0F),
    (0xFEFF, 0xFEFF),
)

# White space and control characters. They are trimmed from both ends of a text, and inside it
# each is the symbol SPACE.
BLANK_RANGES = (
    (0x0001, 0x0020),
    (0x007F, 0x00A0),
    (0x1680, 0x1680),
    (0x2000, 0x200A),
    (0x2028, 0x2029),
    (0x202F, 0x202F),
    (0x205F, 0x205F),
    (0x3000, 0x3000),
)

# A model maps each code point to a symbol through a table of pages. Code points from
# CODE_POINT_LIMIT - 1 up are all alike to it.
CODE_POINT_LIMIT = 0x40000
PAGE_SIZE = 128
PAD, SPACE, UNKNOWN = 0, 1, 2

# Columns of the fold model's trie, a double array: the child of node n by symbol s is
# slots[trie[n, BASE] + s], if that node's PARENT is n. Node s stands for the single symbol s.
# WORD is the longest dictionary word that the node starts with, or 0.
BASE, PARENT, WORD = range(3)
TRIE_DEPTH = 4

# An 8-bit table's value is (codes[row, column] - ZERO_CODE) * steps[row] * units[column].
ZERO_CODE = 128


def checked_threshold(threshold: float | None) -> float | None:
    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f"{option('threshold')} must lie between 0 and 1, not {threshold}.")
    return threshold


def label_block(labels: int) -> int:
    """A sparse row names a label by two bytes: its quotient and remainder by this."""
    return math.isqrt(labels - 1) + 1


def character_class(ranges: Iterable[tuple[int, int]]) -> str:
    return "[" + "".join(f"\\u{first:04x}-\\u{last:04x}" for first, last in ranges) + "]"


class Rule(Struct, frozen=True, array_like=True):
    """Each match of a regular expression is replaced by one character, or by nothing."""

    pattern: Annotated[str, Meta(max_length=400)]
    replacement: Annotated[str, Meta(max_length=1)]


Rules = Annotated[tuple[Rule, ...], Meta(max_length=100)]
NO_CLEANING = (Rule(character_class(INVISIBLE_RANGES), ""),)

_Share = Annotated[float, Meta(ge=0, le=100)]


class Counting(Struct, frozen=True):
    """How a fold model adds up the rows of a text's n-grams."""

    # (n, weight): a node's nth occurrence in a text has this weight, as do those up to the next n.
    repeats: tuple[tuple[Annotated[int, Meta(ge=1, le=64)], _Share], ...]
    # (a, b, c): the sum is divided by the root of a + b * length + c * length ** 2.
    length_terms: tuple[_Share, Annotated[float, Meta(ge=0.01, le=100)], _Share]
    # Each position counts its character, and apart from it the longest n-gram that starts there.
    # If false, the n-gram's row includes the character's, and only that row counts.
    characters_apart: bool

    def __post_init__(self) -> None:
        starts = [start for start, _ in self.repeats]
        if starts != sorted({1, *starts}):
            raise ValueError("repeats must rise from 1")

    def weights(self) -> list[float]:
        """Of the first occurrence, the second and so on. The last holds for all later ones."""
        given, weight = dict(self.repeats), 0.0
        return [weight := given.get(n, weight) for n in range(1, max(given) + 1)]

    def length_factor(self, length: Any) -> Any:
        constant, linear, square = self.length_terms
        return (constant + length * (linear + square * length)) ** -0.5


class Traits(Struct, frozen=True):
    """What an architecture declares, so that nothing need know it by name. Its pooling is the
    model's `max_length` and `counting`."""

    # What int8 rounds: look-up tables, or the products that run at every position.
    quantiser: Literal["tables", "products"] = "products"
    # A light model runs in the native kernel, and gains nothing from batches or a GPU.
    cost: Literal["light", "heavy"] = "heavy"


class Probe(Struct, frozen=True):
    """A made-up text with the scores that PyTorch gave it, for a backend to reproduce."""

    text: str
    scores: list[float]


AlphabetName = Literal["hanzi", "words", "pinyin-a", "pinyin-b"]
FIRST_WORD = 0x34000  # Unicode has no characters from here to CODE_POINT_LIMIT


class Transcription(Struct, frozen=True):
    """How a text is rewritten before a pinyin or word model's graph is given its code points."""

    alphabet: AlphabetName
    segment: bool  # spaces stand between jieba's words
    folding: tuple[str, str]  # first of all, each character of one becomes its twin in the other
    # Word i becomes the code point FIRST_WORD + i.
    words: Annotated[list[str], Meta(max_length=CODE_POINT_LIMIT - FIRST_WORD)] = []
    cleaning: Rules = NO_CLEANING  # comes before the rewriting, whose own spaces must stay

    def __post_init__(self) -> None:
        if len(self.folding[0]) != len(self.folding[1]):
            raise ValueError("the two sides of the folding differ in length")


class ModelInfo(Struct, frozen=True, kw_only=True):
    """What a model file says about itself, stored as JSON under INFO_KEY."""

    architecture: str
    labels: Annotated[list[str], Meta(min_length=2, max_length=MAX_LABELS)]
    # A label is given only if its score reaches its threshold.
    thresholds: list[Annotated[float, Meta(ge=0)]]
    # If set, a text's highest label is also given once it reaches this.
    best_threshold: Annotated[float, Meta(ge=0)] | None = None
    multi_label: bool = False
    hierarchy: bool = False  # labels are paths, whose levels are joined by LEVEL_SEPARATOR
    # The softmax has one more class, "none of these". Its score is what the others leave of 1.
    off_topic: bool = False
    # The columns of the training file that the text was joined from, and those of the label.
    text_columns: tuple[str, ...] = ()
    label_columns: tuple[str, ...] = ()
    cleaning: Rules = NO_CLEANING
    counting: Counting | None = None
    traits: Traits = Traits()
    # Symbols past this many are not read. None: texts are read whole.
    max_length: Annotated[int, Meta(ge=1)] | None = None
    transcription: Transcription | None = None
    precision: str = "fp32"
    # Working memory for each character of a batch. Profiles size batches by it.
    position_bytes: Annotated[int, Meta(ge=1)] = 16_384
    probes: list[Probe] = []
    training: dict[str, Any] = {}

    def __post_init__(self) -> None:
        if len(set(self.labels)) != len(self.labels):
            raise ValueError("a label is listed twice")
        rows = [self.thresholds, *(probe.scores for probe in self.probes)]
        if any(len(row) != len(self.labels) for row in rows):
            raise ValueError("thresholds and probes must have one number for each label")

    @property
    def logits(self) -> int:
        return len(self.labels) + self.off_topic


def upgraded(info: ModelInfo, version: int) -> ModelInfo:
    """With the values that an older format left unsaid, where they are not the defaults."""
    if version == 1 and info.architecture == "fold":
        counting = Counting(((1, 1.0),), (0.0, 1.0, 1 / 400), characters_apart=False)
        return structs.replace(info, counting=counting, traits=Traits("tables", "light"))
    return info
