"""Everything that can be set on a server. Each field is a flag, a variable and a TOML key."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

from fenlei.backends import profiles
from fenlei.errors import InputError

_MODELS = Parameter(group=Group.create_ordered("Models"))
_NETWORK = Parameter(group=Group.create_ordered("Network"))
_SECURITY = Parameter(group=Group.create_ordered("Security"))
_LIMITS = Parameter(group=Group.create_ordered("Limits"))
_RUNNING = Parameter(group=Group.create_ordered("Running"))

_MOST = 2**31 - 1
_RANGES = {
    "threads": (1, 1024),
    "batch_characters": (0, _MOST),
    "reload_seconds": (0, 86_400),
    "port": (0, 65_535),
    "health_port": (0, 65_535),
    "metrics_port": (0, 65_535),
    "max_message_bytes": (4096, _MOST),
    "max_texts": (1, _MOST),
    "max_characters": (1, _MOST),
    "max_calls": (1, 10_000),
    "max_queue": (1, 10_000),
    "max_streams": (0, 10_000),
    "drain_seconds": (0, 86_400),
}


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ServeOptions:
    backend: Annotated[str, _MODELS] = "auto"
    """What runs the models. `fenlei doctor` lists the choices."""

    profile: Annotated[str | None, _MODELS] = None
    """A memory budget for all the models and workers: edge-4gb, edge-3gb, cpu-small or a file."""

    processes: Annotated[int, Parameter(parse=False)] = 1
    """How many workers share that budget."""

    threads: Annotated[int | None, _MODELS] = None
    """The most threads that a model uses for one batch."""

    batch_characters: Annotated[int, _MODELS] = 4096
    """The size of a heavy model's batches, padding included. 0 turns batching off."""

    reload_seconds: Annotated[float, _MODELS] = 1
    """How often to look for replaced model files. 0: never."""

    host: Annotated[str, _NETWORK] = "127.0.0.1"
    """The address to listen on. Any but loopback needs a token, mutual TLS or --insecure."""

    port: Annotated[int, _NETWORK] = 50051
    """0 picks a free one."""

    health_port: Annotated[int | None, _NETWORK] = None
    """A second port with health alone and no TLS, for probes."""

    metrics_port: Annotated[int | None, _NETWORK] = None
    """Serve Prometheus metrics over HTTP on this port."""

    token_file: Annotated[Path | None, _SECURITY] = None
    """Require the bearer token in this file. Without it, FENLEI_TOKEN is required if it is set."""

    tls_cert: Annotated[Path | None, _SECURITY] = None
    """Use TLS, with this PEM certificate chain."""

    tls_key: Annotated[Path | None, _SECURITY] = None
    """The private key of that certificate."""

    tls_client_ca: Annotated[Path | None, _SECURITY] = None
    """Require a client certificate signed by one in this PEM file."""

    insecure: Annotated[bool, _SECURITY] = False
    """Let anyone who can reach --host call the server."""

    plaintext_token: Annotated[bool, _SECURITY] = False
    """Take the token from other machines without TLS, where the network can read it."""

    max_message_bytes: Annotated[int, _LIMITS] = 4 << 20
    """Bytes in a request, and bytes of scores in a reply."""

    max_texts: Annotated[int, _LIMITS] = 10_000
    """Texts in a request."""

    max_characters: Annotated[int, _LIMITS] = 100_000
    """Characters in a text."""

    max_calls: Annotated[int, _LIMITS] = 512
    """Calls and streams in progress, in each worker."""

    max_queue: Annotated[int, _LIMITS] = 256
    """Calls waiting for one heavy model, in each worker."""

    max_streams: Annotated[int, _LIMITS] = 128
    """Open streams, in each worker."""

    drain_seconds: Annotated[float, _RUNNING] = 20
    """How long accepted calls have to finish when the server is told to stop."""

    log_format: Annotated[Literal["auto", "json", "text"], _RUNNING] = "auto"
    """auto is text on a terminal, and JSON lines elsewhere."""

    def __post_init__(self) -> None:
        for name, (least, most) in _RANGES.items():
            value = getattr(self, name)
            if value is not None and not least <= value <= most:
                flag = name.replace("_", "-")
                raise InputError(f"--{flag} must be from {least} to {most}, not {value}.")
        if (self.tls_cert is None) != (self.tls_key is None):
            raise InputError("TLS needs both --tls-cert and --tls-key.")
        if self.tls_client_ca and not self.tls_cert:
            raise InputError("--tls-client-ca needs --tls-cert and --tls-key too.")

    def for_loading(self) -> dict[str, Any]:
        """The keyword arguments of `fenlei.load`."""
        profile = profiles.find(self.profile).divided(self.processes) if self.profile else None
        return {"backend": self.backend, "threads": self.threads, "profile": profile}
