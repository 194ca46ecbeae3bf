"""Single texts that arrive in one turn of an event loop are scored together.

A cheap model's cost is mostly that of being called, so this makes its part of each call several
times smaller. Nothing waits for a timer: a lone call loses one turn of an idle loop.
"""

import threading
from collections.abc import Generator

from fenlei_serve.answers import Answers
from fenlei_serve.protocols.base import Query
from fenlei_serve.served import ServedModel


class Batch:
    """Await it to let the rest of this turn's calls join. The first to go on runs the model."""

    def __init__(self, model: ServedModel, joinable: dict[ServedModel, "Batch"]) -> None:
        self._model, self._joinable = model, joinable
        self.texts: list[str] = []
        self.answers: Answers | None = None

    def __await__(self) -> Generator[None, None, None]:
        yield  # what `asyncio.sleep(0)` comes down to

    def answer(self, query: Query) -> Answers:
        if self._joinable.get(self._model) is self:
            del self._joinable[self._model]
            try:
                self.answers = self._model.answer(self.texts, _always)
                return self.answers
            except Exception:
                if len(self.texts) == 1:
                    raise
        query.row = 0  # the batch failed: each again on its own, so that only the one at fault does
        return self._model.answer(query.texts, _always)


class Merger(threading.local):
    """Each thread, and so each event loop, has its own batches."""

    def __init__(self) -> None:
        self._joinable: dict[ServedModel, Batch] = {}

    def join(self, query: Query) -> Batch:
        """Add the query's text to its model's batch, and note its row there."""
        joinable = self._joinable
        if (batch := joinable.get(query.model)) is None:
            batch = joinable[query.model] = Batch(query.model, joinable)
        query.row = len(batch.texts)
        batch.texts += query.texts
        return batch


def _always() -> bool:
    return True
