"""An evaluation as one HTML page that needs no other file and runs no script.

Users' labels and texts appear only in the page's own escaped HTML, never in the plots. So the
browser's fonts draw all Chinese, whatever fonts this machine has.
"""

import base64
import io
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure

from fenlei.data import Dataset
from fenlei.evaluation.metrics import Bin, Outcome
from fenlei.spec import ModelInfo

_WORST_ERRORS = 50
_MATRIX_LABELS = 25


def render(title: str, info: ModelInfo, outcome: Outcome, data: Dataset) -> str:
    """The page for a model's `outcome` on `data`: scores, plots, confusions and worst errors."""
    evaluation = outcome.evaluate()
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["percent"] = "{:.1%}".format
    return environment.get_template("page.html").render(
        title=title,
        info=info,
        evaluation=evaluation,
        curves=_learning_curves(info.training.get("epochs", [])),
        reliability=_reliability(evaluation.reliability),
        matrix=_confusion(outcome),
        errors=_worst_errors(outcome, data),
    )


def _confusion(outcome: Outcome) -> dict[str, Any]:
    """Counts of (true label, given label), for the labels that are confused the most.

    With several labels a row, a missed label is paired with each wrongly given one.
    """
    truth, chosen = outcome.truth, outcome.chosen
    missed, extra = truth & ~chosen, chosen & ~truth
    mistakes = missed.sum(axis=0) + extra.sum(axis=0)
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:_MATRIX_LABELS])
    counts = missed[:, shown].T.astype(np.float64) @ extra[:, shown]
    counts += np.diag((truth & chosen).sum(axis=0)[shown])
    totals = np.maximum(truth.sum(axis=0)[shown], 1)
    return {
        "names": [outcome.names[index] for index in shown],
        "counts": counts.astype(int).tolist(),
        "shades": np.sqrt(counts / totals[:, None]).round(2).tolist(),
        "partial": len(shown) < len(outcome.names),
    }


def _worst_errors(outcome: Outcome, data: Dataset) -> list[dict[str, Any]]:
    """Wrong rows, by how far a score lies from the truth."""
    truth = outcome.truth[:, : outcome.scores.shape[1]]
    gaps = np.abs(outcome.scores - truth).sum(axis=1)
    wrong = np.flatnonzero(~outcome.right)
    return [
        {
            "row": data.rows[row],
            "text": data.texts[row],
            "truth": data.labels[row],
            "given": outcome.labels_of(outcome.chosen[row]),
            "score": outcome.scores[row].max(),
        }
        for row in wrong[np.argsort(-gaps[wrong], kind="stable")[:_WORST_ERRORS]]
    ]


def _learning_curves(epochs: list[dict[str, float]]) -> str:
    figure = Figure(figsize=(7.2, 3), layout="constrained")
    loss, score = figure.subplots(1, 2)
    numbers = range(1, len(epochs) + 1)
    loss.plot(numbers, [epoch["train_loss"] for epoch in epochs], ".-", label="train")
    loss.plot(numbers, [epoch["dev_loss"] for epoch in epochs], ".-", label="dev")
    loss.set(xlabel="epoch", ylabel="loss")
    loss.legend()
    score.plot(numbers, [100 * epoch["dev_score"] for epoch in epochs], "C1.-")
    score.set(xlabel="epoch", ylabel="dev score (%)")
    return _data_uri(figure)


def _reliability(bins: list[Bin]) -> str:
    figure = Figure(figsize=(3.6, 3), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="lightgrey", zorder=0)
    total = sum(part.rows for part in bins)
    areas = [8 + 300 * part.rows / total for part in bins]
    axes.scatter([part.score for part in bins], [part.accuracy for part in bins], areas)
    axes.set(xlabel="score", ylabel="share that was right")
    return _data_uri(figure)


def _data_uri(figure: Figure) -> str:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
