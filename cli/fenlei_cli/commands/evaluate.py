"""`fenlei eval`."""

import sys
from contextlib import closing, nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import msgspec
from cyclopts import Parameter, validators

from fenlei import modelfile
from fenlei._util.files import claimed_output, write_whole
from fenlei.classifier import Classifier, load
from fenlei.data import Dataset, read_labelled
from fenlei.data.inputs import is_model
from fenlei.errors import InputError
from fenlei.evaluation.comparison import Comparison, compare
from fenlei.evaluation.metrics import Outcome
from fenlei.evaluation.rows import is_training_data, read_for, with_off_topic, with_paths
from fenlei.evaluation.thresholds import coverage
from fenlei.spec import ModelInfo
from fenlei_cli.figures import print_comparison, print_coverage, print_evaluation
from fenlei_cli.reading import NO_READ_FLAGS, ReadFlags
from fenlei_cli.terminal import ProgressBar, remark

REGRESSION_STATUS = 3

_Flag = Annotated[bool, Parameter(show_default=False)]
_Share = Annotated[float | None, Parameter(validator=validators.Number(gte=0, lte=1))]


@Parameter(name="*", group="Training with --folds, as in `fenlei train`")
@dataclass(frozen=True, kw_only=True)
class TrainingFlags:
    multi_label: _Flag = False
    """A row may have several labels."""

    hierarchy: _Flag = False
    """Labels are paths of a tree."""

    arch: str = "fold"
    """The architecture."""

    preset: Literal["accurate", "fast"] = "accurate"
    """fast leaves out fold's convolution."""

    epochs: int | None = None
    """The most passes over the data."""

    min_precision: float | None = None
    """Answer "unsure" where that is needed to be right this often."""

    max_size: str | None = None
    """The largest model file allowed, such as 1MB."""

    seed: int = 0
    """Chooses the folds, and starts each training."""


_NO_TRAINING_FLAGS = TrainingFlags()


class _Judged(NamedTuple):
    data: Dataset
    info: ModelInfo
    outcome: Outcome
    comparison: Comparison | None = None
    # Each model's name and version.
    model: str | None = None
    old_model: str | None = None
    is_training_data: bool = False


def evaluate(
    files: list[Path],
    /,
    *,
    threshold: _Share = None,
    off_topic: Path | None = None,
    against: Path | None = None,
    folds: int | None = None,
    report: Path | None = None,
    language: Literal["en", "zh"] = "en",
    json: bool = False,
    force: bool = False,
    backend: str = "auto",
    training: TrainingFlags = _NO_TRAINING_FLAGS,
    read: ReadFlags = NO_READ_FLAGS,
) -> None:
    """Score a model on labelled data (eval MODEL DATA), or cross-validate (eval DATA --folds 5).

    Args:
        files: A model file or a run folder, and then labelled files. With --folds, only the latter.
        threshold: The score that a label needs, in place of the one in the model.
        off_topic: Texts that belong to no label, so the right answer to each is none.
        against: An older model. Shows what changed, and exits with status 3 if the new one is
            worse beyond noise, overall or on any label or level.
        folds: Train this many models, and score each on the rows that it did not see.
        report: Write a self-contained HTML page here.
        language: The report's language.
        json: Print JSON in place of tables.
        force: Replace an existing report.
        backend: What runs the model; `fenlei doctor` lists the choices.
    """
    _check_usage(files, folds, against, training)
    if report:
        from fenlei.evaluation.report import Subject, render  # a missing extra is said at once

    # A run folder is a fair place for a report.
    given = filter(None, [*files, against, off_topic])
    inputs = [
        path / modelfile.FILE_NAME if is_model(path) and path.is_dir() else path for path in given
    ]
    with claimed_output(report, force=force, inputs=inputs) if report else nullcontext():
        if folds is None:
            judged = _score(files[0], files[1:], against, off_topic, threshold, backend, read)
        else:
            judged = _cross_validate(files, folds, off_topic, threshold, training, read)
        data, info, outcome, comparison, model, old_model, seen = judged
        evaluation, table = outcome.evaluate(), coverage(outcome)
        if report:
            subject = Subject(info, data, model, old_model, folds, threshold, seen)
            write_whole(report, render(subject, outcome, table, comparison, language).encode())
    if json:
        fields = msgspec.structs.asdict(evaluation) | {"thresholds": table, "training_data": seen}
        fields |= {"against": comparison} if comparison else {"folds": folds} if folds else {}
        print(msgspec.json.encode(fields).decode())
    else:
        print_evaluation(evaluation, f"By cross-validation, in {folds} folds" if folds else None)
        print_coverage(table, evaluation.rows)
        if comparison:
            print_comparison(comparison, evaluation.rows)
    if seen:
        remark(
            f"{files[0]} was trained on these very rows, so the figures are too high. "
            "Use other rows, or leave out the model and add --folds 5."
        )
    if comparison and comparison.regressed:
        remark(f"fenlei: {files[0]} is worse than {against}, beyond noise.")
        sys.exit(REGRESSION_STATUS)


