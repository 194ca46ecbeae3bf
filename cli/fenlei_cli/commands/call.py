"""`fenlei call`: label a few texts on a running server."""

import json
import sys
from typing import Any

from fenlei.client import Client, Reply
from fenlei_cli.connecting import ConnectFlags
from fenlei_cli.terminal import print_table


def call(
    address: str,
    texts: list[str],
    /,
    *,
    model: str = "",
    top_k: int | None = None,
    threshold: float | None = None,
    timeout: float = 30,
    credentials: ConnectFlags | None = None,
) -> None:
    """Send texts to a running server. Prints JSON Lines when piped.

    Parameters
    ----------
    address
        Such as 127.0.0.1:50051.
    texts
        One or more texts.
    model
        The model's name, if several are served.
    top_k
        Also give this many best labels, with their scores.
    threshold
        The score that a label needs, in place of the server's.
    timeout
        Seconds to wait for the answer.
    """
    with Client(
        address, model, threshold=threshold, timeout=timeout, credentials=credentials
    ) as client:
        reply = client.classify(texts, top_k=top_k, all_scores=True)
    rows = [{"text": text, **_result(reply, row)} for row, text in enumerate(texts)]
    if sys.stdout.isatty():
        cells = ([_cell(value) for value in row.values()] for row in rows)
        print_table(list(rows[0]), cells, title=f"{reply.model} {reply.version}")
    else:
        for row in rows:
            print(json.dumps({**row, "model_version": reply.version}, ensure_ascii=False))


def _result(reply: Reply, row: int) -> dict[str, Any]:
    """The fields that `fenlei predict` gives."""
    answer, best = reply.answers[row], reply.best_scores[row]
    result: dict[str, Any] = {"label": answer, "score": round(best, 4) if best else None}
    if isinstance(answer, list):
        # A server of release 0.1 sends no scores for the chosen labels, and has no trees.
        scores = dict(zip(reply.labels, reply.scores[row].tolist(), strict=True))
        scores |= zip(answer, reply.chosen_scores[row], strict=False)
        result["score"] = [round(scores[label], 4) for label in answer]
    if reply.level_scores:
        levels = [[round(score, 4) for score in path] for path in reply.level_scores[row]]
        result["level_scores"] = levels if isinstance(answer, list) else next(iter(levels), [])
    if reply.top:
        result["top_labels"] = [label for label, _ in reply.top[row]]
        result["top_scores"] = [round(score, 4) for _, score in reply.top[row]]
    if any(reply.cut):
        result["cut"] = reply.cut[row]
    return result


def _cell(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return "" if value is None else str(value)
