"""What the two clients are made of, whichever way they wait."""

from abc import ABC, abstractmethod
from functools import partial

from fenlei.client.connection import Connection
from fenlei.client.credentials import Credentials
from fenlei.client.plan import Planner


class BaseClient(ABC):
    def __init__(
        self,
        address: str,
        model: str = "",
        *,
        threshold: float | None = None,
        timeout: float = 30,
        credentials: Credentials | None = None,
    ) -> None:
        """
        Parameters
        ----------
        address
            The server's host and port, such as "127.0.0.1:50051".
        model
            The model's name. It may be left out when one model is served.
        threshold
            The score that a label needs in this client's calls, in place of the server's.
        timeout
            The seconds allowed for each message, retries included.
        credentials
            TLS and the token. By default there is no TLS, and the token is FENLEI_TOKEN.
        """
        credentials = credentials or Credentials()
        credentials.metadata(address)  # refuses now, although a channel may be made later
        self._connect = partial(Connection, address, credentials, timeout)
        self._planner = Planner(model, threshold)
        self._prepare()

    @abstractmethod
    def _prepare(self) -> None: ...