def _check_usage(
    files: list[Path], folds: int | None, against: Path | None, training: TrainingFlags
) -> None:
    if folds is not None:
        if against or any(map(is_model, files)):
            raise InputError("--folds trains its own models. Give it data, and no model.")
    elif len(files) < 2:
        raise InputError("eval takes a model and then labelled data, or data alone with --folds 5.")
    elif training != _NO_TRAINING_FLAGS:
        raise InputError("Training options are for --folds. A model already has its own.")


def _score(
    model: Path,
    files: list[Path],
    against: Path | None,
    off_topic: Path | None,
    threshold: float | None,
    backend: str,
    read: ReadFlags,
) -> _Judged:
    new = load(model, backend, threshold=threshold)
    old = load(against, backend, threshold=threshold) if against else None
    if old and old.info.multi_label != new.info.multi_label:
        raise InputError("--against: one model is multi-label and the other is not.")
    labelled = read_for(new.info, files, read)
    data = _completed(labelled, off_topic, read)
    outcome = _outcome(new, data)
    seen = is_training_data(new.info, labelled, outcome)
    judged = _Judged(data, new.info, outcome, model=_name(model, new), is_training_data=seen)
    if not (against and old):
        return judged
    if old.info.text_columns not in ((), new.info.text_columns):
        columns = ", ".join(old.info.text_columns)
        remark(f"{against} was trained on {columns}, but is given the new model's text.")
    comparison = compare(outcome, _outcome(old, data), data)
    return judged._replace(comparison=comparison, old_model=_name(against, old))


def _cross_validate(
    files: list[Path],
    folds: int,
    off_topic: Path | None,
    threshold: float | None,
    training: TrainingFlags,
    read: ReadFlags,
) -> _Judged:
    from fenlei_train.cross_validation import cross_validate
    from fenlei_train.settings import Settings

    several, levels = training.multi_label, training.hierarchy or None
    data = read_labelled(files, read, multi_label=several, hierarchy=levels, training=True)
    data = _completed(with_paths(data) if levels or data.hierarchy else data, off_topic, read)
    settings = Settings.of(asdict(training) | {"hierarchy": data.hierarchy})
    with closing(ProgressBar()) as bar:
        outcome, info = cross_validate(data, settings, folds, threshold=threshold, on_progress=bar)
    return _Judged(data, info, outcome)


def _completed(data: Dataset, off_topic: Path | None, read: ReadFlags) -> Dataset:
    remark(*data.notes)
    if not off_topic:
        return data
    from fenlei_train.rows.sources import read_more

    return with_off_topic(data, read_more(off_topic, read, data.text_columns))


def _outcome(classifier: Classifier, data: Dataset) -> Outcome:
    return Outcome(classifier.space, classifier.predict_proba(data.texts), data.labels)


def _name(path: Path, classifier: Classifier) -> str:
    return f"{modelfile.model_name(path)} ({classifier.version})"
