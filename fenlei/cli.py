"""The command table. A command's module is imported only when that command runs."""

import atexit
import gc
import io
import os
import sys
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter

from fenlei import __version__
from fenlei.errors import FenleiError
from fenlei.extras import install_advice

COMMANDS = {
    "demo": ("fenlei_bench.demo:demo", "Train on the bundled sample, serve it and call it."),
    "inspect": ("fenlei.commands.inspect:inspect", "Show what a data file holds."),
    "train": ("fenlei_export.train_command:train", "Train a classifier and export it."),
    "eval": ("fenlei.commands.evaluate:evaluate", "Score a model on labelled data."),
    "audit": ("fenlei_train.audit_command:audit", "Rank rows by how likely their label is wrong."),
    "export": ("fenlei_export.export_command:export", "Export a run folder again."),
    "predict": ("fenlei.commands.predict:predict", "Label the texts of a file."),
    "serve": ("fenlei_serve.command:serve", "Serve models over gRPC."),
    "call": ("fenlei.commands.call:call", "Send texts to a running server."),
    "bench": ("fenlei_bench.command:bench", "Measure a model file or a running server."),
    "corpus": ("fenlei.commands.corpus:app", "Build a labelled corpus from Sogou's dumps."),
    "doctor": ("fenlei.commands.doctor:doctor", "Show which backends work here."),
}

# These make millions of objects and next to no cycles, so searching for cycles only slows them.
_SELDOM_COLLECTING = {"inspect", "eval", "predict", "call"}


def build_app() -> App:
    app = App(
        name="fenlei",
        help="Train, export and serve Chinese text classifiers.",
        version=__version__,
        help_format="plaintext",
        default_parameter=Parameter(negative=()),
    )
    for position, (name, (target, summary)) in enumerate(COMMANDS.items()):
        app.command(target, name=name, help=summary, sort_key=position)
    return app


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
            build_app()(exit_on_error=False, print_error=False)
        finally:
            sys.stdout.flush()
    except CycloptsError as error:
        _fail(str(error), status=2)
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
