"""fastText as a user would wrap it. Nothing of fenlei is imported, so it starts at its own pace."""

from typing import Any

import fasttext

PREFIX = "__label__"
THRESHOLD = 0.5  # for multi-label models

# For each text, fastText's labels and an array of their scores, best first.
Found = tuple[list[list[str]], list[Any]]


class PlainModel:
    def __init__(self, path: str) -> None:
        self.model = fasttext.load_model(path)
        self.multi_label = self.model.f.getArgs().loss.name == "ova"
        self.names: dict[str, str] = {mark: mark.removeprefix(PREFIX) for mark in self.model.labels}
        self.ids = {mark: position for position, mark in enumerate(self.names)}
        self.choice = {"k": -1, "threshold": THRESHOLD} if self.multi_label else {"k": 1}

    def find(self, texts: list[str], k: int = 0) -> Found:
        """The `k` best labels, or all for -1. By default, those that each text is given."""
        options = {"k": k} if k else self.choice
        found: Found = self.model.predict([" ".join(text) for text in texts], **options)
        return found

    def answers(self, marks: list[list[str]]) -> list[Any]:
        names = self.names
        if self.multi_label:
            return [[names[mark] for mark in row] for row in marks]
        return [names[row[0]] for row in marks]

    def predict(self, texts: list[str]) -> list[Any]:
        return self.answers(self.find(texts)[0])

    def predict_top(self, texts: list[str], k: int) -> list[list[tuple[str, float]]]:
        name = self.names.__getitem__
        return [
            list(zip(map(name, marks), scores.tolist(), strict=True))
            for marks, scores in zip(*self.find(texts, k), strict=True)
        ]
