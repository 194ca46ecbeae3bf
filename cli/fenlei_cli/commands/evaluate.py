"""`fenlei eval`."""

import sys
from pathlib import Path

import msgspec

from fenlei._util.files import check_output, write_whole
from fenlei.classifier import Classifier, load
from fenlei.data import Dataset, read_labelled
from fenlei.errors import InputError
from fenlei.evaluation.comparison import Comparison, compare
from fenlei.evaluation.metrics import Evaluation, Outcome
from fenlei.modelfile import FILE_NAME
from fenlei_cli.reading import NO_READ_FLAGS, ReadFlags
from fenlei_cli.terminal import print_table, remark, results

REGRESSION_STATUS = 3

_SHOWN_FLIPS = 20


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
            _print_comparison(comparison)
    if comparison and comparison.regressed:
        remark(f"fenlei: {model} is worse than {against}, beyond noise.")
        sys.exit(REGRESSION_STATUS)


def _outcome(classifier: Classifier, dataset: Dataset) -> Outcome:
    return Outcome(classifier.space, classifier.predict_proba(dataset.texts), dataset.labels)


def print_evaluation(evaluation: Evaluation, title: str | None = None) -> None:
    print_table(
        ["label", "rows", "precision", "recall", "F1"],
        (
            [name, score.rows, f"{score.precision:.1%}", f"{score.recall:.1%}", f"{score.f1:.1%}"]
            for name, score in evaluation.labels.items()
        ),
        title,
    )
    results.print(
        f"{evaluation.rows} rows: accuracy {evaluation.accuracy:.1%}, "
        f"macro-F1 {evaluation.macro_f1:.1%}, micro-F1 {evaluation.micro_f1:.1%}, "
        f"calibration error {evaluation.calibration_error:.3f}"
    )
    if evaluation.answered < 1:
        results.print(
            f"{evaluation.answered:.1%} of rows were given a label, "
            f"and {evaluation.precision:.1%} of those labels were right."
        )
    if evaluation.unknown_labels:
        names = ", ".join(map(repr, evaluation.unknown_labels))
        results.print(f"Counted as errors, because the model has no such label: {names}")


def _print_comparison(comparison: Comparison) -> None:
    print_table(
        ["label", "old F1", "new F1", "change", "lost", "gained", ""],
        (
            [
                name,
                f"{change.old_f1:.1%}",
                f"{change.new_f1:.1%}",
                f"{100 * (change.new_f1 - change.old_f1):+.1f}",
                change.lost,
                change.gained,
                "worse beyond noise" if change.regressed else "",
            ]
            for name, change in comparison.labels.items()
        ),
        "\nAgainst the old model",
    )
    if shown := comparison.flips[:_SHOWN_FLIPS]:
        print_table(
            ["row", "truth", "old", "new", "text"],
            (
                [flip.row, *map("|".join, (flip.truth, flip.old, flip.new)), flip.text[:60]]
                for flip in shown
            ),
            f"\n{len(shown)} of {len(comparison.flips)} changed answers (--json lists all)",
        )
    results.print(
        f"Old accuracy {comparison.old_accuracy:.1%}. "
        f"{comparison.gained} rows became right and {comparison.lost} became wrong."
    )
