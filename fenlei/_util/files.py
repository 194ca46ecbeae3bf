"""Outputs are written whole or not at all, and never over something the user still needs."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fenlei.errors import OutputError, option

StrPath = str | os.PathLike[str]


@contextmanager
def claimed_output(path: StrPath, *, force: bool, inputs: Iterable[StrPath] = ()) -> Iterator[None]:
    """Around the work that writes `path`. It is checked first, and a second writer is refused."""
    target = Path(path).resolve()
    name = f".{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:8]}.lock"
    _check_output(path, force=force, inputs=inputs)  # before anything is made beside it
    with locked(target.with_name(name), Path(path)):
        _check_output(path, force=force, inputs=inputs)
        yield


@contextmanager
def locked(lock: Path, subject: Path) -> Iterator[None]:
    """The system drops the lock with its process, so one that was killed blocks nobody."""
    from filelock import FileLock, Timeout

    new_folders = [folder for folder in lock.parents if not folder.exists()]
    held = FileLock(lock, blocking=False)
    try:
        held.acquire()
    except Timeout:
        raise OutputError(f"{subject}: another job is writing it. Choose another name.") from None
    except OSError as error:
        raise OutputError(f"{subject}: not written: {error.strerror or error}.") from error
    try:
        yield
    finally:
        with suppress(OSError):  # Windows removes it on release
            lock.unlink()
        held.release()
        with suppress(OSError):  # they hold the output, unless the work failed
            for folder in new_folders:
                folder.rmdir()


def _check_output(path: StrPath, *, force: bool, inputs: Iterable[StrPath] = ()) -> None:
    """Refuse, before any work is done, an output that would replace an input or older work."""
    path = Path(path)
    if not path.exists():
        return
    for source in filter(Path.exists, map(Path, inputs)):
        if _contains(path, source):
            raise OutputError(f"{path}: writing here would replace the input {source}.")
        if _contains(source, path):
            raise OutputError(f"{path}: is part of the input {source}. Write outside that folder.")
    if not force:
        raise OutputError(
            f"{path}: already exists. Choose another name, or add {option('force', True)}."
        )


def _contains(outer: Path, inner: Path) -> bool:
    return any(map(outer.samefile, (inner, *inner.resolve().parents)))


@contextmanager
def written_whole(path: StrPath) -> Iterator[Path]:
    """Yield a draft path beside `path`, for a file or a new folder. Success renames it."""
    path = Path(path)
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise OutputError(f"{path}: is a device or a pipe. Name an ordinary file.")
    target = path.resolve()
    draft = target.with_name(f".{secrets.token_hex(4)}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        if draft.is_file():
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise OutputError(f"{path}: not written: {error.strerror or error}.") from error
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        elif draft.exists():
            draft.unlink()


def write_whole(path: StrPath, content: bytes) -> None:
    with written_whole(path) as draft:
        draft.write_bytes(content)
