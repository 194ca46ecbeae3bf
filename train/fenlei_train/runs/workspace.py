"""The part of a run folder that exists only until training ends: what `--resume` goes on from."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fenlei import modelfile
from fenlei._util.files import locked, write_whole
from fenlei.errors import ExportError, OutputError, option
from fenlei_train.runs import run
from fenlei_train.settings import Settings

FOLDER_NAME = "unfinished"
UNEXPORTED = "unexported"
_STAMP, _LOCK = "inputs.sha256", ".lock"


@contextmanager
def claimed(output: Path, *, force: bool, resume: bool) -> Iterator[None]:
    """Refuse, before any work, a folder that holds something or that another training has."""
    if output.exists() and not output.is_dir():
        raise OutputError(f"{output}: is a file, but a run needs a folder. Choose another name.")
    with locked(output / _LOCK, output):
        unfinished, again = output / FOLDER_NAME, option("force", True)
        # A run that stopped before its first checkpoint left nothing worth keeping.
        trivial = output / _LOCK, unfinished, unfinished / _STAMP
        if not force and not all(path in trivial for path in output.rglob("*")):
            if not unfinished.is_dir():
                raise OutputError(f"{output}: already exists. Choose another name, or add {again}.")
            if not resume:
                raise OutputError(
                    f"{output}: holds an unfinished run. Add {option('resume', True)} to go on, "
                    f"or {again} to start again."
                )
        try:
            yield
        finally:
            if unfinished.is_dir() and list(unfinished.iterdir()) == [unfinished / _STAMP]:
                shutil.rmtree(unfinished)


def prepare(output: Path, settings: Settings, inputs: object, *, resume: bool) -> Path:
    """The folder for checkpoints. An older run's files stay until the new ones are whole."""
    digest = hashlib.sha256(ascii((settings, inputs)).encode())
    folder = output / FOLDER_NAME
    stamp = folder / _STAMP
    if resume and stamp.exists() and any(folder.rglob("*.safetensors")):
        if stamp.read_bytes() != digest.hexdigest().encode():
            raise OutputError(
                f"{output}: was started with other data or options. Repeat those to resume it, "
                f"or start again with {option('force', True)}."
            )
        return folder
    if stamp.exists():
        shutil.rmtree(folder)
    elif folder.exists() and any(not path.name.endswith(".part") for path in folder.iterdir()):
        raise OutputError(f"{folder}: is in the way, and is not fenlei's. Move it.")
    write_whole(stamp, digest.hexdigest().encode())
    return folder


@contextmanager
def finishing(output: Path) -> Iterator[Path]:
    """Yield a folder for the run's files. On success they replace those of an older run."""
    draft = output / FOLDER_NAME / "draft"
    shutil.rmtree(draft, ignore_errors=True)
    try:
        yield draft
    except ExportError as error:
        # Resuming would only be refused again, so the run is kept for an export with other options.
        has_older = any((output / name).exists() for name in (run.FILE_NAME, modelfile.FILE_NAME))
        kept = output / UNEXPORTED if has_older else output
        _publish(draft, kept)
        shutil.rmtree(output / FOLDER_NAME)
        reason = str(error).replace(f"{draft}{os.sep}", "")
        raise ExportError(f"{reason} The trained run is kept in {kept}: export that.") from error
    _publish(draft, output)
    shutil.rmtree(output / FOLDER_NAME)


def _publish(draft: Path, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    names = {path.name for path in draft.iterdir()}
    for name in sorted(names, reverse=True):
        (draft / name).replace(folder / name)
    if modelfile.FILE_NAME not in names:
        (folder / modelfile.FILE_NAME).unlink(missing_ok=True)  # it is the older run's
