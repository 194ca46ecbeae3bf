"""`fenlei suggest`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import fenlei
from fenlei._util.files import claimed_output
from fenlei.bulk import suggesting
from fenlei.data import writers
from fenlei_cli.reading import NO_READ_FLAGS, ReadFlags
from fenlei_cli.terminal import ProgressBar, remark


def suggest(
    model: Path,
    unlabelled: Annotated[Path, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    count: Annotated[int, Parameter(name=["--count", "-n"])] = 100,
    labelled: list[Path] | None = None,
    force: bool = False,
    backend: str = "auto",
    read: ReadFlags = NO_READ_FLAGS,
) -> None:
    """Choose the texts that are most worth labelling, and write them to a workbook to fill in.

    Args:
        model: A model file or a run folder.
        unlabelled: A file or folder of texts, or - for standard input.
        output: The .xlsx file to write. A .csv file has no drop-down list.
        count: How many texts to choose.
        labelled: A file whose texts are left out, such as the training data. May be repeated.
        force: Replace the output if it exists.
        backend: auto, native, onnx, cuda or tensorrt.
    """
    writers.check_format(output)
    # A run folder is a fair place for an output.
    inputs = [unlabelled, *(labelled or ()), *filter(Path.is_file, [model])]
    with claimed_output(output, force=force, inputs=inputs), closing(ProgressBar()) as bar:
        loaded = fenlei.load(model, backend)
        found = suggesting.suggest(
            loaded, unlabelled, count, labelled=labelled or (), read=read, on_progress=bar
        )
        suggesting.write_suggestions(loaded, found.table, output)
    remark(
        *found.notes,
        f"Wrote {len(found.table['fenlei_row']):,} of {found.pool_rows:,} texts to {output}. "
        "Fill in the empty column, and train on this file beside the earlier ones. "
        "Rows that are left empty are not learnt.",
    )
