"""What the client and the server agree on, beyond the .proto file."""

import ipaddress
import os
from pathlib import Path

from fenlei.errors import InputError

SERVICE = "fenlei.v1.Classifier"
TOKEN_VARIABLE = "FENLEI_TOKEN"


def is_loopback(host: str) -> bool:
    """Whether only this machine can reach `host`. Other names than localhost are not trusted."""
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def join_address(host: str, port: int) -> str:
    return f"[{host.strip('[]')}]:{port}" if ":" in host else f"{host}:{port}"


def find_token(file: Path | None) -> str | None:
    """The bearer token in `file`, or else in the environment, or None if there is neither."""
    if file is not None:
        return checked_token(file.read_text("utf-8-sig", errors="replace"), str(file))
    if TOKEN_VARIABLE in os.environ:
        return checked_token(os.environ[TOKEN_VARIABLE], TOKEN_VARIABLE)
    return None


def checked_token(token: str, source: str) -> str:
    # An empty secret is a slip in the deployment, and must not switch authentication off.
    token = token.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise InputError(f"{source}: a token must be one line of ASCII, and not empty.")
    return token
