"""`fenlei predict`: a label for every row of a file, in order and in constant memory."""

import os
import sys
from collections.abc import Generator, Iterable
from contextlib import AbstractContextManager, closing, nullcontext
from functools import partial
from itertools import count, takewhile
from pathlib import Path
from typing import Annotated, Any, TextIO

from cyclopts import Parameter, validators

import fenlei
from fenlei._util.files import claimed_output
from fenlei._util.messages import printable
from fenlei.bulk.labelling import Labeller, Rows
from fenlei.data import writers
from fenlei.data.dataset import stream_texts
from fenlei.data.source import STDIN, is_ordinary_file
from fenlei.data.table import Chunk, Columns, Report, as_text, beside
from fenlei.errors import InputError
from fenlei_cli.reading import NO_READ_FLAGS, ReadFlags
from fenlei_cli.terminal import progress_bar, remark

_Labelled = Iterable[tuple[Chunk, list[str], Columns]]

_SHOWN_CHARACTERS = 60


def predict(
    model: Path,
    file: Annotated[Path, Parameter(allow_leading_hyphen=True)] = STDIN,
    /,
    *,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    force: bool = False,
    backend: str = "auto",
    threshold: float | None = None,
    top_k: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None,
    explain: bool = False,
    ray: str | None = None,
    read: ReadFlags = NO_READ_FLAGS,
) -> None:
    """Label every row of a file. Prints JSON Lines when piped.

    Parameters
    ----------
    model
        A model file or a run folder.
    file
        A data file or folder, or - for standard input.
    output
        Write to this .jsonl, .csv, .tsv, .xlsx or .parquet file.
    force
        Replace the output if it exists.
    backend
        auto, native, onnx, cuda or tensorrt.
    threshold
        The score that a label needs, in place of the one in the model.
    top_k
        Also give this many best labels, with their scores.
    explain
        Also give the parts of each text that speak most for its label.
    ray
        Score on the Ray cluster whose head is at this HOST:PORT.
    """
    with _claimed(output, model, file, force) if output else nullcontext():
        labeller = Labeller(fenlei.load(model, backend, threshold=threshold), top_k, explain)
        _predict(labeller, model, file, output, ray, read)


def _predict(
    labeller: Labeller,
    model: Path,
    file: Path,
    output: Path | None,
    ray: str | None,
    read: ReadFlags,
) -> None:
    if typed := file == STDIN and sys.stdin.isatty():
        if ray is not None:
            raise InputError("--ray needs a file, a folder or a pipe to read.")
        remark("Type a text and press Enter. Ctrl-C ends.")

    reports: list[Report] = []
    texts_in = partial(stream_texts, file, read, remembered=labeller.model.info.text_columns)
    rows: Rows = texts_in(reports, most_rows=labeller.chunk_rows)
    if output and output.suffix.lower() == ".xlsx":
        # Count first. A file is then read again; a pipe's rows have to be kept.
        if is_ordinary_file(file):
            for _ in _within_excel(texts_in([]), output):
                pass
        else:
            rows = list(_within_excel(rows, output))

    stdout = sys.stdout  # `stream_on` replaces it
    if ray is None:
        _write(labeller.stream(rows, read_ahead=not typed), output, stdout, quiet=typed)
    else:
        from fenlei.bulk.cluster import stream_on

        with stream_on(ray, labeller, model, rows) as labelled:
            _write(labelled, output, stdout, quiet=False)

    notes = [note for report in reports for note in report.notes()]
    remark(*notes, _summary(labeller) + (f" Wrote {output}." if output else ""))


def _summary(labeller: Labeller) -> str:
    info = labeller.model.info
    captions = {
        "empty": "With no text",
        "unsure": "Off topic or unsure" if info.off_topic else "With no label sure enough",
        "cut": f"Cut to the model's first {info.max_length} characters",
    }
    counts = labeller.counts
    parts = [f"{caption}: {counts[key]:,}." for key, caption in captions.items() if counts[key]]
    return " ".join([f"Rows: {counts['rows']:,}.", *parts])


def _write(labelled: _Labelled, output: Path | None, stdout: TextIO, *, quiet: bool) -> None:
    if output is None and stdout.isatty():
        for _, texts, results in labelled:
            _show(texts, results, stdout)
        return
    flat = output is not None and output.suffix.lower() in writers.SPREADSHEET_SUFFIXES
    with closing(_output_chunks(labelled, flat=flat, quiet=quiet)) as chunks:
        if output:
            writers.write_table(chunks, output)
        else:
            writers.write_json_lines(chunks, stdout.buffer)


def _claimed(output: Path, model: Path, file: Path, force: bool) -> AbstractContextManager[None]:
    writers.check_format(output)
    inputs = [model] if model.is_file() else []  # a run folder is a fair place for an output
    if file == STDIN:
        # As in `predict MODEL -o a.csv < a.csv`.
        is_stdin = output.exists() and os.path.samestat(output.stat(), os.fstat(sys.stdin.fileno()))
        inputs += [output] if is_stdin else []
    else:
        inputs.append(file)
    return claimed_output(output, force=force, inputs=inputs)


def _output_chunks(
    labelled: _Labelled, *, flat: bool, quiet: bool
) -> Generator[Columns, None, None]:
    with progress_bar(quiet=quiet) as bar:
        task = bar.add_task("Labelling", total=None)
        for chunk, _, results in labelled:
            yield beside(chunk.columns, _flattened(results) if flat else results)
            if chunk.done is not None:
                bar.update(task, total=1, completed=chunk.done)


def _within_excel(rows: Rows, output: Path) -> Rows:
    total = 0
    for chunk, texts in rows:
        total += len(chunk)
        writers.check_fits_excel(total, output)
        yield chunk, texts


def _flattened(results: Columns) -> Columns:
    """Lists joined by `|`, for a spreadsheet's cells."""
    return {
        name: [_joined(cell) for cell in cells] if cells and isinstance(cells[0], list) else cells
        for name, cells in results.items()
    }


def _joined(items: list[Any]) -> str:
    return "|".join(as_text(getattr(item, "text", item)) for item in items)


def _show(texts: list[str], results: Columns, stdout: TextIO) -> None:
    flat = _flattened(results)
    for index, text in enumerate(texts):
        row = {name: cells[index] for name, cells in results.items()}
        if len(text) > _SHOWN_CHARACTERS:
            text = text[:_SHOWN_CHARACTERS] + "…"
        scores = row["score"] if isinstance(row["score"], list) else [row["score"] or 0]
        parts = [flat["label"][index] or "(none)", "|".join(f"{s:.2f}" for s in scores), text]
        top = zip(row.get("top_labels", ()), row.get("top_scores", ()), strict=True)
        parts.append(_levels(row))
        parts.append(", ".join(f"{label} {score:.2f}" for label, score in top))
        if row.get("spans"):
            parts.append(f"because of: {flat['spans'][index]}")
        if row.get("cut"):
            parts.append("(cut)")
        print(printable("  ".join(filter(None, parts))), file=stdout, flush=True)


def _levels(row: dict[str, Any]) -> str:
    """Each path of a tree's answer, as `报修 0.98 > 停电 0.91`."""
    names = takewhile(row.__contains__, (f"level_{depth}" for depth in count(1)))
    levels = [(row[name], row[f"{name}_score"]) for name in names]
    paths = [levels]
    if isinstance(row["label"], list):
        paths = list(map(list, zip(*(zip(*level, strict=True) for level in levels), strict=True)))
    shown = (" > ".join(f"{name} {score:.2f}" for name, score in path if name) for path in paths)
    return "; ".join(shown)
