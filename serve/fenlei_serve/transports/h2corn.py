"""h2corn, which speaks HTTP/1.1 and HTTP/2 in Rust, in front of an ASGI application."""

import asyncio
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import h2corn
import h2corn._lib

from fenlei._util.network import join_address
from fenlei.errors import InputError, option
from fenlei_serve.monitoring.logs import log
from fenlei_serve.options import ServeOptions
from fenlei_serve.transports.asgi.call import App
from fenlei_serve.transports.loops import start_loop

# Bytes that a caller can send before the application has read any. h2corn's own 8 MiB would let
# 256 connections hold a gigabyte that the dispatcher has not admitted.
_STREAM_WINDOW, _CONNECTION_WINDOW = 512 << 10, 2 << 20
# Calls on one connection. A proxy sends everybody's down one, where stalled ones must leave room.
_MOST_STREAMS = 4096
_MOST_HEADER_BYTES = 32 << 10

# It has no setting against printing a banner, which advises flags that we do not have.
h2corn._lib.emit_banner = lambda config, tls: None


class H2cornPort:
    """Takes `listener` over, and serves from construction until it has drained."""

    def __init__(
        self, app: App, listener: socket.socket, options: ServeOptions, *, tls: bool
    ) -> None:
        address = f"fd://{listener.fileno()}"
        if sys.platform == "win32":  # where it cannot adopt a socket
            address = join_address(*listener.getsockname()[:2])
            listener.close()
        secured: dict[str, Any] = {}
        if tls and options.tls_cert:
            secured = {"certfile": options.tls_cert, "keyfile": options.tls_key}
            if options.tls_client_ca:
                secured |= {"ca_certs": options.tls_client_ca, "cert_reqs": "required"}
        config = h2corn.Config(
            bind=(address,),
            grpc=True,
            lifespan="off",
            access_log=False,
            log_format="json",
            date_header=False,
            runtime_threads=1,
            max_concurrent_streams=_MOST_STREAMS,
            max_request_body_size=0,  # the dispatcher's limits hold, with its errors
            timeout_request_body_idle=0,
            timeout_request_header=options.read_seconds,
            timeout_graceful_shutdown=options.drain_seconds,
            limit_request_head_size=_MOST_HEADER_BYTES,
            h2_max_header_list_size=_MOST_HEADER_BYTES,
            h2_max_header_block_size=_MOST_HEADER_BYTES,
            h2_initial_stream_window_size=_STREAM_WINDOW,
            h2_initial_connection_window_size=_CONNECTION_WINDOW,
            **secured,
        )
        self._server = h2corn.Server(app, config)
        with listener:  # h2corn has its own copy by then
            try:
                self._thread = start_loop(self._serve)
            except (OSError, ValueError) as error:
                if not secured:
                    raise
                raise InputError(
                    f"{options.tls_cert}: h2corn cannot use this ({error}). It needs X.509 version "
                    f"3 certificates. Issue such a one, or use {option('transport', 'grpcio')}."
                ) from error
        if "ca_certs" in secured:  # a refused handshake never reaches us, to be logged then
            log("client certificates must be X.509 version 3, and not marked as a CA")

    async def _serve(self, started: Callable[[], None]) -> None:
        serving = asyncio.create_task(self._server.serve())
        with suppress(Exception):  # `serving` raises the same
            await self._server.wait_started()
            started()
        await serving

    def drain(self) -> None:
        self._server.shutdown()

    def wait(self) -> None:
        self._thread.join()
