"""What a user can tell the reader, where a file does not speak for itself."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

from fenlei._util.files import StrPath


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a data file. Whatever is left out is worked out from the file.

    Columns and sheets are given by name or by number from 1, either one or a sequence of them.

    Args:
        text_column: The text's column. Several are joined, as a title and a body.
        label_column: The label's column. Several are the levels of a tree, from the top.
        sheet: The sheets of a workbook to read.
        encoding: A text file's encoding, such as "utf-8", "gb18030" or "big5".
        separator: What stands between columns, such as "," or "\\t" or "_!_".
        header: Whether the first row names the columns.
        quotes: Whether quote marks enclose cells, as in CSV, or are part of the text.
        lines: Each line is one text, whatever it holds.
        label_separator: What stands between several labels in one cell. "" keeps cells whole.
        class_names: A file of names for numeric labels. By default, class.txt beside the data.
        file_per_class: Whether each file holds the texts of one class, and is named after it.
        skip_damaged: Leave out, and count, a folder's texts that are not in its encoding.

    Example:
        >>> ReadOptions(text_column=["标题", "正文"], label_column="类别").label_column
        ('类别',)
    """

    text_column: Sequence[str] = ()
    label_column: Sequence[str] = ()
    sheet: Sequence[str] = ()
    encoding: str | None = None
    separator: str | None = None
    header: bool | None = None
    quotes: bool | None = None
    lines: bool = False
    label_separator: str | None = None
    class_names: StrPath | None = None
    file_per_class: bool | None = None
    skip_damaged: bool = False

    def __post_init__(self) -> None:
        for field in fields(self):
            if field.default == ():
                given = getattr(self, field.name)
                names = [given] if isinstance(given, str | int) else given or ()
                object.__setattr__(self, field.name, tuple(map(str, names)))


@dataclass(frozen=True, kw_only=True)
class Request(ReadOptions):
    """The user's options, and what the caller wants from the files."""

    labelled: bool = True  # expect columns, so divide lines on weaker evidence
    streamed: bool = False  # rows are not kept, so a file may be of any size
    training: bool = False
    multi_label: bool | None = None  # None takes rows with any number of labels
    hierarchy: bool | None = None
    remembered: Sequence[str] = ()
    remembered_labels: Sequence[str] = ()
    keep_cells: bool = False
