"""From a pool of unlabelled texts to a workbook of those to label next."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from fenlei._util.files import StrPath, written_whole
from fenlei._util.progress import OnProgress, ignore_progress
from fenlei.bulk.choosing import Chooser
from fenlei.bulk.labelling import Labeller
from fenlei.data import ReadOptions, read_texts, writers
from fenlei.data.columns import GUESS_PREFIX, find_name, texts_of
from fenlei.data.dataset import stream_texts
from fenlei.data.formats.workbook import CHOICES_SHEET
from fenlei.data.limits import EXCEL_CELL_LENGTH
from fenlei.data.table import Chunk, Columns, Report
from fenlei.errors import DataError
from fenlei.spec import TEXT_JOINER

if TYPE_CHECKING:
    from fenlei.classifier import Classifier

_NO_LABELS = "[]"  # how a multi-label row says that none applies. An empty cell is left out
_TEXT_WIDTH = 60  # of a column, in Latin letters
_STEPS = 1000  # of progress


class Suggestions(NamedTuple):
    """What `suggest` chose.

    Attributes:
        table: The text's columns, an empty label column, the guess, its score and the pool's row.
        pool_rows: How many rows were read.
        notes: What the reader chose and left out, for people to read.
    """

    table: Columns
    pool_rows: int
    notes: list[str]


class _Row(NamedTuple):
    number: int
    text: str
    cells: Sequence[str]  # one for each of the model's text columns


def suggest(
    model: "Classifier",
    pool: StrPath,
    count: int = 100,
    *,
    labelled: Sequence[StrPath] = (),
    read: ReadOptions = ReadOptions(),
    on_progress: OnProgress = ignore_progress,
) -> Suggestions:
    """Choose the texts that are most worth labelling, the best first, in bounded memory.

    Args:
        model: The model so far.
        pool: A file or folder of unlabelled texts. "-" is standard input.
        count: How many to choose. There are fewer if the pool has too few different texts.
        labelled: Files whose texts are left out, such as those that the model was trained on.
        read: What the pool does not make plain, such as the text's column.
        on_progress: Is given a description, the steps done and the steps in all.

    Example:
        write_suggestions(model, suggest(model, "inbox.csv").table, "next.xlsx")
    """
    info, reports = model.info, list[Report]()
    rows_of_label = info.training.get("label_rows", {})
    chooser = Chooser[_Row](
        count,
        [rows_of_label.get(label, 0) for label in model.labels],
        [one for path in labelled for one in read_texts(path, remembered=info.text_columns)],
        multi_label=info.multi_label,
        cleaning=info.cleaning,
    )
    names, pool_rows, most_rows = info.text_columns or ("text",), 0, Labeller(model).chunk_rows
    for chunk, texts in stream_texts(
        pool, read, reports, most_rows=most_rows, remembered=info.text_columns
    ):
        rows = [row for row in _rows(chunk, texts, names) if len(row.text) <= EXCEL_CELL_LENGTH]
        fitting = [row.text for row in rows]
        chooser.add(fitting, model.predict_proba(fitting), rows)
        pool_rows += len(texts)
        on_progress("Scoring", int(_STEPS * (chunk.done or 0)), _STEPS)
    on_progress("Scoring", _STEPS, _STEPS)
    if not (chosen := chooser.chosen()):
        raise DataError(f"{pool}: holds no text that is still to be labelled.")
    notes = [note for report in reports for note in report.notes()]
    return Suggestions(_table(model, chosen, names), pool_rows, notes)


def write_suggestions(model: "Classifier", table: Columns, path: StrPath) -> None:
    """Write `suggest`'s table, whole or not at all. An .xlsx file gets a drop-down list."""
    if Path(path).suffix.lower() != ".xlsx":
        writers.write_table([table], path)
        return
    with written_whole(path) as draft:
        writers.write_xlsx([table], draft, partial(_lay_out, model, table))


def _rows(chunk: Chunk, texts: list[str], names: Sequence[str]) -> list[_Row]:
    """A text that was not joined from the columns `names` goes whole into the last of them."""
    found = [find_name(name, list(chunk.columns)) for name in names]
    columns = [texts_of(chunk, [name]) if name else [""] * len(texts) for name in found]
    rows = zip(chunk.numbers, texts, zip(*columns, strict=True), strict=True)
    blank = [""] * (len(names) - 1)
    return [
        _Row(number, one, cells if TEXT_JOINER.join(filter(None, cells)) == one else [*blank, one])
        for number, one, cells in rows
    ]


def _table(model: "Classifier", rows: list[_Row], names: Sequence[str]) -> Columns:
    # One column for all levels of a tree, so that only whole paths are offered.
    given = model.info.label_columns
    label = given[0] if len(given) == 1 else "label"
    while label in names:
        label += "_"
    # With no threshold, so that even an unsure text has a guess.
    space = model.space if model.info.multi_label else model.space.at(0)
    found = space.decide(model.predict_proba([row.text for row in rows]))
    guesses = ["|".join(one) if isinstance(one, list) else one for one in space.named(found)]
    return {
        **{name: [row.cells[at] for row in rows] for at, name in enumerate(names)},
        label: [None] * len(rows),
        GUESS_PREFIX + label: guesses,
        "fenlei_score": [round(score, 2) for score in found.scores.tolist()],
        "fenlei_row": [row.number for row in rows],
    }


def _lay_out(model: "Classifier", table: Columns, book: Any, sheet: Any) -> None:
    column, label = next(pair for pair in enumerate(table) if GUESS_PREFIX + pair[1] in table)
    choices = [*model.labels, _NO_LABELS] if model.info.multi_label else model.labels
    # A list within the rule itself could hold only 255 characters, and no comma.
    source = book.add_worksheet(CHOICES_SHEET)
    source.hide()
    for row, choice in enumerate(choices):
        source.write_string(row, 0, choice)
    rule = {
        "validate": "list",
        "source": f"={CHOICES_SHEET}!$A$1:$A${len(choices)}",
        "error_type": "warning",  # a new label may be typed
        "error_message": "The model has no such label. Keep it as a new one?",
        "show_error": not model.info.multi_label,
    }
    sheet.data_validation(1, column, len(table[label]), column, rule)
    sheet.set_column(0, column - 1, _TEXT_WIDTH, book.add_format({"text_wrap": True}))
    # As text, or Excel would make a number of 007 and a date of 1-2.
    sheet.set_column(column, column + 1, _TEXT_WIDTH // 2, book.add_format({"num_format": "@"}))
