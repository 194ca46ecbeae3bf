"""The command table. A command's module is imported only when that command runs."""

import atexit
import gc
import io
import os
import sys
from typing import NoReturn

from fenlei import __version__
from fenlei._util.extras import install_advice
from fenlei.errors import FenleiError, spell_options_with
from fenlei_cli.quoting import shell_word

# Each command's module in `commands` and its function, and a summary.
COMMANDS = {
    "demo": ("demo:demo", "Train on the bundled sample, serve it and call it."),
    "inspect": ("inspect:inspect", "Show what a data file holds."),
    "train": ("train:train", "Train a classifier and export it."),
    "eval": ("evaluate:evaluate", "Score a model on labelled data, or cross-validate."),
    "info": ("info:info", "Show what a model file says about itself."),
    "audit": ("audit:audit", "Rank rows by how likely their label is wrong."),
    "suggest": ("suggest:suggest", "Choose the texts that are most worth labelling next."),
    "export": ("export:export", "Export a run folder again."),
    "predict": ("predict:predict", "Label the texts of a file."),
    "serve": ("serve:serve", "Serve models over gRPC and HTTP."),
    "call": ("call:call", "Send texts to a running server."),
    "bench": ("bench:bench", "Measure a model file or a running server."),
    "corpus": ("corpus:app", "Build a labelled corpus from Sogou's dumps."),
    "doctor": ("doctor:doctor", "Show which backends work here."),
}

# These make millions of objects and next to no cycles, so searching for cycles only slows them.
_SELDOM_COLLECTING = {"inspect", "eval", "predict", "call"}


def _overview() -> str:
    """Printed without Cyclopts and Rich, whose imports would be nearly all of the time."""
    rows = "".join(f"  {name:9}{summary}\n" for name, (_, summary) in COMMANDS.items())
    return (
        "Train, export and serve Chinese text classifiers.\n\n"
        f"Usage: fenlei COMMAND [--help]\n       fenlei --version\n\n{rows}"
    )


def as_flag(name: str, value: object) -> str:
    """An option as it is typed, so that advice can be pasted into a shell."""
    flag = f"--{name.replace('_', '-')}"
    if value is None or isinstance(value, bool):
        return flag.replace("--", "--no-", 1) if value is False else flag
    if isinstance(value, tuple | list):
        return " ".join(as_flag(name, item) for item in value)
    return f"{flag}{'=' if str(value).startswith('-') else ' '}{shell_word(str(value))}"


def _run_command() -> None:
    from cyclopts import App, CycloptsError, MissingArgumentError, Parameter

    spell_options_with(as_flag)
    app = App(
        name="fenlei",
        version=__version__,
        help_format="plaintext",
        default_parameter=Parameter(negative=()),
    )
    for name, (target, summary) in COMMANDS.items():
        app.command(f"fenlei_cli.commands.{target}", name=name, help=summary)
    try:
        app(sys.argv[1:], exit_on_error=False, print_error=False)
    except (CycloptsError, FenleiError, OSError) as error:
        from fenlei_cli import slips

        is_usage = isinstance(error, CycloptsError)
        missing = error.argument if isinstance(error, MissingArgumentError) else None
        remedy = slips.remedy(sys.argv[1:])
        if missing is not None and missing.name == "--output":
            remedy = remedy or slips.no_output(sys.argv[1:])
        if not (remedy or is_usage):
            raise
        _fail(remedy or str(error), status=2 if is_usage else 1)


def main() -> None:
    if _SELDOM_COLLECTING.intersection(sys.argv[1:2]):
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)  # spares the search at exit too
    # Pipes carry UTF-8 whatever the locale says.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        try:
            if sys.argv[1:] in ([], ["--help"], ["-h"]):
                sys.stdout.write(_overview())
            else:
                _run_command()
        finally:
            sys.stdout.flush()
    except FenleiError as error:
        _fail(str(error))
    except ImportError as error:
        if (advice := install_advice(error)) is None:
            raise
        _fail(advice)
    except BrokenPipeError:
        # The reader left, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except KeyboardInterrupt:
        sys.exit(130)


def _fail(message: str, status: int = 1) -> NoReturn:
    print(f"fenlei: {message}", file=sys.stderr)
    sys.exit(status)
