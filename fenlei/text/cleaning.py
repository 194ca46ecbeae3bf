"""A model's cleaning rules, compiled. Training and every backend clean through this one function.

A rule is a row of character classes, each with a greedy count, in which no class overlaps the next
and so nothing is ever given back. Or it is the one form with a back-reference, for runs. Python's
`re` gives the same result, some forty times more slowly.
"""

import re
from collections.abc import Callable
from functools import cache, partial
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fenlei._util.compiling import compile_for
from fenlei._util.simd import choose, equal_lanes, load, step, trailing_zeros
from fenlei.errors import ModelError
from fenlei.spec import Rules

CodePoints = NDArray[np.uint32]

LOOK_AHEAD = 32  # spare places that a buffer needs after its text
_LANES, _LONGEST_RUN = 16, 8
_LAST = 0xFFFF  # stands for every higher code point too
_ORDINARY = ord("中")  # and this for nearly all of a text, which no rule asks for
_UNBOUNDED = 2**62

_CLASS = r"\[[^\[\]]+\]|\\\\|[^\\\[\](){}.*+?|^$]"
_TERM = re.compile(rf"({_CLASS})(\{{[\d,]{{1,9}}\}}|[*+?]|)")
_RUN = re.compile(rf"\(({_CLASS})\{{1,([1-{_LONGEST_RUN}])\}}\?\)\(\?=\\1\\1\)")
_COUNTS = {"": "{1}", "?": "{0,1}", "*": "{0,}", "+": "{1,}"}

# A set of classes is the bits of an integer.
CLASSES, LEAST, MOST = range(3)  # columns of `terms`
NEEDED, STRETCH, JOINS, FIRST, STOP, REPLACEMENT, PERIOD = range(7)  # and of `rules`


class Cleaner(NamedTuple):
    kinds: NDArray[np.uint8]  # (code points,): characters of one kind are in the same classes
    classes: NDArray[np.int64]  # (kinds,). Kind 0 is ordinary
    terms: NDArray[np.int64]
    # A rule is skipped unless the text has all the NEEDED classes, and a STRETCH of so many
    # characters that are not ordinary. One that can remove ordinary ones JOINS such stretches.
    # Its terms are FIRST to STOP. A rule for runs has their longest PERIOD.
    rules: NDArray[np.int64]


@cache
def compile_rules(rules: Rules) -> Cleaner:
    try:
        return _tables(rules)
    except (ValueError, re.error) as error:
        raise ModelError(f"The model's cleaning rules cannot be compiled: {error}.") from error


