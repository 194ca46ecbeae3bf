"""The client for asyncio."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import grpc

from fenlei._util.arrays import Floats
from fenlei.client.base import BaseClient
from fenlei.client.connection import Connection
from fenlei.client.plan import MERGE_UP_TO, MERGE_WAIT, Group, Plan, Wanted, want
from fenlei.client.reply import Answer, Reply
from fenlei.text import as_list
from fenlei.v1 import classifier_pb2 as pb

T = TypeVar("T")


@dataclass
class _LoopState:
    """A channel and its waiting calls belong to the event loop on which they were made."""

    connection: Connection
    groups: dict[Wanted, Group[asyncio.Event]] = field(default_factory=dict)
    sending: set[asyncio.Task[None]] = field(default_factory=set)


class AsyncClient(BaseClient):
    """`Client`, awaited. Share one between tasks: their small calls then travel together.

    Examples
    --------
    >>> async with AsyncClient("127.0.0.1:50051") as client:  # doctest: +SKIP
    ...     await client.predict(["我们小区停电了"])
    """

    def _prepare(self) -> None:
        self._states: dict[asyncio.AbstractEventLoop, _LoopState] = {}

    def _state(self) -> _LoopState:
        loop = asyncio.get_running_loop()
        if (state := self._states.get(loop)) is None:
            for finished in [other for other in list(self._states) if other.is_closed()]:
                self._states.pop(finished, None)
            state = self._states[loop] = _LoopState(self._connect(grpc.aio))
        return state

    async def labels(self) -> list[str]:
        """As `Client.labels`."""
        return list((await self.describe()).labels)

    async def predict(self, texts: Sequence[str]) -> list[Answer]:
        """As `Client.predict`."""
        reply, rows = await self._ask(texts, Wanted())
        return reply.answers[rows]

    async def predict_proba(self, texts: Sequence[str]) -> Floats:
        """As `Client.predict_proba`."""
        return (await self.classify(texts, all_scores=True)).scores

    async def predict_top(self, texts: Sequence[str], k: int) -> list[list[tuple[str, float]]]:
        """As `Client.predict_top`."""
        reply, rows = await self._ask(texts, want(k))
        return reply.top[rows]

    async def classify(
        self, texts: Sequence[str], *, top_k: int | None = None, all_scores: bool = False
    ) -> Reply:
        """As `Client.classify`."""
        reply, rows = await self._ask(texts, want(top_k, all_scores))
        return reply.part(rows)

    async def describe(self) -> pb.Model:
        """As `Client.describe`."""
        return await self._follow(self._planner.describe())

    async def list_models(self) -> pb.ListModelsResponse:
        """As `Client.list_models`."""
        return await self._follow(self._planner.list_models())

    async def close(self) -> None:
        """As `Client.close`."""
        if state := self._states.pop(asyncio.get_running_loop(), None):
            await state.connection.channel.close()

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _ask(self, texts: Sequence[str], wanted: Wanted) -> tuple[Reply, slice]:
        texts = as_list(texts)
        if len(texts) <= MERGE_UP_TO:
            state = self._state()
            if (group := state.groups.get(wanted)) is None:
                group = state.groups[wanted] = Group(asyncio.Event())
                # A task of its own, so that a cancelled caller does not take the others with it.
                task = asyncio.create_task(self._send(state, group, wanted, bool(state.sending)))
                state.sending.add(task)
            rows = group.add(texts)
            await group.done.wait()
            if reply := group.result(rows):
                return reply, rows
        return await self._follow(self._planner.classify(texts, wanted)), slice(None)

    async def _send(
        self, state: _LoopState, group: Group[asyncio.Event], wanted: Wanted, busy: bool
    ) -> None:
        try:
            try:
                if busy:
                    await asyncio.sleep(MERGE_WAIT)
            finally:
                del state.groups[wanted]
            group.outcome = await self._follow(self._planner.classify(group.texts, wanted))
        except Exception as error:
            group.outcome = error
        finally:
            state.sending.discard(asyncio.current_task())
            group.done.set()

    async def _follow(self, plan: Plan[T]) -> T:
        connection = self._state().connection
        try:
            request = next(plan)
            while True:
                try:
                    response = await connection.call(request)
                except grpc.RpcError as error:
                    request = plan.throw(connection.explain(error))
                else:
                    request = plan.send(response)
        except StopIteration as end:
            result: T = end.value
            return result
