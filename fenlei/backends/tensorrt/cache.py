"""Engines on disk, so that each is built once."""

import hashlib
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from fenlei._util.files import write_whole
from fenlei.backends.budget import Limits
from fenlei.errors import OutputError
from fenlei.modelfile import ModelFile

KEPT = 16  # engines, or a server that is given a new model each day would fill its disk

Engine = TypeVar("Engine")

_log = logging.getLogger(__name__)


def folder() -> Path:
    # Unlike Path.home, expanduser does not raise for a service's user who has no home.
    default = os.path.expanduser("~/.cache/fenlei")  # noqa: PTH111
    return Path(os.environ.get("FENLEI_ENGINE_CACHE") or default)


def key(file: ModelFile, limits: Limits, library: str, gpu: str) -> str:
    profile = limits.shapes, limits.workspace, limits.cuda_graphs
    parts = file.checksum, file.info.precision, profile, library, gpu
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def load(
    key: str, build: Callable[[], bytes], open_plan: Callable[[bytes], Engine | None]
) -> Engine | None:
    """The cached engine, or a new one if that is missing, damaged or refused by `open_plan`."""
    path = folder() / f"{key}.engine"
    with suppress(OSError):
        content = path.read_bytes()
        digest, plan = content[:32], content[32:]
        if digest == _digest(key, plan) and (engine := open_plan(plan)) is not None:
            with suppress(OSError):
                path.touch()
            return engine
    _log.warning("Building a TensorRT engine for this GPU. It can take minutes, once.")
    plan = build()
    try:
        write_whole(path, _digest(key, plan) + plan)
        engines = sorted(path.parent.glob("?" * len(key) + ".engine"), key=os.path.getmtime)
        for unused in engines[:-KEPT]:
            unused.unlink()
    except (OutputError, OSError) as error:
        _log.warning("The engine cache is not usable (%s). Set FENLEI_ENGINE_CACHE.", error)
    return open_plan(plan)


def _digest(key: str, plan: bytes) -> bytes:
    return hashlib.sha256(key.encode() + plan).digest()
