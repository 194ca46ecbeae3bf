"""Parquet, in and out. Polars is slow to import, so it is imported when it is needed."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from fenlei.data.source import Source
from fenlei.data.table import Chunk, Columns, Table, as_text
from fenlei.errors import OutputError

if TYPE_CHECKING:
    import polars as pl


def matches(source: Source) -> bool:
    return source.head.startswith(b"PAR1\x15") or source.suffix == ".parquet"


def read(source: Source) -> Iterator[Table]:
    yield Table(source.report, _chunks(source))


def _chunks(source: Source) -> Iterator[Chunk]:
    import polars as pl

    report = source.report
    report.unit = "row"
    report.choices.append("Parquet")
    file = source.seekable()
    try:
        frame = pl.scan_parquet(file, glob=False, hive_partitioning=False)
        names = frame.collect_schema().names()
        total, start = frame.select(pl.len()).collect().item(), 1
        yield Chunk([], {name: [] for name in names})
        for part in frame.collect_batches(chunk_size=report.rows_per_chunk(len(names))):
            source.count_unpacked(int(part.estimated_size()))
            numbers = range(start, start := start + len(part))
            yield Chunk(numbers, part.to_dict(as_series=False), (start - 1) / max(total, 1))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise report.error(f"is a damaged or cut-off Parquet file ({cause}).") from error


def write_parquet(chunks: Iterable[Columns], path: Path) -> None:
    import polars as pl

    # A column's type is known only once all of it is seen, so chunks wait on disk until then.
    with TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        try:
            parts: list[pl.LazyFrame] = []
            for columns in chunks:
                part = Path(folder, f"{len(parts)}.parquet")
                frame = pl.DataFrame({name: _series(cells) for name, cells in columns.items()})
                frame.write_parquet(part)
                parts.append(pl.scan_parquet(part, glob=False))
            pl.concat(parts, how="diagonal_relaxed", parallel=False).sink_parquet(path)
        except pl.exceptions.PolarsError as error:
            cause = str(error).partition("\n")[0]
            raise OutputError(f"{cause}.") from error


def _series(cells: list[Any]) -> "pl.Series":
    """Cells of one plain type, or lists of them, keep it. Any mixture becomes text."""
    import polars as pl

    kinds = set(map(type, cells)) - {type(None)}
    if kinds == {list}:
        kinds = {type(item) for cell in cells for item in cell or ()} - {type(None)}
    if kinds <= {int, float} or (len(kinds) == 1 and not kinds & {dict, list}):
        try:
            return pl.Series(cells, dtype=pl.Float64 if len(kinds) > 1 else None)
        except (TypeError, OverflowError, RuntimeError):
            pass  # such as whole numbers past 128 bits
    return pl.Series([cell if cell is None else as_text(cell) for cell in cells], dtype=pl.String)
