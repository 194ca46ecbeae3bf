"""A file for each class, such as pos.txt and neg.txt: which names can be taken for classes."""

import re
from collections.abc import Sequence
from pathlib import PurePath

_SPLIT_WORD = re.compile(
    r"(?<![a-z])(?:train(?:ing)?|test(?:ing)?|dev|val(?:id(?:ation)?)?|eval)(?![a-z])"
    "|[训訓][练練]集|[测測][试試]集|[验驗][证證]集",
    re.IGNORECASE,
)
_HELPER_FILE = re.compile(
    r"(?:data|all|part|corpus|unlabell?ed|labels?|class(?:es)?|vocab|dict|stop_?words?|停用词)[\W\d_]*",
    re.IGNORECASE,
)
_PAPERWORK = re.compile(r"readme|licen[cs]e|说明", re.IGNORECASE)
_MOST_FILES = 200
_LONGEST_NAME = 20  # a longer one is a document's title


def is_paperwork(path: PurePath) -> bool:
    return bool(_PAPERWORK.fullmatch(path.stem))


def names_a_split(name: str) -> bool:
    return bool(_SPLIT_WORD.search(name)) and not _without_split(name)


def class_names(paths: Sequence[PurePath]) -> list[str]:
    """Each file's class: `pos` for pos.txt, train_pos.txt, or reviews.pos beside reviews.neg."""
    names = [PurePath(path.name.removesuffix(".gz")) for path in paths]
    by_suffix = len({name.stem for name in names}) == 1 < len({name.suffix for name in names})
    words = [name.suffix[1:] if by_suffix else name.stem for name in names]
    return [_without_split(word) or word for word in words]


def look_like_classes(names: Sequence[str]) -> bool:
    """Whether the names are short, and differ by more than a serial number."""
    words = {re.sub(r"[\W\d_]", "", name) for name in names}
    return 2 <= len(words) == len(names) <= _MOST_FILES and not any(
        len(name) > _LONGEST_NAME or names_a_split(name) or _HELPER_FILE.fullmatch(name)
        for name in names
    )


def _without_split(name: str) -> str:
    return _SPLIT_WORD.sub("", name).strip(" ._-") if _SPLIT_WORD.search(name) else name