def _tables(rules: Rules) -> Cleaner:
    parsed = [_parse(rule.pattern) for rule in rules]
    names = dict.fromkeys(name for terms, _ in parsed for name, _, _ in terms)
    if len(names) > 63:
        raise ValueError("they have too many character classes")
    bits = {name: 1 << index for index, name in enumerate(names)}
    everything = np.arange(_LAST + 1, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    membership = np.zeros(_LAST + 1, np.int64)
    for name, bit in bits.items():
        for match in re.finditer(f"{name}+", everything):
            membership[match.start() : match.end()] |= bit
    ordinary = int(membership[_ORDINARY])
    classes, kinds = np.unique(membership ^ ordinary, return_inverse=True)
    if len(classes) > 256:
        raise ValueError("they have too many kinds of character")

    all_terms: list[tuple[int, int, int]] = []
    rows = []
    for rule, (terms, period) in zip(rules, parsed, strict=True):
        needed = sum({bits[name] for name, least, _ in terms if least})
        special = list(takewhile(lambda term: not bits[term[0]] & ordinary, terms))
        stretch, joins = sum(least for _, least, _ in special), len(special) < len(terms)
        span = len(all_terms), len(all_terms) + len(terms)
        rows.append((needed, stretch, joins, *span, ord(rule.replacement or "\0"), period))
        all_terms += [(bits[name], least, most) for name, least, most in terms]
    return Cleaner(
        kinds.astype(np.uint8),
        classes ^ ordinary,
        np.array(all_terms, np.int64).reshape(-1, 3),
        np.array(rows, np.int64).reshape(-1, 7),
    )


def _parse(pattern: str) -> tuple[list[tuple[str, int, int]], int]:
    """Each class with its least and most count, and the period of a rule for runs."""
    if run := _RUN.fullmatch(pattern):
        return [(run[1], 1, 1)], int(run[2])
    terms = []
    for name, count in _TERM.findall(pattern):
        bounds = _COUNTS.get(count, count)[1:-1].split(",")
        terms.append((name, int(bounds[0]), int(bounds[-1] or _UNBOUNDED)))
    if _TERM.sub("", pattern) or not terms or not terms[0][1]:
        raise ValueError(f"{pattern!r} has an unknown form")
    return terms, 0


@step
def _kind(cleaner: Cleaner, code_point: int) -> Any:
    return cleaner.kinds[np.uintp(min(code_point, _LAST))]


@step
def _classes_at(cleaner: Cleaner, text: CodePoints, at: int) -> Any:
    return cleaner.classes[_kind(cleaner, text[np.uintp(at)])]


@step
def _match_end(cleaner: Cleaner, rule: int, text: CodePoints, start: int, length: int) -> int:
    """`start` itself if the rule does not match there."""
    at, terms = start, cleaner.terms
    for term in range(cleaner.rules[rule, FIRST], cleaner.rules[rule, STOP]):
        first, stop = at, min(length, at + terms[term, MOST])
        while at < stop and _classes_at(cleaner, text, at) & terms[term, CLASSES]:
            at += 1
        if at - first < terms[term, LEAST]:
            return start
    return at


@step
def _run_end(cleaner: Cleaner, rule: int, text: CodePoints, start: int, length: int) -> int:
    """Of the shortest stretch at `start` that is repeated twice more; or `start` itself."""
    for period in range(1, min(cleaner.rules[rule, PERIOD], (length - start) // 3) + 1):
        if not _classes_at(cleaner, text, start + period - 1) & cleaner.rules[rule, NEEDED]:
            break
        at, stop = start, start + 2 * period
        while at < stop and text[np.uintp(at)] == text[np.uintp(at + period)]:
            at += 1
        if at == stop:
            return start + period
    return start


@step
def _next_run(text: CodePoints, start: int, length: int, longest: int) -> int:
    """The first place from `start` where a run may begin, or `length`."""
    for at in range(start, length - 2, _LANES):
        here, found = load(text, at, _LANES), 0
        for period in range(1, longest + 1):
            once = equal_lanes(here, load(text, at + period, _LANES))
            repeated = once & equal_lanes(here, load(text, at + 2 * period, _LANES))
            # A longer period repeats at the next place too, unless that is in the next block.
            found |= repeated if period == 1 else repeated & (repeated >> 1 | 1 << _LANES - 1)
        if found:
            return min(at + trailing_zeros(found), length)
    return length


@step
def _apply(cleaner: Cleaner, rule: int, text: CodePoints, length: int) -> int:
    """In place: a match is never shorter than its replacement. Returns the new length."""
    first, replacement = cleaner.rules[rule, FIRST], cleaner.rules[rule, REPLACEMENT]
    opening, period = cleaner.terms[first, CLASSES], cleaner.rules[rule, PERIOD]
    read = written = 0
    is_single = cleaner.rules[rule, STOP] == first + 1 and cleaner.terms[first, MOST] == 1
    if is_single and not (replacement or period):  # dropping characters needs no branch
        for read in range(length):
            text[np.uintp(written)] = text[np.uintp(read)]
            written += not _classes_at(cleaner, text, read) & opening
        return written
    start = 0
    while read < length:
        if period:
            start = _next_run(text, start, length, period)
            end = _run_end(cleaner, rule, text, start, length)
        else:
            while start < length and not _classes_at(cleaner, text, start) & opening:
                start += 1
            end = _match_end(cleaner, rule, text, start, length)
        if end == start < length:
            start += 1
            continue
        for at in range(read, start if written < read else read):
            text[np.uintp(written + at - read)] = text[np.uintp(at)]
        written += start - read
        if end > start and replacement:
            text[np.uintp(written)] = replacement
            written += 1
        read = start = end
    return written


@step
def clean_next(cleaner: Cleaner, joined: CodePoints, read: int, text: CodePoints) -> Any:
    """Clean into `text` what lies from `read` to the next NUL. Returns that place, and a length."""
    length = stretch = longest = present = 0
    while read < len(joined) and joined[np.uintp(read)]:
        text[np.uintp(length)] = joined[np.uintp(read)]
        kind = _kind(cleaner, joined[np.uintp(read)])
        present |= cleaner.classes[kind]
        stretch = choose(kind != 0, stretch + 1, 0)
        read, length, longest = read + 1, length + 1, choose(stretch > longest, stretch, longest)
    text[length] = 0  # so that what an earlier text left behind seldom looks like a run
    rules = cleaner.rules
    for rule in range(len(rules)):
        if (rules[rule, NEEDED] & ~present != 0) | (longest < rules[rule, STRETCH]):
            continue
        before, length = length, _apply(cleaner, rule, text, length)
        if rules[rule, REPLACEMENT]:
            present |= cleaner.classes[_kind(cleaner, rules[rule, REPLACEMENT])]
        if rules[rule, JOINS] and length < before:
            longest = length
    return read, length


def _clean_all(
    cleaner: Cleaner, joined: CodePoints, cleaned: CodePoints, lengths: NDArray[np.intp]
) -> None:
    read = written = 0
    for row in range(len(lengths)):
        read, lengths[row] = clean_next(cleaner, joined, read, cleaned[written:])
        read, written = read + 1, written + lengths[row]


@cache
def _compiled(rules: Rules) -> Callable[..., None]:
    cleaner, joined = compile_rules(rules), np.frombuffer(b"", np.uint32)
    kernel = compile_for(_clean_all, cleaner, joined, joined.copy(), np.empty(0, np.intp))
    return partial(kernel, cleaner)


def clean(rules: Rules, joined: CodePoints, count: int) -> tuple[CodePoints, NDArray[np.intp]]:
    """From `count` texts with a NUL between each two, to cleaned ones end to end, and lengths."""
    cleaned, lengths = np.empty(len(joined) + LOOK_AHEAD, np.uint32), np.empty(count, np.intp)
    _compiled(rules)(joined, cleaned, lengths)
    return cleaned[: lengths.sum()], lengths
