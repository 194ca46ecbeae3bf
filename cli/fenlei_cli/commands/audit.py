"""`fenlei audit`."""

from collections.abc import Iterator
from contextlib import closing, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
from cyclopts import Parameter

from fenlei._util.files import claimed_output
from fenlei.data import Dataset, read_labelled, writers
from fenlei.errors import option
from fenlei.evaluation.rows import with_paths
from fenlei_cli.quoting import shell_word
from fenlei_cli.reading import NO_READ_FLAGS, ReadFlags
from fenlei_cli.terminal import ProgressBar, print_table, remark, results

if TYPE_CHECKING:
    from fenlei_train.audit import Audit, Repeat


def audit(
    data: Path,
    /,
    *,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    force: bool = False,
    top: int = 20,
    multi_label: bool = False,
    hierarchy: bool = False,
    json: bool = False,
    read: ReadFlags = NO_READ_FLAGS,
) -> None:
    """Rank rows by how likely their label is wrong, and list duplicates and conflicts.

    Args:
        data: A labelled file.
        output: Write every row to this .xlsx or .csv file, to correct and then train on.
        force: Replace the output if it exists.
        top: How many rows of each kind to show.
        multi_label: A row may have several labels.
        hierarchy: Labels are paths of a tree, as parent##child or from a repeated --label-column.
        json: Print every row as JSON in place of tables.
    """
    from fenlei_train.audit import audit as examine
    from fenlei_train.audit import correction_table

    if output:
        writers.check_format(output)
    with claimed_output(output, force=force, inputs=[data]) if output else nullcontext():
        rows = read_labelled(
            data,
            read,
            multi_label=multi_label,
            hierarchy=hierarchy or None,
            training=True,
            keep_cells=bool(output),
        )
        remark(*rows.notes)
        rows = with_paths(rows) if hierarchy or rows.hierarchy else rows
        with closing(ProgressBar()) as bar:
            found = examine(rows, multi_label=multi_label, on_progress=bar)
        if output:
            writers.write_table([correction_table(rows, found)], output)
    if json:
        print(msgspec.json.encode(found).decode())
    else:
        _print(found, top)
    if output:
        flags = " ".join(_training_flags(rows, read, multi_label))
        command = f"fenlei train {shell_word(str(output))} -o run {flags}".strip()
        remark(f"Wrote {output}. Correct its labels, and then: {command}")


def _training_flags(rows: Dataset, read: ReadFlags, multi_label: bool) -> Iterator[str]:
    for name, columns in (("text_column", rows.text_columns), ("label_column", rows.label_columns)):
        if columns and rows.cells and (len(columns) > 1 or getattr(read, name)):
            yield option(name, columns)
    if read.label_separator == "" or (read.label_separator and len(rows.label_columns) > 1):
        yield option("label_separator", read.label_separator)
    for name, wanted in (("multi_label", multi_label), ("hierarchy", rows.hierarchy)):
        if wanted:
            yield option(name, True)


def _print(found: "Audit", top: int) -> None:
    print_table(
        ["row", "doubt", "label", "suggested", "text"],
        (
            [
                row.row,
                f"{row.doubt:.2f}",
                "|".join(row.labels),
                "|".join(row.suggested),
                row.text[:80],
            ]
            for row in found.suspects[:top]
        ),
        "Most doubtful rows",
    )
    for title, repeats in (("Conflicts", found.conflicts), ("Duplicates", found.duplicates)):
        if repeats:
            print_table(["rows", "labels", "text"], map(_cells, repeats[:top]), f"\n{title}")
    doubtful = sum(row.doubt > 0.5 for row in found.suspects)
    results.print(
        f"\nA model that never saw them disagrees with {doubtful} of {len(found.suspects)} rows. "
        f"Repeated texts: {len(found.conflicts)} with differing labels, "
        f"{len(found.duplicates)} with the same."
    )


def _cells(repeat: "Repeat") -> list[str]:
    rows = ", ".join(map(str, repeat.rows[:8])) + (", …" if len(repeat.rows) > 8 else "")
    return [rows, ", ".join(dict.fromkeys(map("|".join, repeat.labels))), repeat.text[:80]]
