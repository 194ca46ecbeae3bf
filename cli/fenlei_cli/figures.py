"""A model's figures as tables, for `train` and `eval`."""

from collections.abc import Sequence

from fenlei.evaluation.comparison import Comparison
from fenlei.evaluation.intervals import with_interval
from fenlei.evaluation.metrics import Evaluation
from fenlei.evaluation.thresholds import Coverage
from fenlei_cli.terminal import print_table, results

_SHOWN_FLIPS = 20


def print_evaluation(evaluation: Evaluation, title: str | None = None) -> None:
    print_table(
        ["label", "rows", "precision", "recall", "F1"],
        (
            [name, score.rows, f"{score.precision:.1%}", f"{score.recall:.1%}", f"{score.f1:.1%}"]
            for name, score in evaluation.labels.items()
        ),
        title,
    )
    accuracy = with_interval(evaluation.accuracy, evaluation.rows, "95% interval ")
    results.print(
        f"{evaluation.rows} rows: accuracy {accuracy}, "
        f"macro-F1 {evaluation.macro_f1:.1%}, micro-F1 {evaluation.micro_f1:.1%}, "
        f"calibration error {evaluation.calibration_error:.3f}"
    )
    if evaluation.answered < 1:
        results.print(
            f"{evaluation.answered:.1%} of rows were given a label, "
            f"and {evaluation.precision:.1%} of those labels were right."
        )
    if evaluation.off_topic_rows:
        results.print(
            f"{evaluation.turned_away} of the {evaluation.off_topic_rows} rows that belong to no "
            "label were rightly given none."
        )
    if evaluation.unknown_labels:
        names = ", ".join(map(repr, evaluation.unknown_labels))
        results.print(f"Counted as errors, because the model has no such label: {names}")
    if evaluation.levels:
        print_table(
            ["level", "rows", "accuracy (95% interval)", "macro-F1", "micro-F1"],
            (
                [
                    depth,
                    level.rows,
                    with_interval(level.accuracy, evaluation.rows),
                    f"{level.macro_f1:.1%}",
                    f"{level.micro_f1:.1%}",
                ]
                for depth, level in enumerate(evaluation.levels, 1)
            ),
            "\nBy level",
        )


def print_coverage(table: Sequence[Coverage], rows: int) -> None:
    partly = ["partly right"] * any(one.partly_right for one in table)
    print_table(
        ["threshold", "answered", "right", *partly, "wrong", "right, of answered"],
        (
            [
                one.threshold,
                f"{one.answered} ({one.answered / rows:.1%})",
                one.right,
                *[one.partly_right] * len(partly),
                one.wrong,
                with_interval(one.right / one.answered, one.answered) if one.answered else "",
            ]
            for one in table
        ),
        "\nRows at each --threshold",
    )


def print_comparison(comparison: Comparison, rows: int) -> None:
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
        f"Old accuracy {with_interval(comparison.old_accuracy, rows, '95% interval ')}. "
        f"{comparison.gained} rows became right and {comparison.lost} became wrong."
    )
    for depth, level in enumerate(comparison.levels, 1):
        results.print(
            f"Level {depth}: old accuracy {with_interval(level.old_accuracy, rows)}, "
            f"{level.gained} gained and {level.lost} lost."
            + (" Worse beyond noise." if level.regressed else "")
        )
