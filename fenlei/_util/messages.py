"""Users' own words, made safe to quote in an error, a log or a table."""

_CONTROLS = dict.fromkeys([*range(0x20), *range(0x7F, 0xA0)], " ")


def printable(text: str) -> str:
    """`text` on one line, without control characters that a terminal would obey."""
    return text.translate(_CONTROLS)
