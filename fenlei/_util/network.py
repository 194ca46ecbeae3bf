"""What the client and the server agree on, beyond the .proto file."""

import ipaddress
import os
import re
from pathlib import Path

from fenlei._util.files import StrPath
from fenlei.errors import InputError

SERVICE = "fenlei.v1.Classifier"
TOKEN_VARIABLE = "FENLEI_TOKEN"
MIN_MESSAGE_BYTES = 4096  # every server takes a request of this size


def _ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def is_loopback(host: str) -> bool:
    """Whether only this machine can reach `host`. Other names than localhost are not trusted."""
    address = _ip_address(host)
    return address.is_loopback if address else host.lower() == "localhost"


def is_wildcard(host: str) -> bool:
    """Whether `host` stands for every address of this machine."""
    address = _ip_address(host)
    return address.is_unspecified if address else not host


def without_port(address: str) -> str:
    return re.sub(r":\d+\Z", "", address)


def is_local_target(target: str) -> bool:
    """Whether a call to a gRPC target, in any of its notations, stays on this machine."""
    if re.match(r"unix(-abstract)?:(?!\d+\Z)", target):
        return True
    addresses = re.sub(r"\A(dns|ipv4|ipv6):(///)?(?!\d+\Z)", "", target).split(",")
    return all(is_loopback(host) or is_wildcard(host) for host in map(without_port, addresses))


def join_address(host: str, port: int) -> str:
    return f"[{host.strip('[]')}]:{port}" if ":" in host else f"{host}:{port}"


def find_token(file: StrPath | None) -> str | None:
    """The bearer token in `file`, or else in the environment, or None if there is neither."""
    if file is not None:
        return checked_token(Path(file).read_text("utf-8-sig", errors="replace"), str(file))
    if TOKEN_VARIABLE in os.environ:
        return checked_token(os.environ[TOKEN_VARIABLE], TOKEN_VARIABLE)
    return None


def checked_token(token: str, source: str) -> str:
    # An empty secret is a slip in the deployment, and must not switch authentication off.
    token = token.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise InputError(f"{source}: a token must be one line of ASCII, and not empty.")
    return token


def chosen_bytes(labels: int, threshold: float | None) -> int:
    """Of a reply, for each text. Near a threshold of 0, a multi-label model gives every label."""
    return 8 * labels if threshold is not None and threshold < 0.1 else 0
