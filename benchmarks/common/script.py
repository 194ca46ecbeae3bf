"""What every benchmark does as a program."""

import io
import sys
from collections.abc import Callable

import cyclopts

from fenlei.errors import FenleiError


def run(main: Callable[..., object]) -> None:
    """Call `main` with the command line's arguments. A user's mistake gives one line."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # whatever the locale says
    try:
        cyclopts.run(main)
    except FenleiError as error:
        sys.exit(str(error))


def remark(line: str) -> None:
    """Progress goes to standard error, so that standard output holds only results."""
    print(line, file=sys.stderr, flush=True)
