"""`fenlei train`, which trains and then exports."""

import re
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import fenlei_export
import fenlei_train
from fenlei.errors import InputError
from fenlei_cli.commands.export import Output, print_export
from fenlei_cli.reading import NO_READ_FLAGS, ReadFlags
from fenlei_cli.terminal import ProgressBar, remark
from fenlei_train.architectures import ARCHITECTURES
from fenlei_train.settings import PaperOptions, Preset

_ARCH_HELP = "\n\n".join(f"{name}: {entry.summary}." for name, entry in ARCHITECTURES.items())
_NO_PAPER_OPTIONS = PaperOptions()
# Help shows the options without a group first, and then the groups by name.
_TUNING = Parameter(group="Running and tuning")


def train(
    data: list[Path],
    /,
    *,
    output: Output,
    dev: Path | None = None,
    multi_label: bool = False,
    preset: Preset = "accurate",
    min_precision: float | None = None,
    max_size: str | None = None,
    force: bool = False,
    seed: Annotated[int, _TUNING] = 0,
    epochs: Annotated[int | None, _TUNING] = None,
    class_weight: Annotated[list[str] | None, _TUNING] = None,
    typos: Annotated[bool, _TUNING] = False,
    teacher: Annotated[str | None, _TUNING] = None,
    unlabelled: Annotated[Path | None, _TUNING] = None,
    device: Annotated[str, _TUNING] = "auto",
    profile: Annotated[str | None, _TUNING] = None,
    resume: Annotated[bool, _TUNING] = False,
    arch: Annotated[str, Parameter(help=_ARCH_HELP, group="The architecture")] = "fold",
    papers: PaperOptions = _NO_PAPER_OPTIONS,
    read: ReadFlags = NO_READ_FLAGS,
) -> None:
    """Train a classifier, and export it as OUTPUT/model.onnx.

    Args:
        data: Labelled files.
        output: The run folder to write.
        dev: Labelled rows to tune and report on. By default a tenth of DATA is held out.
        preset: fast leaves out fold's convolution: quicker to train and to run, and less accurate.
        seed: The same seed, data and machine give the same model.
        epochs: The most passes over the data. By default it follows from the data's size.
            Training ends sooner if half of them, and at least four, bring no gain on dev.
        multi_label: A row may have several labels.
        class_weight: LABEL=W: missing this label costs W times as much. May be repeated.
        typos: Also learn from each row with homophone typos, as a pinyin keyboard makes them.
        min_precision: Answer "unsure" where that is needed to be right this often, such as 0.95.
        max_size: The largest model file allowed, such as 1MB.
        teacher: A Hugging Face encoder, by name or folder, to fine-tune and learn from.
        unlabelled: More texts for the teacher to label.
        device: auto, cpu or cuda.
        profile: A memory budget to train within: a profile's name or a TOML file.
        resume: Go on with an interrupted run.
        force: Replace an existing run, once the new one is ready.
    """
    class_weights = dict(map(_class_weight, class_weight or []))
    size = _bytes(max_size) if max_size else None
    # Whatever export lacks is said now, not after training.
    exporter = fenlei_export.export
    import onnxruntime  # noqa: F401

    from fenlei_cli.commands.evaluate import print_evaluation

    exports = []
    with closing(ProgressBar()) as bar:
        trained = fenlei_train.train(
            data,
            output,
            dev=dev,
            read=read,
            force=force,
            resume=resume,
            report=remark,
            on_progress=bar,
            then=lambda draft: exports.append(exporter(draft)),
            arch=arch,
            preset=preset,
            seed=seed,
            epochs=epochs,
            multi_label=multi_label,
            class_weights=class_weights,
            typos=typos,
            min_precision=min_precision,
            max_size=size,
            teacher=teacher,
            unlabelled=unlabelled,
            device=device,
            profile=profile,
            **asdict(papers),
        )
    print_evaluation(trained.dev, "On the dev rows")
    print_export(replace(exports[0], path=output / exports[0].path.name))


def _class_weight(pair: str) -> tuple[str, float]:
    if not (match := re.fullmatch(r"(.+)=(\d*\.?\d+)", pair)):
        raise InputError(f"--class-weight takes LABEL=NUMBER, such as 投诉=3, not {pair!r}.")
    return match[1], float(match[2])


def _bytes(size: str) -> int:
    if not (match := re.fullmatch(r"(\d*\.?\d+) ?([KM])B?", size.upper())):
        raise InputError(f"--max-size takes a size such as 800KB or 1.5MB, not {size!r}.")
    return max(1, int(float(match[1]) * {"K": 1e3, "M": 1e6}[match[2]]))
