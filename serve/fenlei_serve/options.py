"""Everything that can be set on a server, in groups. The docstrings are the flags' help too."""

import inspect
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

from fenlei._util.network import MIN_MESSAGE_BYTES
from fenlei.backends import profiles
from fenlei.errors import InputError, option

T = TypeVar("T", bound=type)

_HAS_H2CORN = sys.version_info >= (3, 11)
_MOST = 2**31 - 1
_PORT = (0, 65_535)
_RANGES = {
    "threshold": (0, 1),
    "threads": (1, 1024),
    "batch_characters": (0, _MOST),
    "reload_seconds": (0, 86_400),
    "port": _PORT,
    "http_port": _PORT,
    "health_port": _PORT,
    "metrics_port": _PORT,
    "max_message_bytes": (MIN_MESSAGE_BYTES, _MOST),
    "max_bytes_in_flight": (MIN_MESSAGE_BYTES, 2**40),
    "max_texts": (1, _MOST),
    "max_characters": (1, _MOST),
    "max_calls": (1, 10_000),
    "max_queue": (1, 10_000),
    "max_streams": (0, 10_000),
    "read_seconds": (0.1, 86_400),
    "drain_seconds": (0, 86_400),
}
_PARAMETERS = "Parameters\n----------\n"


@dataclass(kw_only=True, eq=False)
class _Checked:
    def __post_init__(self) -> None:
        for name, (least, most) in _RANGES.items():
            value = getattr(self, name, None)
            if value is not None and not least <= value <= most:
                raise InputError(f"{option(name)} must be from {least} to {most}, not {value}.")


@dataclass(kw_only=True, eq=False)
class ModelOptions(_Checked):
    """How models are loaded and run.

    Parameters
    ----------
    backend
        What runs the models. `fenlei doctor` lists the choices.
    threshold
        The score that a label needs, in place of the one in each model. A request may set its own.
    profile
        A memory budget for all the models and workers: edge-4gb, edge-3gb, cpu-small or a file.
    threads
        The most threads that a model uses for one batch.
    batch_characters
        The size of a heavy model's batches, padding included. 0 turns batching off.
    reload_seconds
        How often to look for replaced model files. 0: never.
    """

    backend: str = "auto"
    threshold: float | None = None
    profile: str | Path | None = None
    threads: int | None = None
    batch_characters: int = 4096
    reload_seconds: float = 1

    def budget(self, processes: int) -> profiles.Profile | None:
        """The profile's share for each of several processes."""
        return profiles.find(str(self.profile)).divided(processes) if self.profile else None


@dataclass(kw_only=True, eq=False)
class Limits(_Checked):
    """What a request may hold, and how much work each process takes on.

    Parameters
    ----------
    max_message_bytes
        Bytes in a request, and bytes of scores in a reply.
    max_texts
        Texts in a request.
    max_characters
        Characters in a text.
    max_calls
        Requests being answered, in each worker.
    max_bytes_in_flight
        Bytes of requests held at once, in each worker. Default: 32 MB, or a 32nd of the profile.
    max_queue
        Calls waiting for one heavy model, in each worker.
    max_streams
        Open streams, in each worker.
    read_seconds
        How long a caller may take to send a request.
    """

    max_message_bytes: int = 4 << 20
    max_texts: int = 10_000
    max_characters: int = 100_000
    max_calls: int = 512
    max_bytes_in_flight: int | None = None
    max_queue: int = 256
    max_streams: int = 128
    read_seconds: float = 10


@dataclass(kw_only=True, eq=False)
class AccessOptions(_Checked):
    """Who may call.

    Parameters
    ----------
    token_file
        Require the bearer token in this file. Without it, FENLEI_TOKEN is required if it is set.
    allowed_hosts
        The names that HTTP callers may use for the server. Default: localhost, or any off loopback.
    cors_origins
        The sites, such as https://example.com, whose pages may call the server. * is any.
    """

    token_file: str | Path | None = None
    allowed_hosts: Sequence[str] = ()
    cors_origins: Sequence[str] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        self.allowed_hosts, self.cors_origins = (
            [names] if isinstance(names, str) else list(names)
            for names in (self.allowed_hosts, self.cors_origins)
        )
        for origin in self.cors_origins:
            if not re.fullmatch(r"\*|[a-z][a-z\d+.-]*://[\w.:\[\]-]+", origin, re.ASCII):
                raise InputError(
                    f"{option('cors_origins', origin)}: write it as https://example.com, "
                    "with no path."
                )


@dataclass(kw_only=True, eq=False)
class TlsOptions(_Checked):
    """What protects the ports.

    Parameters
    ----------
    tls_cert
        Use TLS, with this PEM certificate chain.
    tls_key
        The private key of that certificate.
    tls_client_ca
        Require a client certificate signed by one in this PEM file.
    plaintext_token
        Take the token from other machines without TLS, where the network can read it.
    insecure
        Start beyond loopback even with no authentication and no TLS.
    """

    tls_cert: str | Path | None = None
    tls_key: str | Path | None = None
    tls_client_ca: str | Path | None = None
    plaintext_token: bool = False
    insecure: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        pair = f"{option('tls_cert')} and {option('tls_key')}"
        if (self.tls_cert is None) != (self.tls_key is None):
            raise InputError(f"TLS needs both {pair}.")
        if self.tls_client_ca and not self.tls_cert:
            raise InputError(f"{option('tls_client_ca')} needs {pair} too.")


@dataclass(kw_only=True, eq=False)
class NetworkOptions(_Checked):
    """Where the server listens.

    Parameters
    ----------
    host
        The address to listen on. Any but loopback needs a token or mutual TLS.
    port
        0 picks a free one.
    transport
        h2corn is faster, serves HTTP too, and needs Python 3.11. grpcio serves gRPC alone.
    http_port
        Serve HTTP and JSON on this port too. With grpcio, they are served nowhere else.
    health_port
        A port with health alone and no TLS, for probes.
    metrics_port
        Serve Prometheus metrics over HTTP on this port.
    drain_seconds
        How long accepted calls have to finish when the server is told to stop.
    """

    host: str = "127.0.0.1"
    port: int = 50051
    transport: Literal["h2corn", "grpcio"] = "h2corn" if _HAS_H2CORN else "grpcio"
    http_port: int | None = None
    health_port: int | None = None
    metrics_port: int | None = None
    drain_seconds: float = 20

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.transport not in ("h2corn", "grpcio"):
            raise InputError(f"{option('transport', self.transport)}: choose h2corn or grpcio.")
        if self.transport == "h2corn" and not _HAS_H2CORN:
            raise InputError(f"h2corn needs Python 3.11. Use {option('transport', 'grpcio')}.")


def documents_options(cls: T) -> T:
    """Add the groups' parameters to the docstring of a class that inherits their fields."""
    groups = [base for base in cls.__mro__ if _Checked in base.__bases__]
    inherited = [(inspect.getdoc(group) or "").partition(_PARAMETERS)[2] for group in groups]
    own = inspect.cleandoc(cls.__doc__ or "")
    cls.__doc__ = "\n".join([own, *inherited])
    return cls


@dataclass(kw_only=True, eq=False)
class DispatchOptions(ModelOptions, AccessOptions, Limits):
    """The options that hold however a call arrives."""


@documents_options
@dataclass(kw_only=True, eq=False)
class ServeOptions(NetworkOptions, TlsOptions, DispatchOptions):
    """Every option of a server.

    Parameters
    ----------
    """
