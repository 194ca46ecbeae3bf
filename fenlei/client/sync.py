"""The client for ordinary code."""

import threading
from collections.abc import Sequence
from typing import TypeVar

import grpc

from fenlei._util.arrays import Floats
from fenlei.client.base import BaseClient
from fenlei.client.plan import MERGE_UP_TO, MERGE_WAIT, Group, Plan, Wanted, want
from fenlei.client.reply import Answer, Reply
from fenlei.text import as_list
from fenlei.v1 import classifier_pb2 as pb

T = TypeVar("T")


class Client(BaseClient):
    """A served model, with the methods of a local `Classifier`. Safe to share between threads.

    Large inputs are split, and small concurrent ones are merged. A bad text raises
    `InputError`, and any other failure `ServerError`.

    Examples
    --------
    >>> with Client("127.0.0.1:50051") as client:  # doctest: +SKIP
    ...     client.predict(["我们小区停电了"])
    """

    def _prepare(self) -> None:
        self._connection = self._connect(grpc)
        self._groups: dict[Wanted, Group[threading.Event]] = {}
        self._groups_lock = threading.Lock()
        self._sending = threading.Lock()

    @property
    def labels(self) -> list[str]:
        """The label names in score order. Asks the server, because its model can be replaced."""
        return list(self.describe().labels)

    def predict(self, texts: Sequence[str]) -> list[Answer]:
        """A label for each text, or None if it is empty or the model is unsure.

        A multi-label model gives a list of labels for each text.
        """
        reply, rows = self._ask(texts, Wanted())
        return reply.answers[rows]

    def predict_proba(self, texts: Sequence[str]) -> Floats:
        """Scores as (texts, labels). A text with nothing to read scores 0 for every label."""
        return self.classify(texts, all_scores=True).scores

    def predict_top(self, texts: Sequence[str], k: int) -> list[list[tuple[str, float]]]:
        """The `k` best (label, score) pairs for each text, whatever the thresholds."""
        reply, rows = self._ask(texts, want(k))
        return reply.top[rows]

    def classify(
        self, texts: Sequence[str], *, top_k: int | None = None, all_scores: bool = False
    ) -> Reply:
        """Answers together with the version and the label names that they belong to."""
        reply, rows = self._ask(texts, want(top_k, all_scores))
        return reply.part(rows)

    def describe(self) -> pb.Model:
        """The model's name, version, labels and thresholds, as they are now."""
        return self._follow(self._planner.describe())

    def list_models(self) -> pb.ListModelsResponse:
        """Every model that is served, and the server's limits."""
        return self._follow(self._planner.list_models())

    def close(self) -> None:
        """Close the connection. Calls under way fail."""
        self._connection.channel.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ask(self, texts: Sequence[str], wanted: Wanted) -> tuple[Reply, slice]:
        texts = as_list(texts)
        if len(texts) <= MERGE_UP_TO:
            with self._groups_lock:
                if leads := wanted not in self._groups:
                    self._groups[wanted] = Group(threading.Event())
                group = self._groups[wanted]
                rows = group.add(texts)
            if leads:
                self._send(group, wanted)
            group.done.wait()
            if reply := group.result(rows):
                return reply, rows
        return self._follow(self._planner.classify(texts, wanted)), slice(None)

    def _send(self, group: Group[threading.Event], wanted: Wanted) -> None:
        holds_lock = False
        try:
            try:
                holds_lock = self._sending.acquire(timeout=MERGE_WAIT)
            finally:
                with self._groups_lock:
                    del self._groups[wanted]
            group.outcome = self._follow(self._planner.classify(group.texts, wanted))
        except Exception as error:
            group.outcome = error
        finally:
            if holds_lock:
                self._sending.release()
            group.done.set()

    def _follow(self, plan: Plan[T]) -> T:
        try:
            request = next(plan)
            while True:
                try:
                    response = self._connection.call(request)
                except grpc.RpcError as error:
                    request = plan.throw(self._connection.explain(error))
                else:
                    request = plan.send(response)
        except StopIteration as end:
            result: T = end.value
            return result
