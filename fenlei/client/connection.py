"""The channel to a server: credentials, retries, and errors in words."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import grpc
from cyclopts import Parameter

from fenlei._util.messages import printable
from fenlei._util.network import SERVICE, checked_token, find_token, is_loopback
from fenlei.errors import FenleiError, InputError
from fenlei.v1 import classifier_pb2 as pb

# No call changes anything, so any may be repeated. A server that is shutting down answers
# CANCELLED to calls that it has not begun. A full one is spared the load of a second try.
_RETRIES = {
    "name": [{"service": SERVICE}],
    "retryPolicy": {
        "maxAttempts": 5,
        "initialBackoff": "0.1s",
        "maxBackoff": "2s",
        "backoffMultiplier": 3,
        "retryableStatusCodes": ["UNAVAILABLE", "CANCELLED"],
    },
}
_OPTIONS = {
    "grpc.service_config": json.dumps({"methodConfig": [_RETRIES]}),
    "grpc.per_rpc_retry_buffer_size": 1 << 30,  # or calls over 256 KB would not be retried
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 1000,
    "grpc.keepalive_time_ms": 10_000,
    "grpc.max_receive_message_length": -1,
    # A connection for each client, so that several clients spread over a server's workers.
    "grpc.use_local_subchannel_pool": 1,
}


class ServerError(FenleiError):
    """A call failed. `status` is the name of its gRPC status, such as "UNAVAILABLE"."""

    def __init__(self, message: str, status: str = "UNKNOWN") -> None:
        super().__init__(message)
        self.status = status


@Parameter(name="*", group="Connecting")
@dataclass(frozen=True, kw_only=True)
class Credentials:
    tls: bool = False
    """Use TLS, trusting the public certificate authorities."""

    tls_ca: Path | None = None
    """Use TLS, trusting the certificates in this PEM file."""

    tls_cert: Path | None = None
    """The client's certificate, for mutual TLS."""

    tls_key: Path | None = None
    """The private key of that certificate."""

    token_file: Path | None = None
    """A file that holds the bearer token. Without it, FENLEI_TOKEN is used if it is set."""

    token: Annotated[str | None, Parameter(parse=False)] = field(default=None, repr=False)
    """The bearer token itself. It is no flag, because other users can read command lines."""

    def for_channel(self) -> grpc.ChannelCredentials | None:
        if (self.tls_cert is None) != (self.tls_key is None):
            raise InputError("Mutual TLS needs both --tls-cert and --tls-key.")
        files = (self.tls_ca, self.tls_key, self.tls_cert)
        if not (self.tls or any(files)):
            return None
        return grpc.ssl_channel_credentials(*(Path(f).read_bytes() if f else None for f in files))

    def metadata(self) -> tuple[tuple[str, str], ...]:
        if self.token is not None:
            token: str | None = checked_token(self.token, "token")
        else:
            token = find_token(self.token_file and Path(self.token_file))
        return (("authorization", f"Bearer {token}"),) if token else ()


class Connection:
    """Calls that block if `api` is `grpc`, and are awaited if it is `grpc.aio`."""

    def __init__(
        self, address: str, credentials: Credentials, timeout: float, api: Any = grpc
    ) -> None:
        if not timeout > 0:
            raise InputError(f"The timeout must be more than 0 seconds, not {timeout}.")
        self.address = address
        self._call_options = {"timeout": timeout, "metadata": credentials.metadata()}
        options = list(_OPTIONS.items())
        if is_loopback(address.rpartition(":")[0]):
            options.append(("grpc.enable_http_proxy", 0))  # gRPC would obey http_proxy even here
        if tls := credentials.for_channel():
            self.channel = api.secure_channel(address, tls, options)
        else:
            self.channel = api.insecure_channel(address, options)
        self._methods = {
            request: self.channel.unary_unary(
                f"/{SERVICE}/{name}", request.SerializeToString, response.FromString
            )
            for name, request, response in (
                ("Classify", pb.ClassifyRequest, pb.ClassifyResponse),
                ("ClassifyBatch", pb.ClassifyBatchRequest, pb.ClassifyBatchResponse),
                ("ListModels", pb.ListModelsRequest, pb.ListModelsResponse),
            )
        }

    def call(self, request: Any) -> Any:
        """Send `request` to the method that takes its type."""
        return self._methods[type(request)](request, **self._call_options)

    def explain(self, error: grpc.RpcError) -> FenleiError:
        status, details = error.code().name, printable(error.details() or "")
        if status == "INVALID_ARGUMENT":
            return InputError(f"{self.address}: {details}")
        if status == "UNAVAILABLE":
            cause = details.rpartition("last error: ")[2]
            details = f"no server answers. Check the address, and TLS on both sides. ({cause})"
        elif status == "DEADLINE_EXCEEDED":
            details = f"no answer within {self._call_options['timeout']:g} s."
        return ServerError(f"{self.address}: {details}", status)
