"""What was read must look like a classification set. If not, say what was seen and what to try."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from unicodedata import category

from fenlei.data.class_files import names_a_split
from fenlei.data.columns import HAN, LABEL_NAMES, TEXT_NAMES, LabelColumns, choosing, is_named
from fenlei.data.options import Request
from fenlei.data.table import Labels, Report, quoted
from fenlei.errors import option

_OFFSETS = re.compile(r"""[\[(]\d+, ?\d+[,\]]|['"]start\w*['"] ?:""")
_STRUCTURE = re.compile(r"\{.*\}|\[.*,.*\]|\(\d+,.*\)", re.DOTALL)
_TOKEN_TAG = re.compile(r"O|[BIEMS][-_]\w+")
_JOINING_MARKS = ",，;；、 /+&#"
# Classes for each label given. Past this, hardly any class has a second row.
_MOST_CLASSES = 0.8
_LEAST_ROWS = 10  # fewer may well all differ
_LARGEST_TEST = 1000  # a test file may hold one row of each class, but seldom more classes
_MANY_LINES = 10


def check_label(label: str, columns: LabelColumns, report: Report) -> None:
    """Refuse a label that is a JSON object or a span, before thousands of them are collected."""
    if not _STRUCTURE.fullmatch(label):
        return
    if _OFFSETS.search(label):
        problem = f"span labels ({quoted([label])}), which mark parts of a text, not classes. "
    else:
        problem = f"objects or lists ({quoted([label])}), not classes. {_another_column(columns)}"
    raise report.error(
        f"{quoted(columns.names)} holds {problem}"
        f"To keep each cell as one class, add {option('label_separator', '')}."
    )


@dataclass(frozen=True)
class LabelledRows:
    texts: list[str]
    labels: list[Labels]
    numbers: Sequence[int]
    counts: Counter[Labels]  # of `labels`
    columns: LabelColumns
    request: Request
    report: Report

    def check(self) -> None:
        """Each doubt is about one choice, and is dropped if the user made that choice."""
        if self.request.header is None and self.report.has_columns:
            self._check_header()
        if not self.columns.given and (problem := self._wrong_column()):
            keep = choosing("label_column", self.columns.names)
            raise self.report.error(
                f"{problem}. {_another_column(self.columns)}If these are the classes, add {keep}."
            )
        if self.request.label_separator is None and not (self.columns.levels or self.columns.flags):
            self._check_lists()

    @cached_property
    def _classes(self) -> Counter[str]:
        classes: Counter[str] = Counter()
        for labels, count in self.counts.items():
            classes.update(dict.fromkeys(labels, count))
        return classes

    def _check_header(self) -> None:
        singles = [labels for labels, count in self.counts.items() if count == 1 == len(labels)]
        for labels in (one for one in singles if is_named(one[0], LABEL_NAMES)):
            row = self.labels.index(labels)
            if is_named(self.texts[row], TEXT_NAMES):
                self._refuse_header(row, "Delete it")
        first = self.labels[0] if len(self.labels) >= _LEAST_ROWS else ()
        words = [label for label in self._classes if not label.lstrip("-").isdecimal()]
        if first in singles and words == [*first] and self.columns.unnamed:
            self._refuse_header(0, f"If it is one, add {option('header', True)}")

    def _refuse_header(self, row: int, remedy: str) -> None:
        raise self.report.error(
            f"looks like a header ({quoted([self.texts[row], *self.labels[row]])}). {remedy}; "
            f"if it is data, add {option('header', not self.columns.unnamed)}.",
            self.numbers[row],
        )

    def _wrong_column(self) -> str | None:
        classes, rows = self._classes, len(self.labels)
        column, shown = quoted(self.columns.names), quoted(classes, 4)
        if self.report.unit == "file":
            return self._wrong_folders()
        if signs := list(filter(self._is_punctuation, classes)):
            return f"{column} holds a label that is only punctuation ({quoted(signs)})"
        if rows > 2 and len(classes) > 1 and min(classes.values()) == rows:
            return f"{column} gives every row every label ({shown})"
        if "O" in classes and len(classes) > 1 and all(map(_TOKEN_TAG.fullmatch, classes)):
            return f"{column} holds tags for the parts of a text ({shown}), which are span labels"
        if rows >= _LEAST_ROWS and len(classes) > _MOST_CLASSES * classes.total():
            problem = f"{column} holds {len(classes):,} labels for {rows:,} rows"
            if self.request.training or self.columns.guessed or rows > _LARGEST_TEST:
                return f"{problem} ({shown})"
            self.report.choices.append(f"{problem}: enough to test on, too few to train on")
        return None

    def _wrong_folders(self) -> str | None:
        if splits := list(filter(names_a_split, self._classes)):
            return (
                f"the folders {quoted(splits)} look like parts of a data set, not classes. "
                "Name one of them"
            )
        lines = min((text.count("\n") + 1 for text in self.texts), default=0)
        if len(self._classes) == len(self.texts) and lines >= _MANY_LINES:
            return (
                "each class has one file, of many lines. "
                f"If each line is a text, add {option('lines', True)}"
            )
        return None

    def _is_punctuation(self, label: str) -> bool:
        is_polarity = label == "-" and "+" in self._classes
        return not is_polarity and all(category(c)[0] in "PZ" or c == "|" for c in label)

    def _check_lists(self) -> None:
        classes = self._classes
        for mark in _JOINING_MARKS:
            lists = {label: label.split(mark) for label in classes if mark in label}
            joined = [label for label, parts in lists.items() if all(p in classes for p in parts)]
            are_most = 2 * len(lists) > len(classes)
            if mark == "," and are_most:
                joined = list(lists)
            if mark == " " and are_most:
                # Chinese names have no spaces, so these are lists if their words recur.
                uses = Counter(part for parts in lists.values() for part in parts)
                joined += [one for one, (a, *_) in lists.items() if HAN.search(a) and uses[a] > 1]
            if joined:
                raise self.report.error(
                    f"some labels look like lists of labels ({quoted(dict.fromkeys(joined), 3)}). "
                    f"Split them with {option('label_separator', mark)}, or keep each cell as one "
                    f"class with {option('label_separator', '')}."
                )


def _another_column(columns: LabelColumns) -> str:
    if not columns.others:
        return ""
    choice = choosing("label_column", columns.others[:1])
    return f"The label may be in {quoted(columns.others, 4)}: try {choice}. "
