"""`fenlei export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

import fenlei_export
from fenlei_cli.reading import NO_READ_FLAGS, ReadFlags
from fenlei_cli.terminal import print_table, results

if TYPE_CHECKING:
    from fenlei_export.exporting import Exported

Output = Annotated[Path, Parameter(alias="-o")]


def export(
    run: Path,
    /,
    *,
    output: Output,
    precision: Literal["fp32", "fp16", "int8"] | None = None,
    target: Literal["onnx", "tensorrt", "triton"] = "onnx",
    threshold: float | None = None,
    dev: Path | None = None,
    tolerance: float | None = None,
    profile: str | None = None,
    sm: Annotated[tuple[int, ...], Parameter(consume_multiple=True)] = (),
    info_json: bool = False,
    force: bool = False,
    read: ReadFlags = NO_READ_FLAGS,
) -> None:
    """Export a run folder as a model file, a TensorRT engine or a Triton repository.

    Args:
        run: A folder that `fenlei train` wrote.
        output: The file to write, or for triton the repository's folder.
        precision: The default is fp16 for an engine, int8 for fold, and otherwise fp32.
        target: What to write. `fenlei serve` takes onnx, and builds its own engines.
        threshold: The score that a label needs, in place of the one that training chose.
        dev: Labelled rows that were not trained on, to check accuracy and calibrate int8 on.
        tolerance: The most points of dev accuracy to lose. The default is 0.1 for fp16 and 0.3
            for int8, beyond what chance explains.
        profile: The memory budget that sizes the batches of an engine or a repository.
        sm: Compute capabilities to build an engine for, such as 75 86. Needs TensorRT-RTX.
        info_json: Also write what `fenlei info --json` prints, beside the model.
        force: Replace an existing output.
    """
    print_export(fenlei_export.export(**locals(), compare=True))


def print_export(exported: "Exported") -> None:
    results.print(f"Wrote {exported.path}: {exported.size / 1e6:.2f} MB, {exported.precision}.")
    if exported.target == "tensorrt":
        results.print("The engine was built, not run. What follows is of the graph that it holds.")
    for agreement in exported.agreements:
        results.print(
            f"On the {agreement.backend} backend, {agreement.same_label:.1%} of labels equal "
            f"PyTorch's; scores differ by {agreement.largest_gap:.1g} at most."
        )
    if (lost := exported.agreements[-1].accuracy_change) is None:
        results.print(
            "Those were made-up texts: there were no unseen rows to check accuracy on. "
            "`fenlei export --dev FILE` takes some."
        )
    if exported.costs:
        changes = ["", "not checked" if lost is None else f"{lost:+.2f} points"]
        print_table(
            ["precision", "MB", "dev accuracy", "µs a text, alone", "in bulk"],
            (
                [
                    cost.precision,
                    f"{cost.size / 1e6:.2f}",
                    change,
                    f"{cost.seconds_alone * 1e6:.1f}",
                    f"{cost.seconds_in_bulk * 1e6:.1f}",
                ]
                for cost, change in zip(exported.costs, changes, strict=True)
            ),
            title=f"On the {exported.costs[0].backend} backend, with one CPU thread",
        )
