"""The flags of every command that reads data files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from fenlei.data import ReadOptions

_Names = Annotated[tuple[str, ...], Parameter(show_default=False)]


@Parameter(name="*", group="Reading data")
@dataclass(frozen=True, kw_only=True)
class ReadFlags(ReadOptions):
    text_column: _Names = ()
    """Name or number (from 1) of the text column. Repeat it to join a title and a body."""

    label_column: _Names = ()
    """Name or number (from 1) of the label column. Repeat it for the levels of a tree."""

    sheet: _Names = ()
    """Name or number (from 1) of a workbook's sheet. May repeat."""

    encoding: str | None = None
    """A text file's encoding, such as utf-8, gb18030 or big5."""

    separator: str | None = None
    """What stands between columns, such as , or tab or _!_."""

    header: Annotated[bool | None, Parameter(negative="--no-header")] = None
    """Whether the first row names the columns."""

    quotes: Annotated[bool | None, Parameter(negative="--no-quotes")] = None
    """Whether quote marks enclose cells, as in CSV, or are part of the text."""

    lines: Annotated[bool, Parameter(show_default=False)] = False
    """Each line is one text, whatever it holds."""

    label_separator: str | None = None
    """What stands between several labels in one cell. An empty string keeps cells whole."""

    class_names: Path | None = None
    """A file of names for numeric labels. By default, the class.txt beside the data."""

    file_per_class: Annotated[bool | None, Parameter(negative="--no-file-per-class")] = None
    """Whether each file holds the texts of one class, and is named after it."""

    skip_damaged: Annotated[bool, Parameter(show_default=False)] = False
    """Leave out, and count, a folder's texts that are not in its encoding."""


NO_READ_FLAGS = ReadFlags()
