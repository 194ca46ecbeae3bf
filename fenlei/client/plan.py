"""Which messages to send for an input. No I/O happens here, so both clients share it."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

from fenlei import spec
from fenlei._util.network import MIN_MESSAGE_BYTES, chosen_bytes
from fenlei.client.connection import ServerError
from fenlei.client.reply import Reply, unpack
from fenlei.errors import FenleiError, InputError, option
from fenlei.text import join
from fenlei.v1 import classifier_pb2 as pb

T = TypeVar("T")
# Yields requests. The client sends each response back in, or throws the call's error in.
Plan = Generator[Any, Any, T]

MERGE_UP_TO = 16  # texts in one call
MERGE_WAIT = 0.001  # seconds that such a call waits for company, and only if another is under way
PART_CHARACTERS = 200_000  # so that even a heavy model answers each part well within the deadline
RESTARTS = 10


class Wanted(NamedTuple):
    """What a reply should hold beside the labels. Calls that want the same can share a message."""

    top_k: int = 0
    all_scores: bool = False


def want(top_k: int | None, all_scores: bool = False) -> Wanted:
    if top_k is not None and top_k < 1:
        raise InputError(f"{option('top_k')} must be 1 or more, not {top_k}.")
    return Wanted(top_k or 0, all_scores)


class _Limits(NamedTuple):
    """The server's, and the most labels that any of its models has."""

    message_bytes: int
    texts: int
    characters: int
    labels: int


@dataclass(slots=True)
class Group(Generic[T]):
    """Small concurrent calls that travel as one message."""

    done: T
    texts: list[str] = field(default_factory=list)
    outcome: Reply | BaseException | None = None

    def add(self, texts: list[str]) -> slice:
        start = len(self.texts)
        self.texts += texts
        return slice(start, len(self.texts))

    def result(self, rows: slice) -> Reply | None:
        """The shared reply, or None if the caller of `rows` must try again alone."""
        if isinstance(self.outcome, Reply):
            return self.outcome
        alone = rows.stop - rows.start == len(self.texts)
        if isinstance(self.outcome, ServerError):
            raise ServerError(str(self.outcome), self.outcome.status)
        if alone and self.outcome is not None:
            raise self.outcome
        return None  # the fault may lie with a neighbour's text


class Planner:
    def __init__(self, model: str, threshold: float | None = None) -> None:
        self._model, self._threshold = model, spec.checked_threshold(threshold)
        self._limits: _Limits | None = None

    def list_models(self) -> Plan[pb.ListModelsResponse]:
        listing: pb.ListModelsResponse = yield pb.ListModelsRequest()
        self._limits = _limits_of(listing)
        return listing

    def describe(self) -> Plan[pb.Model]:
        models = (yield from self.list_models()).models
        chosen = [model for model in models if self._model in ("", model.name)]
        if len(chosen) != 1:
            problem = f'has no model "{self._model}"' if self._model else "has several models"
            names = ", ".join(model.name for model in models)
            raise ServerError(f"The server {problem}. Choose one of: {names}.", "NOT_FOUND")
        return chosen[0]

    def classify(self, texts: list[str], wanted: Wanted) -> Plan[Reply]:
        join(texts)  # refuses what is not a string
        for _ in range(RESTARTS):
            limits = self._limits or _limits_of((yield from self.list_models()))
            responses: list[pb.ClassifyBatchResponse] = []
            request = pb.ClassifyBatchRequest()
            try:
                for part in _split(texts, wanted, limits, self._threshold):
                    version = responses[0].model_version if responses else ""
                    request = self._request(part, wanted, version)
                    responses.append((yield request))
                return unpack(responses)
            except FenleiError as error:
                status = error.status if isinstance(error, ServerError) else "INVALID_ARGUMENT"
                if status == "FAILED_PRECONDITION":
                    continue  # the version that began the work is gone: start over on the new one
                oversized = (
                    status == "RESOURCE_EXHAUSTED" and request.ByteSize() > MIN_MESSAGE_BYTES
                )
                if status != "INVALID_ARGUMENT" and not oversized:
                    raise
                # A new server may have lower limits, and a new model more labels.
                if limits == _limits_of((yield from self.list_models())):
                    raise
        raise ServerError("The model keeps changing. Send fewer texts at once.", "ABORTED")

    def _request(self, texts: list[str], wanted: Wanted, version: str) -> pb.ClassifyBatchRequest:
        try:
            return pb.ClassifyBatchRequest(
                texts=texts,
                model=self._model,
                model_version=version,
                top_k=wanted.top_k,
                all_scores=wanted.all_scores,
                threshold=self._threshold,
            )
        except UnicodeError:
            raise InputError("A text holds a lone surrogate, which UTF-8 cannot carry.") from None


def _limits_of(listing: pb.ListModelsResponse) -> _Limits:
    limits, labels = listing.limits, max(len(model.labels) for model in listing.models)
    return _Limits(limits.message_bytes, limits.texts, limits.characters, labels)


def _split(
    texts: list[str], wanted: Wanted, limits: _Limits, threshold: float | None
) -> Iterator[list[str]]:
    """Runs of `texts` whose requests and replies fit the server's limits. At least one."""
    lengths, labels = list(map(len, texts)), limits.labels
    if max(lengths, default=0) > limits.characters:
        longest = lengths.index(max(lengths))
        raise InputError(
            f"Text {longest} has {lengths[longest]:,} characters. "
            f"The server takes {limits.characters:,}."
        )
    reply_bytes = 8 * (1 + min(wanted.top_k, labels)) + 4 * labels * wanted.all_scores
    reply_bytes += chosen_bytes(labels, threshold)
    most = max(1, min(limits.texts, limits.message_bytes // reply_bytes))
    # A character takes 4 bytes at most, and so does the header of a text. 1 KB is for the rest.
    room = min(PART_CHARACTERS, (limits.message_bytes - 1024) // 4)
    start = used = 0
    if len(texts) > most or sum(lengths) + len(texts) > room:
        for end, length in enumerate(lengths):
            if end > start and (end - start == most or used + length + 1 > room):
                yield texts[start:end]
                start, used = end, 0
            used += length + 1
    yield texts[start:]
