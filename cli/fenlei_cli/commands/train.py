"""`fenlei train`, which trains and then exports."""

from contextlib import closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import fenlei_export
import fenlei_train
from fenlei.spec import AlphabetName
from fenlei_cli.commands.export import Output, print_export
from fenlei_cli.reading import NO_READ_FLAGS, ReadFlags
from fenlei_cli.terminal import ProgressBar, remark
from fenlei_train.architectures import ARCHITECTURES
from fenlei_train.settings import Device, Preset, Symbols, Vectors

_ARCH_HELP = "\n\n".join(f"{name}: {entry.summary}." for name, entry in ARCHITECTURES.items())
# Help shows the options without a group first, and then the groups by name.
_TUNING = Parameter(group="Running and tuning")
_Flag = Annotated[bool, Parameter(show_default=False)]


@Parameter(name="*", group="The papers' architectures (all but fold)")
@dataclass(frozen=True, kw_only=True)
class PaperOptions:
    alphabet: AlphabetName = "hanzi"
    """What Chinese text is read as: characters, words, or pinyin as zho1ng (a) or zhong1 (b)."""

    symbols: Symbols = 42
    """The size of the pinyin alphabet. The larger has all of ASCII's punctuation."""

    segment: _Flag = False
    """Put spaces between words, and in pinyin only there."""

    augment: _Flag = False
    """Train on each row in both pinyin formats."""

    vectors: Vectors = "learned"
    """Each symbol's vector: learned with the network, or made from the training rows and fixed."""

    dimensions: int | None = None
    """The length of those vectors. By default 1024 for one-hot-pca and 50 for word2vec."""

    no_shuffle: _Flag = False
    """Leave out Falcon's channel shuffle."""


_NO_PAPER_OPTIONS = PaperOptions()


def train(
    data: list[Path] | None = None,
    /,
    *,
    output: Output,
    dev: Path | None = None,
    multi_label: bool = False,
    hierarchy: bool = False,
    labels: Path | None = None,
    off_topic: Path | None = None,
    unlabelled: Path | None = None,
    preset: Preset = "accurate",
    min_precision: float | None = None,
    max_size: str | None = None,
    force: bool = False,
    seed: Annotated[int, _TUNING] = 0,
    epochs: Annotated[int | None, _TUNING] = None,
    class_weight: Annotated[list[str] | None, _TUNING] = None,
    typos: Annotated[bool, _TUNING] = False,
    no_cleaning: Annotated[bool, _TUNING] = False,
    teacher: Annotated[str | None, _TUNING] = None,
    device: Annotated[Device, _TUNING] = "auto",
    profile: Annotated[str | None, _TUNING] = None,
    resume: Annotated[bool, _TUNING] = False,
    arch: Annotated[str, Parameter(help=_ARCH_HELP, group="The architecture")] = "fold",
    papers: PaperOptions = _NO_PAPER_OPTIONS,
    read: ReadFlags = NO_READ_FLAGS,
) -> None:
    """Train a classifier, and export it as OUTPUT/model.onnx.

    Args:
        data: Labelled files. With --labels there need be none.
        output: The run folder to write.
        dev: Labelled rows to tune and report on. By default they are taken from DATA.
        preset: fast leaves out fold's convolution: quicker to train and to run, and less accurate.
        seed: The same seed, data and machine give the same model.
        epochs: The most passes over the data. By default it follows from the data's size.
            Training ends sooner if half of them, and at least four, bring no gain on dev.
        multi_label: A row may have several labels.
        hierarchy: Labels are paths of a tree, as parent##child or from a repeated --label-column.
        labels: A file of label names, one a row, each with any descriptions or keywords after it.
        off_topic: Texts that belong to no label. Texts like them then get none.
        no_cleaning: Read texts as they are, with their spaces, markup, links and signatures.
        class_weight: LABEL=W: missing this label costs W times as much. May be repeated.
        typos: Also learn from each row with homophone typos, as a pinyin keyboard makes them.
        min_precision: Answer "unsure" where that is needed to be right this often, such as 0.95.
        max_size: The largest model file allowed, such as 1MB.
        teacher: A Hugging Face encoder, by name or folder, to learn from.
        unlabelled: More texts to learn from, with or without a teacher.
        device: auto uses a GPU if one works.
        profile: A memory budget to train within: a profile's name or a TOML file.
        resume: Go on with an interrupted run.
        force: Replace an existing run, once the new one is ready.
    """
    options = locals() | asdict(papers)
    del options["papers"]
    # Whatever export lacks is said now, not after training.
    exporter = fenlei_export.export
    import onnxruntime  # noqa: F401

    from fenlei.modelfile import FILE_NAME
    from fenlei_cli.figures import print_evaluation

    exports = []
    with closing(ProgressBar()) as bar:
        trained = fenlei_train.train(
            **options,
            report=remark,
            on_progress=bar,
            then=lambda run, draft: exports.append(exporter(run, draft / FILE_NAME)),
        )
    if trained.dev:
        estimated = trained.run.info.training["cross_validated"]
        title = "By cross-validation: of models that had not seen these rows" if estimated else None
        print_evaluation(trained.dev, title or "On the dev rows")
    print_export(replace(exports[0], path=output / FILE_NAME))
