"""What the two clients are made of, whichever way they wait."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Generic, TypeVar

from fenlei.client.connection import Connection, Credentials
from fenlei.client.plan import Group, Planner, Wanted

Event = TypeVar("Event")


class BaseClient(ABC, Generic[Event]):
    def __init__(
        self,
        address: str,
        model: str = "",
        *,
        timeout: float = 30,
        credentials: Credentials | None = None,
    ) -> None:
        """`model` may be left out when one model is served.

        `timeout` is the seconds allowed for each message, retries included.
        """
        self._connect = partial(Connection, address, credentials or Credentials(), timeout)
        self._planner = Planner(model)
        self._groups: dict[Wanted, Group[Event]] = {}
        self._prepare()

    @abstractmethod
    def _prepare(self) -> None: ...
