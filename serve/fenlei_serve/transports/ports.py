"""Ports, with the reason in words when one cannot be had."""

import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from fenlei._util.network import is_wildcard, join_address
from fenlei.errors import InputError

_BACKLOG = 2048


class Port(Protocol):
    """A transport at work on one port."""

    def drain(self) -> None:
        """Take no more calls, and give the accepted ones their time. Returns at once."""

    def wait(self) -> None:
        """Return when the drain is over."""


def bound_socket(host: str, port: int) -> socket.socket:
    """Callers are refused until it listens, and from then on it shares its port with no other."""
    # As in gRPC, either wildcard stands for every address of both families.
    both = is_wildcard(host) and socket.has_dualstack_ipv6()
    listener = socket.socket(socket.AF_INET6 if both or ":" in host else socket.AF_INET)
    if both:
        listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
    if sys.platform != "win32":  # where this would let others take the port
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)  # to find dead peers
    with _explained(listener, host, port):
        listener.bind(("::" if both else host.strip("[]"), port))
    return listener


def listening(listener: socket.socket, host: str) -> socket.socket:
    with _explained(listener, host, port_of(listener)):
        listener.listen(_BACKLOG)
    return listener


def port_of(listener: socket.socket) -> int:
    return int(listener.getsockname()[1])


def free_port(host: str, port: int) -> int:
    """`port` if nothing listens there, or any free port for 0."""
    with bound_socket(host, port) as probe:
        return port_of(probe)


def cannot_listen(host: str, port: int, reason: str) -> InputError:
    return InputError(
        f"Cannot listen on {join_address(host, port)}: {reason}. Choose another port or host."
    )


@contextmanager
def _explained(listener: socket.socket, host: str, port: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        listener.close()
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "Unknown host"
        raise cannot_listen(host, port, reason) from error
