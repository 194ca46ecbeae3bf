"""An evaluation as one HTML page that needs no other file and runs no script.

Users' labels and texts appear only in the page's own escaped HTML, never in the plots. So the
browser's fonts draw all Chinese, whatever fonts this machine has.
"""

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure

from fenlei.data import Dataset
from fenlei.evaluation.comparison import Comparison
from fenlei.evaluation.intervals import with_interval
from fenlei.evaluation.metrics import Bin, Outcome
from fenlei.evaluation.thresholds import Coverage
from fenlei.spec import ModelInfo

_Translate = Callable[[str, str], str]  # chooses between English and Chinese words

_SHOWN_ROWS = 50
_MATRIX_LABELS = 25


class Subject(NamedTuple):
    """What was evaluated, and on what."""

    info: ModelInfo
    data: Dataset
    model: str | None = None  # its name; cross-validation has no one model
    old_model: str | None = None
    folds: int | None = None
    threshold: float | None = None  # if it is not the model's own
    is_training_data: bool = False


def render(
    subject: Subject,
    outcome: Outcome,
    thresholds: Sequence[Coverage],
    comparison: Comparison | None = None,
    language: Literal["en", "zh"] = "en",
) -> str:
    """The page for an `outcome`: scores, thresholds, changes, plots, confusions and errors."""

    def translate(english: str, chinese: str) -> str:
        return chinese if language == "zh" else english

    evaluation = outcome.evaluate()
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"percent": "{:.1%}".format, "of": with_interval}
    epochs = subject.info.training.get("epochs")
    return environment.get_template("page.html").render(
        **subject._asdict(),
        # A page is passed around, and a folder's name is nobody else's business.
        data_name=", ".join(Path(part).name for part in subject.data.source.split(", ")),
        language=language,
        t=translate,
        shown_rows=_SHOWN_ROWS,
        evaluation=evaluation,
        thresholds=thresholds,
        comparison=comparison,
        curves=epochs and _learning_curves(epochs, translate),
        reliability=_reliability(evaluation.reliability, translate),
        matrix=_confusion(outcome),
        errors=_worst_errors(outcome, subject.data),
    )


def _confusion(outcome: Outcome) -> dict[str, Any]:
    """Counts of (true label, given label), for the labels that are confused the most.

    With several labels a row, a missed label is paired with each wrongly given one.
    """
    truth, chosen = outcome.truth, outcome.chosen
    missed, extra = truth & ~chosen, chosen & ~truth
    mistakes = missed.sum(axis=0) + extra.sum(axis=0)
    used = np.flatnonzero(truth.any(axis=0) | chosen.any(axis=0))
    shown = np.sort(used[np.argsort(-mistakes[used], kind="stable")[:_MATRIX_LABELS]])
    counts = missed[:, shown].T.astype(np.float64) @ extra[:, shown]
    counts += np.diag((truth & chosen).sum(axis=0)[shown])
    totals = np.maximum(truth.sum(axis=0)[shown], 1)
    return {
        "names": [outcome.names[index] for index in shown],
        "counts": counts.astype(int).tolist(),
        "shades": np.sqrt(counts / totals[:, None]).round(2).tolist(),
        "partial": len(shown) < len(used),
    }


def _worst_errors(outcome: Outcome, data: Dataset) -> list[dict[str, Any]]:
    """Rows that were given a false label, by that label's score."""
    totals = outcome.space.totals(outcome.scores)
    false = (outcome.chosen & ~outcome.truth_paths)[:, : totals.shape[1]]
    wrong = np.flatnonzero(false.any(axis=1))
    scores = (totals[wrong] * false[wrong]).max(axis=1)
    order = np.argsort(-scores, kind="stable")[:_SHOWN_ROWS]
    return [
        {
            "row": data.rows[row],
            "text": data.texts[row],
            "truth": data.labels[row],
            "given": outcome.labels_of(outcome.chosen[row]),
            "score": score,
        }
        for row, score in zip(wrong[order], scores[order], strict=True)
    ]


def _learning_curves(epochs: list[dict[str, float]], t: _Translate) -> str:
    figure = Figure(figsize=(7.2, 3), layout="constrained")
    loss, score = figure.subplots(1, 2)
    numbers = range(1, len(epochs) + 1)
    loss.plot(numbers, [epoch["train_loss"] for epoch in epochs], ".-", label=t("train", "训练集"))
    loss.plot(numbers, [epoch["dev_loss"] for epoch in epochs], ".-", label=t("dev", "验证集"))
    loss.set(xlabel=t("epoch", "轮次"), ylabel=t("loss", "损失"))
    loss.legend()
    score.plot(numbers, [100 * epoch["dev_score"] for epoch in epochs], "C1.-")
    score.set(xlabel=t("epoch", "轮次"), ylabel=t("dev score (%)", "验证集得分（%）"))
    return _data_uri(figure)


def _reliability(bins: list[Bin], t: _Translate) -> str:
    figure = Figure(figsize=(3.6, 3), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="lightgrey", zorder=0)
    total = sum(part.rows for part in bins)
    areas = [8 + 300 * part.rows / total for part in bins]
    axes.scatter([part.score for part in bins], [part.accuracy for part in bins], areas)
    axes.set(xlabel=t("score", "得分"), ylabel=t("share that was right", "正确率"))
    return _data_uri(figure)


def _data_uri(figure: Figure) -> str:
    svg = io.BytesIO()
    as_text: Any = {"svg.fonttype": "none", "svg.hashsalt": "fenlei"}  # the browser draws it
    with matplotlib.rc_context(as_text), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
