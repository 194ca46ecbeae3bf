"""The scripts that a user of fastText would write in place of our commands.

python -m benchmarks.speed.interfaces.plain_command JOB MODEL.bin FILE [ARGUMENT]
"""

import csv
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from benchmarks.serving.plain_model import PlainModel

_CHUNK_LINES = 2000


def hide_and_score(model: PlainModel, text: str) -> Any:
    """The least that our way to explain takes: one score for the text less each part in turn."""
    width = max(1, -(-len(text) // 64))
    sizes = (1, 2, 3) if width == 1 else (width,)
    parts = [(at, at + size) for size in sizes for at in range(0, len(text) - size + 1, width)]
    return model.find([text, *(f"{text[:start]}\ufffd{text[end:]}" for start, end in parts)], 1)[1]


def _chunks(path: str) -> Iterator[list[str]]:
    with Path(path).open(encoding="utf-8") as file:
        while texts := [line[:-1] for line in islice(file, _CHUNK_LINES)]:
            yield texts


def _print(rows: list[dict[str, Any]]) -> None:
    sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(rows))


def predict(model: PlainModel, path: str, k: str = "0") -> None:
    for texts in _chunks(path):
        marks, scores = model.find(texts, int(k))
        if int(k) or model.multi_label:
            labels: list[Any] = [[model.names[mark] for mark in row] for row in marks]
            scores = [row.tolist() for row in scores]
        else:
            labels, scores = model.answers(marks), [row.item() for row in scores]
        rows = zip(texts, labels, scores, strict=True)
        _print([{"text": text, "label": label, "score": score} for text, label, score in rows])


def explain(model: PlainModel, path: str) -> None:
    for texts in _chunks(path):
        _print([{"text": text, "score": hide_and_score(model, text)[0].item()} for text in texts])


def table(model: PlainModel, path: str, output: str) -> None:
    with (
        Path(path).open(encoding="utf-8", newline="") as source,
        Path(output).open("w", encoding="utf-8", newline="") as target,
    ):
        reader, writer = csv.reader(source), csv.writer(target)
        header = next(reader)
        writer.writerow([*header, "label", "score"])
        column = header.index("text")
        while rows := list(islice(reader, _CHUNK_LINES)):
            marks, scores = model.find([row[column] for row in rows])
            for row, label, score in zip(rows, model.answers(marks), scores, strict=True):
                row += label, round(score.item(), 4)
            writer.writerows(rows)


def evaluate(model: PlainModel, path: str) -> None:
    """On a file in fastText's format, already split into characters. It stays in C++."""
    _print([{"rows": model.model.test(path, **model.choice)[0]}])


if __name__ == "__main__":
    globals()[sys.argv[1]](PlainModel(sys.argv[2]), *sys.argv[3:])
