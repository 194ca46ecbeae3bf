"""`fenlei export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

import fenlei_export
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
    tolerance: float | None = None,
    profile: str | None = None,
    sm: Annotated[tuple[int, ...], Parameter(consume_multiple=True)] = (),
    force: bool = False,
) -> None:
    """Export a run folder as a model file, a TensorRT engine or a Triton repository.

    Args:
        run: A folder that `fenlei train` wrote.
        output: The file to write, or for triton the repository's folder.
        precision: The default is fp16 for an engine, int8 for fold, and otherwise fp32.
        target: What to write. `fenlei serve` takes onnx, and builds its own engines.
        tolerance: The most points of dev accuracy to lose. The default is 0.1 for fp16 and 0.3
            for int8, beyond what chance explains.
        profile: The memory budget that sizes the batches of an engine or a repository.
        sm: Compute capabilities to build an engine for, such as 75 86. Needs TensorRT-RTX.
        force: Replace an existing output.
    """
    exported = fenlei_export.export(
        run,
        output,
        precision=precision,
        target=target,
        tolerance=tolerance,
        profile=profile,
        sm=sm,
        compare=True,
        force=force,
    )
    print_export(exported)


def print_export(exported: "Exported") -> None:
    results.print(f"Wrote {exported.path}: {exported.size / 1e6:.2f} MB, {exported.precision}.")
    if exported.target == "tensorrt":
        results.print("The engine was built, not run. What follows is of the graph that it holds.")
    for agreement in exported.agreements:
        results.print(
            f"On the {agreement.backend} backend, {agreement.same_label:.1%} of labels equal "
            f"PyTorch's; scores differ by {agreement.largest_gap:.1g} at most."
        )
    if exported.costs:
        changes = ["", f"{exported.agreements[-1].accuracy_change:+.2f} points"]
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
