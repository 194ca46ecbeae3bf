"""`fenlei audit`."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from fenlei.data import read_labelled
from fenlei_cli.reading import NO_READ_FLAGS, ReadFlags
from fenlei_cli.terminal import ProgressBar, print_table, remark, results

if TYPE_CHECKING:
    from fenlei_train.audit import Repeat


def audit(
    data: Path,
    /,
    *,
    top: int = 20,
    multi_label: bool = False,
    json: bool = False,
    read: ReadFlags = NO_READ_FLAGS,
) -> None:
    """Rank rows by how likely their label is wrong, and list duplicates and conflicts.

    Args:
        data: A labelled file.
        top: How many rows of each kind to show.
        multi_label: A row may have several labels.
        json: Print every row as JSON in place of tables.
    """
    from fenlei_train.audit import audit as examine

    dataset = read_labelled(data, read, multi_label=multi_label, training=True)
    remark(*dataset.notes)
    with closing(ProgressBar()) as bar:
        found = examine(dataset, multi_label=multi_label, on_progress=bar)
    if json:
        print(msgspec.json.encode(found).decode())
        return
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
