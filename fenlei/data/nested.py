"""Fields inside a column of JSON objects, known by dotted names such as `meta.kind`."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from fenlei.data.table import Columns

# Past these, the keys are data and not the names of fields.
_MOST_FIELDS = 200
_MOST_DEPTH = 4


def fields_in(name: str, cells: list[Any]) -> list[str]:
    """The dotted names within a column, if its cells are objects or lists of them."""
    return list(islice(_leaves(name, cells, _MOST_DEPTH), _MOST_FIELDS)) if _objects(cells) else []


def cells_named(name: str, columns: Columns) -> list[Any]:
    """A column or a field. In a chunk of rows that all lack it, every cell is None."""
    if name in columns:
        return columns[name]
    for parent, cells in columns.items():
        if name.startswith(f"{parent}."):
            return [_field(cell, name[len(parent) + 1 :]) for cell in cells]
    return [None] * max(map(len, columns.values()), default=0)


def _objects(cells: list[Any]) -> list[dict[str, Any]]:
    if not isinstance(next(filter(None, cells), None), dict | list):
        return []
    items = list(
        chain.from_iterable(c if isinstance(c, list) else [c] for c in filter(None, cells))
    )
    return items if all(isinstance(item, dict) for item in items) else []


def _leaves(name: str, cells: list[Any], depth: int) -> Iterator[str]:
    if not (depth and (objects := _objects(cells))):
        yield name
        return
    for key in dict.fromkeys(chain.from_iterable(objects)):
        yield from _leaves(f"{name}.{key}", [one.get(key) for one in objects], depth - 1)


def _field(cell: Any, name: str) -> Any:
    if isinstance(cell, list):
        found = (_field(item, name) for item in cell if isinstance(item, dict))
        return [leaf for one in found for leaf in (one if isinstance(one, list) else [one])]
    if not isinstance(cell, dict):
        return None
    key, _, rest = name.partition(".")
    return cell[name] if name in cell else _field(cell.get(key), rest)
