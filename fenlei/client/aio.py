"""The client for asyncio."""

import asyncio
from collections.abc import Sequence
from functools import cached_property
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


class AsyncClient(BaseClient[asyncio.Event]):
    """`Client`, awaited. Share one between tasks: their small calls then travel together."""

    def _prepare(self) -> None:
        self._sending: set[asyncio.Task[None]] = set()

    @cached_property
    def _connection(self) -> Connection:
        # A channel belongs to the loop that runs when it is made, so it is made on first use.
        return self._connect(grpc.aio)

    async def labels(self) -> list[str]:
        return list((await self.describe()).labels)

    async def predict(self, texts: Sequence[str]) -> list[Answer]:
        reply, rows = await self._ask(texts, Wanted())
        return reply.answers[rows]

    async def predict_proba(self, texts: Sequence[str]) -> Floats:
        return (await self.classify(texts, all_scores=True)).scores

    async def predict_top(self, texts: Sequence[str], k: int) -> list[list[tuple[str, float]]]:
        reply, rows = await self._ask(texts, want(k))
        return reply.top[rows]

    async def classify(
        self, texts: Sequence[str], *, top_k: int | None = None, all_scores: bool = False
    ) -> Reply:
        reply, rows = await self._ask(texts, want(top_k, all_scores))
        return reply.part(rows)

    async def describe(self) -> pb.Model:
        return await self._follow(self._planner.describe())

    async def list_models(self) -> pb.ListModelsResponse:
        return await self._follow(self._planner.list_models())

    async def close(self) -> None:
        await self._connection.channel.close()

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _ask(self, texts: Sequence[str], wanted: Wanted) -> tuple[Reply, slice]:
        texts = as_list(texts)
        if len(texts) <= MERGE_UP_TO:
            if (group := self._groups.get(wanted)) is None:
                group = self._groups[wanted] = Group(asyncio.Event())
                # A task of its own, so that a cancelled caller does not take the others with it.
                task = asyncio.create_task(self._send(group, wanted, bool(self._sending)))
                self._sending.add(task)
            rows = group.add(texts)
            await group.done.wait()
            if reply := group.result(rows):
                return reply, rows
        return await self._follow(self._planner.classify(texts, wanted)), slice(None)

    async def _send(self, group: Group[asyncio.Event], wanted: Wanted, busy: bool) -> None:
        try:
            try:
                if busy:
                    await asyncio.sleep(MERGE_WAIT)
            finally:
                del self._groups[wanted]
            group.outcome = await self._follow(self._planner.classify(group.texts, wanted))
        except Exception as error:
            group.outcome = error
        finally:
            self._sending.discard(asyncio.current_task())
            group.done.set()

    async def _follow(self, plan: Plan[T]) -> T:
        try:
            request = next(plan)
            while True:
                try:
                    response = await self._connection.call(request)
                except grpc.RpcError as error:
                    request = plan.throw(self._connection.explain(error))
                else:
                    request = plan.send(response)
        except StopIteration as end:
            result: T = end.value
            return result
