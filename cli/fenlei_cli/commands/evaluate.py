"""`fenlei eval`."""

import sys
from pathlib import Path

import msgspec

from fenlei._util.files import check_output, write_whole
from fenlei._util.terminal import remark
from fenlei.classifier import Classifier, load
from fenlei.data import Dataset, read_labelled
from fenlei.errors import InputError
from fenlei.evaluation.comparison import compare, print_comparison
from fenlei.evaluation.metrics import Outcome, print_evaluation
from fenlei.modelfile import FILE_NAME
from fenlei_cli.reading import NO_READ_FLAGS, ReadFlags

REGRESSION_STATUS = 3


def evaluate(
    model: Path,
    data: list[Path],
    /,
    *,
    against: Path | None = None,
    report: Path | None = None,
    json: bool = False,
    force: bool = False,
    backend: str = "auto",
    read: ReadFlags = NO_READ_FLAGS,
) -> None:
    """Score a model on labelled data.

    Args:
        model: A model file or a run folder.
        data: Labelled files.
        against: An older model. Shows what changed, and exits with status 3 if the new one is
            worse beyond noise, overall or on any label.
        report: Write a self-contained HTML page here.
        json: Print JSON in place of tables.
        force: Replace an existing report.
        backend: What runs the model; `fenlei doctor` lists the choices.
    """
    if report:
        from fenlei.evaluation.report import render

        models = [path / FILE_NAME if path.is_dir() else path for path in (model, against) if path]
        check_output(report, force=force, inputs=[*models, *data])
    classifier = load(model, backend)
    old = load(against, backend) if against else None
    if old and old.info.multi_label != classifier.info.multi_label:
        raise InputError("--against: one model is multi-label and the other is not.")
    dataset = read_labelled(data, read, multi_label=classifier.info.multi_label)
    remark(*dataset.notes)

    outcome = _outcome(classifier, dataset)
    evaluation = outcome.evaluate()
    comparison = compare(outcome, _outcome(old, dataset), dataset) if old else None
    if report:
        write_whole(report, render(model.name, classifier.info, outcome, dataset).encode())
    if json:
        fields = msgspec.structs.asdict(evaluation) | ({"against": comparison} if old else {})
        print(msgspec.json.encode(fields).decode())
    else:
        print_evaluation(evaluation)
        if comparison:
            print_comparison(comparison)
    if comparison and comparison.regressed:
        remark(f"fenlei: {model} is worse than {against}, beyond noise.")
        sys.exit(REGRESSION_STATUS)


def _outcome(classifier: Classifier, dataset: Dataset) -> Outcome:
    return Outcome(classifier.decider, classifier.predict_proba(dataset.texts), dataset.labels)
