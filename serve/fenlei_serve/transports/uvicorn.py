"""uvicorn in front of an ASGI application, for the side ports. It runs on every Python."""

import asyncio
import socket
from collections.abc import Callable
from math import ceil

import uvicorn

from fenlei_serve.options import ServeOptions
from fenlei_serve.security import tls_context
from fenlei_serve.transports.asgi.call import App
from fenlei_serve.transports.loops import start_loop


class UvicornPort:
    """Takes `listener` over, and serves from construction until it has drained."""

    def __init__(self, app: App, listener: socket.socket, options: ServeOptions) -> None:
        config = uvicorn.Config(
            app,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=ceil(options.drain_seconds),
        )
        config.load()
        config.ssl = tls_context(options)
        self._server, self._listener = uvicorn.Server(config), listener
        self._thread = start_loop(self._serve)

    async def _serve(self, started: Callable[[], None]) -> None:
        serving = asyncio.create_task(self._server.serve([self._listener]))
        while not self._server.started:
            if serving.done():
                serving.result()
            await asyncio.sleep(0.001)
        started()
        await serving

    def drain(self) -> None:
        self._server.should_exit = True

    def wait(self) -> None:
        self._thread.join()
