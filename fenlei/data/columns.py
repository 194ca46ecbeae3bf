"""Which column is the text and which the label: by the user's word, by name, or by content."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from fenlei.data.nested import cells_named, fields_in
from fenlei.data.options import Request
from fenlei.data.table import Chunk, Columns, Report, as_texts, quoted
from fenlei.errors import option
from fenlei.spec import TEXT_JOINER

SAMPLE_ROWS = 1000
GUESS_PREFIX = "fenlei_guess_"  # before a label column's name: a model's guess, never to be learnt
_LEAST_FILLED = 0.05  # a column that fewer rows use holds remarks or stray cells

Sample = dict[str, list[str]]


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile("|".join(pattern.split()), re.IGNORECASE)


TEXT_NAMES = _words(
    r"texts? text_[ab] contents? sentences? reviews? comments? messages? body title headline"
    " query question utterance document article"
    " 文本 [内內]容 正文 句子 [评評][论論] [标標][题題] 留言 文本内容 评论内容 评价内容 投诉内容"
    " 工单内容 问题描述 新闻内容 新闻标题"
)
LABEL_NAMES = _words(
    "labels? cat categor(?:y|ies) class(?:es)? tags? target intents? sentiment topic"
    " [标標][签籤簽] [类類][别別] 分[类類] [类類]型 意[图圖] 情感 类目"
)
# Columns that describe a row, and are neither its text nor its label.
OTHER_NAMES = _words(
    r"(?:.*[ _.])?(?:q?id|date|time|url) index no\. .*ed_at annotator"
    " .*(?:[序编編单][号號]|日期|时间)"
    " audit_(?:row|doubt|suggestion)"  # what an audit writes beside the rows
    " fenlei_(?:guess_.*|score|row)"  # and what `suggest` does
)
_COUNTER_NAMES = _words(
    r"(?:.*[ _.])?(?:count|num|likes?|votes?|views?|shares?|length|price) (?:num|n)_.*"
    " .*(?:(?<![分星])[数數]|(?<![质質])量|[点點][赞讚]|[转轉][发發]|金[额額]|[长長]度)"
)

FLAG_VALUES = {
    **dict.fromkeys(["1", "1.0", "true", "是"], True),
    **dict.fromkeys(["0", "0.0", "false", "否", ""], False),
}

HAN = re.compile("[\u3400-\u9fff\U00020000-\U0003ffff]")
_LETTER = re.compile(r"[^\W\d_]")
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
_NO_WORDS = re.compile(r"[\W\d]*|True|False")
_DATE = re.compile(r"\d{1,4}[-/.年]\d{1,2}[-/.月]\d{1,4}")


@dataclass(frozen=True)
class LabelColumns:
    names: Sequence[str] = ()
    flags: bool = False  # each column is a class, and its cells say yes or no
    levels: bool = False  # each column is a level of a tree, from the top
    given: bool = False  # by the user, or by a model
    guessed: bool = False  # by content alone
    others: Sequence[str] = ()  # that could be the label instead

    @property
    def unnamed(self) -> bool:
        return any(map(is_unnamed, self.names))


def is_named(name: str, *kinds: re.Pattern[str]) -> bool:
    return any(kind.fullmatch(name.strip("# \ufeff")) for kind in kinds)


def is_categorical(values: Sequence[str]) -> bool:
    return len(set(values)) <= 0.7 * len(values)


def find_name(given: str, names: Sequence[str]) -> str | None:
    """The name that the user means by a name, in any case, or by a number."""
    if given in names:
        return given
    for position, name in enumerate(names, 1):
        if given.strip().casefold() in (name.strip().casefold(), str(position)):
            return name
    return None


def choosing(name: str, columns: Sequence[str]) -> str:
    """The option that chooses these columns, as the caller would write it."""
    given = tuple(one.split()[1] if is_unnamed(one) else one for one in columns)
    return option(name, given[0] if len(given) == 1 else given)


def _text_candidates(columns: Columns) -> list[str]:
    """The columns that could be the text. The choice is plain if there is just one."""
    sample = _sample(columns)
    if len(sample) == 1:
        return list(sample)
    if named := [name for name in sample if is_named(name, TEXT_NAMES)]:
        named = _prefer(named, lambda name: not _holds_lists(sample[name]))  # doccano's "Comments"
        return _prefer(named, lambda name: bool(sample[name]))
    # A text column holds many words that it does not repeat; Chinese ones, if any column does.
    written = {
        name: "".join({value[:200] for value in values})
        for name, values in sample.items()
        if not is_named(name, LABEL_NAMES, OTHER_NAMES)
    }
    prose = (text for name, text in written.items() if not is_categorical(sample[name]))
    letter = HAN if any(map(HAN.search, prose)) else _LETTER
    weights = {name: len(letter.findall(text)) for name, text in written.items()}
    most = max(weights.values(), default=0)
    return [
        name
        for name, weight in weights.items()
        if 2 * weight > most or (weight >= 8 * len(sample[name]) > 0)
    ]


def choose_text(columns: Columns, request: Request, report: Report) -> list[str]:
    if request.text_column and not _beside_guess(columns):
        return _given(request.text_column, columns, "text_column", report)
    if remembered := _all_present(request.text_column or request.remembered, columns):
        return remembered
    if len(request.remembered) > 1 and has_names(columns, report):
        raise report.error(
            f"the model reads its text from {quoted(request.remembered)}, but the columns are "
            f"{quoted(columns)}. Name those that hold the text with {option('text_column')}."
        )
    labels = {
        find_name(given, list(columns)) for given in _beside_guess(columns) or request.label_column
    }
    found = _text_candidates({name: columns[name] for name in columns if name not in labels})
    if len(found) == 1:
        return found
    if not found:
        problem = f"no column looks like the text. The columns are {_shown(list(columns), columns)}"
        raise report.error(f"{problem}. Choose one with {option('text_column')}.")
    raise report.error(
        f"{len(found)} columns could be the text ({_shown(found, columns)}). Choose one, as in "
        f"{choosing('text_column', found[:1])}, or join them with "
        f"{choosing('text_column', found[:3])}."
    )


def choose_labels(
    columns: Columns, text: Sequence[str], request: Request, report: Report
) -> LabelColumns:
    """The label columns: none if nothing in the file could be a label."""
    sample = _sample(columns)
    rest = [name for name in sample if name not in text]
    rest = [name for name in rest if not is_named(name, OTHER_NAMES, TEXT_NAMES)]
    least = _LEAST_FILLED * max(map(len, sample.values()), default=0)
    candidates = [n for n in rest if len(sample[n]) > least and _could_be_labels(n, sample[n])]
    candidates = [name for name in candidates if name in columns or len(set(sample[name])) > 1]
    candidates = _prefer(candidates, lambda name: is_categorical(sample[name]))
    candidates = _prefer(candidates, lambda name: len(set(sample[name])) > 1)
    # Words are likelier to be classes than numbers are, so they are offered first.
    candidates.sort(key=lambda name: all(map(_NO_WORDS.fullmatch, sample[name])))

    def chosen(names: Sequence[str], **how: bool) -> LabelColumns:
        others = [name for name in candidates if name not in names and sample[name]]
        return LabelColumns(names, others=others, **how)

    def holds_flags(name: str) -> bool:
        return all(value.lower() in FLAG_VALUES for value in _values(name, columns))

    given = _beside_guess(columns) or _given(request.label_column, columns, "label_column", report)
    if given := given or _all_present(request.remembered_labels, columns):
        if both := [name for name in given if name in text]:
            raise report.error(f"{quoted(both)} cannot be both the text and the label.")
        several = len(given) > 1
        flags = several and not request.hierarchy and all(map(holds_flags, given))
        is_tree = not request.multi_label if request.hierarchy is None else request.hierarchy
        return chosen(given, given=True, flags=flags, levels=several and is_tree and not flags)

    found = [name for name in columns if name not in text and is_named(name, LABEL_NAMES)]
    if guessed := not found:
        found = candidates
        # Numbered columns have no class names to give, and are often just empty.
        flags_named = [name for name in rest if name in columns and not is_unnamed(name)]
        marks = [n for n in flags_named if holds_flags(n) and not _is_counter(n, sample[n])]
        if sum(bool(sample[name]) for name in marks) > 1 and set(found) <= set(marks):
            return chosen(marks, flags=True)
    found = _prefer(found, lambda name: bool(_values(name, columns)))
    # A field inside an object may as well describe a part of the text, so it is never assumed.
    if len(found) > 1 or not columns.keys() >= set(found):
        count = f"{len(found)} columns" if len(found) > 1 else "a nested field"
        raise report.error(
            f"{count} could be the label ({_shown(found, columns)}). "
            f"Choose one, as in {choosing('label_column', found[:1])}."
        )
    return chosen(found, guessed=guessed)


def texts_of(chunk: Chunk, names: Sequence[str]) -> list[str]:
    parts = [_as_prose(cells_named(name, chunk.columns)) for name in names]
    if len(parts) == 1:
        return parts[0]
    return [TEXT_JOINER.join(filter(None, row)) for row in zip(*parts, strict=True)]


def has_names(columns: Iterable[str], report: Report) -> bool:
    """Whether the file itself names its columns."""
    return report.has_columns and not all(map(is_unnamed, columns))


def unnamed(position: int) -> str:
    return f"column {position + 1}"


def is_unnamed(name: str) -> bool:
    return re.fullmatch(r"column \d+", name) is not None


def _beside_guess(columns: Columns) -> list[str]:
    """The label column of a table from `suggest`. Options are meant for the files read with it."""
    return [name for name in columns if GUESS_PREFIX + name in columns]


def _as_prose(cells: list[Any]) -> list[str]:
    """Cells as texts. A list, of words or of paragraphs, is joined."""
    if (texts := as_texts(cells)) is cells:
        return texts
    return [
        TEXT_JOINER.join(as_texts(cell)) if isinstance(cell, list) else text
        for cell, text in zip(cells, texts, strict=True)
    ]


def _thinned(columns: Columns) -> Columns:
    return {name: cells[:: len(cells) // SAMPLE_ROWS + 1] for name, cells in columns.items()}


def _names(columns: Columns) -> list[str]:
    """The columns' names. Those that hold objects give way to their fields."""
    thinned = _thinned(columns)
    return [one for name, cells in thinned.items() for one in fields_in(name, cells) or [name]]


