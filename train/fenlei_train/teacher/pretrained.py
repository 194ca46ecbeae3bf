"""What both kinds of teacher share: loading an encoder, and naming what is cached of it."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
import transformers

from fenlei.errors import InputError, option

SHARD = 2048  # texts that are cached together


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Around calls of `from_pretrained`: keeps them quiet, and makes a failure one line."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield
    except (OSError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{option('teacher', name)} cannot be loaded: {reason}") from error


def cache_key(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:16]
