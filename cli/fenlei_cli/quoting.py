"""Words of advice, written so that they can be pasted into a shell."""

import re
import shlex


def shell_word(word: str) -> str:
    if re.fullmatch(r"[\w.:/=+-]+", word):
        return word
    # Windows knows only double quotes, and a POSIX shell still reads these signs inside them.
    return shlex.quote(word) if re.search(r'["$`!]|\\(?!\w)', word) else f'"{word}"'