def _values(name: str, columns: Columns) -> list[str]:
    """Values from all over a column, less the empty ones."""
    cells = cells_named(name, columns)
    return list(filter(None, map(str.strip, as_texts(cells[:: len(cells) // SAMPLE_ROWS + 1]))))


def _sample(columns: Columns) -> Sample:
    thinned = _thinned(columns)
    return {name: _values(name, thinned) for name in _names(thinned)}


def _holds_lists(values: Sequence[str]) -> bool:
    return bool(values) and all(re.match(r'\[["{\[\]]', value) for value in values)


def _could_be_labels(name: str, values: Sequence[str]) -> bool:
    all_differ = len(set(values)) == len(values) > 30
    no_content = set(values) <= {"[]", "{}"}
    return not (
        all_differ or no_content or all(map(_DATE.match, values)) or _is_counter(name, values)
    )


def _is_counter(name: str, values: Sequence[str]) -> bool:
    """Whether a column counts or measures: by its name, or as its numbers spread thinly."""
    if not (values and all(map(_NUMBER.fullmatch, values))):
        return False
    counts = Counter(map(float, values))
    is_measure = sum(not number.is_integer() for number in counts) > 10
    # Class numbers fill their range, or are codes of one width. Counts crowd at 0 and trail off.
    crowded = 3 * (counts[0] + counts[1]) >= len(values)
    trails_off = len(counts) > 4 and crowded and max(counts) > 3 * len(counts)
    return is_named(name, _COUNTER_NAMES) or is_measure or trails_off


def _prefer(names: list[str], test: Callable[[str], bool]) -> list[str]:
    return list(filter(test, names)) or names


def _all_present(wanted: Sequence[str], columns: Columns) -> list[str]:
    """A model's columns as this file spells them, if it has them all."""
    spellings = {name.casefold(): name for name in (*_names(columns), *columns)} if wanted else {}
    found = [name if name in columns else spellings.get(name.casefold()) for name in wanted]
    return list(filter(None, found)) if all(found) else []


def _given(wanted: Sequence[str], columns: Columns, argument: str, report: Report) -> list[str]:
    known = list(dict.fromkeys([*columns, *_names(columns)])) if wanted else []
    names = []
    for given in wanted:
        if (name := find_name(given, known)) is None:
            advice = f"The columns are {_shown(known, columns)}"
            parts = re.split(r"[\s,，+]+", given.strip())
            if all(find_name(part, known) for part in parts):
                advice = f"Name each by itself: {choosing(argument, parts)}"
            raise report.error(f'{option(argument)}: there is no column "{given}". {advice}.')
        names.append(name)
    return list(dict.fromkeys(names))


def _shown(names: Sequence[str], columns: Columns) -> str:
    """Names for a message. A column without one is known by its number and first value."""
    if not all(map(is_unnamed, names)):
        return quoted(names)
    return ", ".join(f"{name} {quoted(_values(name, columns)[:1])}".strip() for name in names[:8])
