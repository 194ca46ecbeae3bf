"""`fenlei bench`."""

import re
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import Annotated

import msgspec
from cyclopts import Parameter

from fenlei._util.files import claimed_output
from fenlei._util.messages import printable
from fenlei.errors import InputError
from fenlei_bench.local import backends_for, measure_model
from fenlei_bench.remote import measure_server
from fenlei_bench.rows import Grid, Row
from fenlei_cli.connecting import ConnectFlags
from fenlei_cli.terminal import print_table, results

SWEEP = (1, 2, 4, 8, 16, 32, 64)

_SEVERAL = Parameter(consume_multiple=True)
_SERVER = Parameter(group="For an address")

# For each field of a row, its heading and its format.
_COLUMNS = {
    "length": ("length", "{:,}"),
    "batch": ("batch", "{:,}"),
    "concurrency": ("callers", "{:,}"),
    "rate": ("sent/s", "{:,.0f}"),
    "p50_ms": ("p50 ms", "{:,.3f}"),
    "p95_ms": ("p95 ms", "{:,.3f}"),
    "p99_ms": ("p99 ms", "{:,.3f}"),
    "texts_per_second": ("texts/s", "{:,.0f}"),
    "peak_memory_mb": ("peak MB", "{:,.0f}"),
    "peak_gpu_mb": ("GPU MB", "{:,.0f}"),
    "errors": ("errors", "{}"),
}


def bench(
    targets: list[str],
    /,
    *,
    batch: Annotated[tuple[int, ...], _SEVERAL] = (),
    length: Annotated[tuple[int, ...], _SEVERAL] = (),
    seconds: float = 1,
    backend: str | None = None,
    profile: str | None = None,
    json: bool = False,
    plot: Path | None = None,
    force: bool = False,
    model: Annotated[str, _SERVER] = "",
    concurrency: Annotated[tuple[int, ...], _SEVERAL, _SERVER] = (),
    sweep: Annotated[bool, _SERVER] = False,
    rate: Annotated[tuple[float, ...], _SEVERAL, _SERVER] = (),
    credentials: ConnectFlags | None = None,
) -> None:
    """Measure latency, texts a second, memory and load time.

    Parameters
    ----------
    targets
        Model files, run folders, or addresses of servers such as 127.0.0.1:50051.
    batch
        Texts in a call. Default: 1 32 256, or only 1 with several callers or a rate.
    length
        Characters in a text. Default: 20 300, or only 20 with several callers or a rate.
    seconds
        How long to measure each row.
    backend
        What runs a model file. Default: all, which is each that works here in turn.
    profile
        A memory budget: edge-4gb, edge-3gb, cpu-small or a TOML file.
    json
        Print JSON.
    plot
        Draw latency against throughput in this .png, .svg or .pdf file.
    force
        Replace the plot if it exists.
    model
        The model's name, if several are served.
    concurrency
        Numbers of callers to try. Each waits for its reply before it calls again.
    sweep
        Try 1, 2, 4 ... 64 callers.
    rate
        Calls a second to try, sent whether or not the replies keep up. Latency counts from the
        time at which each was due.
    """
    concurrency = concurrency or (SWEEP if sweep else ())
    usual = Grid((1,), (20,)) if concurrency or rate else Grid()
    grid = Grid(batch or usual.batch, length or usual.length, seconds)
    if plot:
        from fenlei_bench.plot import plot_rows

        if plot.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise InputError(f"{plot}: a plot's name must end in .png, .svg or .pdf.")

    addresses = {t for t in targets if re.fullmatch(r".+:\d+", t) and not Path(t).exists()}
    if addresses and (backend or profile):
        raise InputError("--backend and --profile are for model files. A server has its own.")
    if addresses != set(targets) and (model or concurrency or rate):
        raise InputError("--model, --concurrency, --sweep and --rate need a server's address.")

    def tables(target: str) -> Iterator[list[Row]]:
        if target in addresses:
            yield measure_server(
                target,
                grid,
                model=model,
                concurrency=concurrency or (() if rate else (1,)),
                rate=rate,
                credentials=credentials,
            )
        else:
            for name in backends_for(Path(target), backend or "all"):
                yield measure_model(Path(target), name, grid, profile=profile)

    with claimed_output(plot, force=force) if plot else nullcontext():
        rows: list[Row] = []
        for table in chain.from_iterable(map(tables, targets)):
            rows += table
            if not json:
                _print_rows(table)
        if json:
            print(msgspec.json.encode({"rows": rows}).decode())
        if plot:
            plot_rows(rows, plot)


def _print_rows(rows: Sequence[Row]) -> None:
    """One table, for the rows of one model on one backend."""
    shown = [name for name in _COLUMNS if any(getattr(row, name) for row in rows)]
    first = rows[0]
    loaded = f"loaded in {first.load_seconds:.2f} s"
    results.print(
        printable(f"{first.target}: {first.precision}, {first.backend} backend, {loaded}")
    )
    print_table(
        [_COLUMNS[name][0] for name in shown],
        ([_COLUMNS[n][1].format(v) if (v := getattr(r, n)) else "" for n in shown] for r in rows),
    )
