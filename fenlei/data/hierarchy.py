"""Labels that are paths in a tree: from a column for each level, or as PaddleNLP lists them."""

from collections.abc import Sequence
from itertools import accumulate

from fenlei.data.table import Labels, quoted
from fenlei.spec import LEVEL_SEPARATOR


def join_levels(*levels: str) -> str:
    return LEVEL_SEPARATOR.join(levels)


def paths_of(levels: Sequence[Labels | None], columns: Sequence[str]) -> Labels | None:
    """One row's paths, from its labels at each level. A ValueError says why there are none."""
    filled = list(filter(None, levels))
    if not all(levels[: len(filled)]):
        empty = next(name for name, labels in zip(columns, levels, strict=True) if not labels)
        raise ValueError(f'"{empty}" is empty, but a level below it holds {quoted(filled[-1])}')
    paths = filled[0] if filled else ()
    for children in filled[1:]:
        if len(paths) not in (1, len(children)):
            raise ValueError(f"{quoted(children)} could belong under any of {quoted(paths)}")
        paths = tuple(map(join_levels, paths * (len(children) // len(paths)), children))
    return tuple(dict.fromkeys(paths)) or None


def deepest_paths(labels: Labels) -> Labels:
    """`labels` less those that are ancestors of others, as `a` is in `a,a##b`."""
    parents = (label.split(LEVEL_SEPARATOR)[:-1] for label in labels)
    ancestors = {node for levels in parents for node in accumulate(levels, join_levels)}
    return tuple(label for label in labels if label not in ancestors)
