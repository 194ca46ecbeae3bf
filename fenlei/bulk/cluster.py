"""Labelling on a Ray cluster. The caller still reads and writes, so workers need no files."""

import logging
import os
import pickle
import socket
import sys
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, redirect_stdout
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from msgspec import structs

from fenlei import __version__, backends, modelfile
from fenlei._util.files import StrPath
from fenlei.bulk.labelling import Labeller, Rows
from fenlei.classifier import Classifier
from fenlei.data.table import Chunk, Columns
from fenlei.errors import ClusterError, FenleiError, InputError, option
from fenlei.modelfile import versions

# Ray reads these as it is imported.
for _name in (
    "RAY_USAGE_STATS_ENABLED",
    # Or a thread that outlives the connection would join again, or start a cluster of its own.
    "RAY_ENABLE_AUTO_CONNECT",
    # Or it would find this machine's address by opening a socket towards a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER",
):
    os.environ[_name] = "0"

import ray  # noqa: E402
import ray.data  # noqa: E402
from ray.exceptions import AuthenticationError, RayError  # noqa: E402

_Labelled = tuple[Chunk, list[str], Columns]

_WINDOW_CHARACTERS = 50_000_000  # of the input, held in memory at once
_CELL_CHARACTERS = 50  # what a cell costs to hold, beyond its text

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Job:
    """All that a worker needs to label as the caller would."""

    release: str
    content: Any  # a reference to the model file's bytes
    path: Path  # for messages only
    backend: str
    top_k: int | None
    explain: bool
    # The caller's, which may differ from the file's.
    thresholds: tuple[float, ...]
    best_threshold: float | None


@contextmanager
def stream_on(
    address: str, labeller: Labeller, model: StrPath, rows: Rows
) -> Iterator[Iterator[_Labelled]]:
    """`labeller.stream(rows)`, scored by a running cluster. This never starts one.

    Meanwhile `sys.stdout` is standard error, because Ray prints its warnings there.
    """
    backend = labeller.model.backend.name
    if backend in backends.ON_GPU:
        choices = " or ".join(option("backend", name) for name in ("native", "onnx"))
        raise InputError(f"A Ray cluster scores on CPUs. Choose {choices}.")
    _check_listening(address)
    file = modelfile.read(versions.newest(Path(model)))
    with redirect_stdout(sys.stderr), _connected(address):
        content = ray.put(file.content)
        info = labeller.model.info
        options = labeller.top_k, labeller.explain, tuple(info.thresholds), info.best_threshold
        job = _Job(__version__, content, file.path, backend, *options)
        with closing(_stream(job, rows, labeller.counts)) as labelled:
            yield labelled


def _stream(job: _Job, rows: Rows, counts: Counter[str]) -> Generator[_Labelled, None, None]:
    for window in _windows(rows):
        # As bytes, because Arrow would refuse a lone surrogate and retype the results.
        items = [{"texts": pickle.dumps(texts)} for _, texts in window]
        dataset = ray.data.from_items(items, override_num_blocks=len(items))
        replies = dataset.map(_label, fn_args=[job])  # type: ignore[arg-type]
        for (chunk, texts), reply in zip(window, replies.iter_rows(), strict=True):
            outcome = pickle.loads(reply["outcome"])
            if isinstance(outcome, FenleiError):
                raise outcome
            results, counted = outcome
            counts.update(counted)
            yield chunk, texts, results


@contextmanager
def _connected(address: str) -> Iterator[None]:
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.CRITICAL)
    except AuthenticationError as error:
        advice = "Put the cluster's token in RAY_AUTH_TOKEN."
        raise ClusterError(f"Ray at {address}: the token is missing or wrong. {advice}") from error
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise ClusterError(
            f"Ray at {address}: {_reason(error)} This machine must be a node of that cluster, "
            "with the same Python and Ray."
        ) from error
    try:
        context = ray.data.DataContext.get_current()
        context.execution_options.preserve_order = True
        context.enable_progress_bars = False
        logging.getLogger("ray.data").handlers.clear()
        logging.getLogger("ray.data").addHandler(logging.NullHandler())
        if not ray.cluster_resources().get("CPU"):
            _log.warning("The cluster at %s has no CPUs yet. Waiting for a node to join.", address)
        yield
    except RayError as error:
        raise ClusterError(
            f"Ray at {address}: {_reason(error)} Is fenlei {__version__} installed on every node?"
        ) from error
    finally:
        ray.shutdown()


def _check_listening(address: str) -> None:
    """Ray itself would keep trying for minutes."""
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or int(port) > 65535:
        raise InputError(
            f"Ray's address must be the HOST:PORT of a cluster's head, not {address!r}."
        )
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except (OSError, UnicodeError) as error:
        raise ClusterError(f"Ray at {address}: no cluster answers there ({error}).") from error


def _reason(error: BaseException) -> str:
    """Ray wraps a worker's error in several of its own, and their messages hold tracebacks."""
    return (str(error).strip().splitlines() or [type(error).__name__])[-1].rstrip(".") + "."


def _windows(rows: Rows) -> Iterator[list[tuple[Chunk, list[str]]]]:
    """As much of the input as is held at once: Ray Data cannot draw on a caller's iterator."""
    window, size = [], 0
    for chunk, texts in rows:
        window.append((chunk, texts))
        size += sum(map(len, texts)) + _CELL_CHARACTERS * len(chunk) * len(chunk.columns)
        if size >= _WINDOW_CHARACTERS:
            yield window
            window, size = [], 0
    if window:
        yield window


def _label(item: dict[str, bytes], job: _Job) -> dict[str, bytes]:
    """Runs on a worker. An error goes back as a value, so that it is worded as in a local run."""
    outcome: FenleiError | tuple[Columns, Counter[str]]
    try:
        labeller = Labeller(_model(job), job.top_k, job.explain)
        outcome = labeller.label(pickle.loads(item["texts"])), labeller.counts
    except FenleiError as error:
        outcome = error
    return {"outcome": pickle.dumps(outcome)}


@lru_cache(maxsize=1)
def _model(job: _Job) -> Classifier:
    if job.release != __version__:
        raise ClusterError(f"A Ray node has fenlei {__version__}, and this machine {job.release}.")
    file = modelfile.parse(ray.get(job.content), job.path)
    info = structs.replace(
        file.info, thresholds=list(job.thresholds), best_threshold=job.best_threshold
    )
    return Classifier(replace(file, info=info), job.backend, threads=1)
