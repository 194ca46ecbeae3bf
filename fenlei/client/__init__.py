"""Clients of a fenlei server, for threads and for asyncio."""

from fenlei.client.aio import AsyncClient
from fenlei.client.connection import ServerError
from fenlei.client.credentials import Credentials
from fenlei.client.reply import Reply
from fenlei.client.sync import Client

__all__ = ["AsyncClient", "Client", "Credentials", "Reply", "ServerError"]
