"""Ports, with the reason in words when one cannot be had."""

import os
import socket

from fenlei._util.network import join_address
from fenlei.errors import InputError


def listening_socket(host: str, port: int) -> socket.socket:
    """A socket that shares its port with no other."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host.strip("[]"), port), family=family)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "Unknown host"
        raise cannot_listen(host, port, reason) from error


def free_port(host: str, port: int) -> int:
    """`port` if nothing listens there, or any free port for 0."""
    with listening_socket(host, port) as probe:
        return int(probe.getsockname()[1])


def cannot_listen(host: str, port: int, reason: str) -> InputError:
    return InputError(
        f"Cannot listen on {join_address(host, port)}: {reason}. Choose another port or host."
    )
