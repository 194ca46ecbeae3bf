"""`fenlei inspect`: what the reader makes of a file, before anything is trained on it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain, combinations
from json import dumps
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from fenlei._util.messages import printable
from fenlei.data.dataset import Dataset, read_as_found
from fenlei.errors import InputError
from fenlei.spec import LEVEL_SEPARATOR
from fenlei_cli.reading import NO_READ_FLAGS, ReadFlags
from fenlei_cli.terminal import print_table, results

_EXAMPLES = 5
_CLASSES_SHOWN = 200


def inspect(
    *data: Annotated[Path, Parameter(allow_leading_hyphen=True)],
    multi_label: bool = False,
    json: bool = False,
    read: ReadFlags = NO_READ_FLAGS,
) -> None:
    """Show how files are read, and their classes, lengths, duplicates and overlap.

    Parameters
    ----------
    data
        Data files or folders, or - for standard input.
    multi_label
        Several label columns each hold a label, and are not the levels of a tree.
    json
        Print one JSON object.
    """
    if not data:
        raise InputError("inspect needs a data file, or - for standard input.")
    summary = summarise(read_as_found(data, read, hierarchy=False if multi_label else None))
    if json:
        print(dumps(summary, ensure_ascii=False))
    else:
        _print(summary)


def summarise(files: Sequence[Dataset]) -> dict[str, Any]:
    """Counts are over all the files. Duplicates are within each, and overlap is between them."""
    data = Dataset.joined(files)
    conflicts = _conflicts(data)
    distinct = [set(file.texts) for file in files]
    return {
        "rows": len(data.texts),
        "labels": dict(Counter(chain.from_iterable(data.labels)).most_common()),
        "multi_label": any(len(labels) > 1 for labels in set(data.labels)),
        "hierarchy": data.hierarchy,
        "lengths": _lengths(data.texts),
        "duplicates": len(data.texts) - sum(map(len, distinct)),
        "conflicts": len(conflicts),
        "conflict_examples": [
            {"text": text, "labels": labels} for text, labels in list(conflicts.items())[:_EXAMPLES]
        ],
        "files": [{"name": file.source, "rows": len(file.texts)} for file in files],
        "overlap": [
            {
                "file": files[later].source,
                "also_in": files[earlier].source,
                "rows": sum(text in distinct[earlier] for text in files[later].texts),
            }
            for earlier, later in combinations(range(len(files)), 2)
        ],
        "notes": data.notes,
    }


def _lengths(texts: Sequence[str]) -> dict[str, float]:
    lengths = sorted(map(len, texts)) or [0]
    return {
        "min": lengths[0],
        "median": lengths[len(lengths) // 2],
        "mean": round(sum(lengths) / len(lengths), 1),
        "p95": lengths[len(lengths) * 95 // 100],
        "max": lengths[-1],
    }


def _conflicts(data: Dataset) -> dict[str, list[str]]:
    """The texts that come more than once with different labels."""
    repeated = {text for text, count in Counter(data.texts).items() if count > 1}
    answers = defaultdict(set)
    for text, labels in zip(data.texts, data.labels, strict=True):
        if text in repeated and labels:
            answers[text].add("|".join(sorted(labels)))
    return {text: sorted(given) for text, given in answers.items() if len(given) > 1}


def _print(summary: dict[str, Any]) -> None:
    rows, labels = summary["rows"], summary["labels"]
    lengths = ", ".join(f"{name} {value:,}" for name, value in summary["lengths"].items())
    lines = [*summary["notes"], "", f"Rows: {rows:,}", f"Classes: {len(labels):,}"]
    if summary["hierarchy"]:
        parents = {label.partition(LEVEL_SEPARATOR)[0] for label in labels}
        lines[-1] += f", as paths of a tree under {len(parents):,} parents"
    if summary["multi_label"]:
        lines.append("Some rows have several labels: train with --multi-label.")
    lines += [
        f"Characters in a text: {lengths}",
        f"Rows that repeat an earlier text: {summary['duplicates']:,}",
        f"Texts with conflicting labels: {summary['conflicts']:,}",
        *(f"  {c['text'][:40]} ({' / '.join(c['labels'])})" for c in summary["conflict_examples"]),
        *(f"Rows of {o['file']} also in {o['also_in']}: {o['rows']:,}" for o in summary["overlap"]),
    ]
    results.print("\n".join(map(printable, lines)))
    if labels:
        results.print()
        shown = list(labels.items())[:_CLASSES_SHOWN]
        print_table(
            ["label", "rows", "share"], [(k, f"{n:,}", f"{n / rows:.1%}") for k, n in shown]
        )
    if len(labels) > _CLASSES_SHOWN:
        results.print(
            f"and {len(labels) - _CLASSES_SHOWN:,} smaller classes; --json lists them all."
        )
