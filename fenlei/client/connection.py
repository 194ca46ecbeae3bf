"""The channel to a server: retries, and errors in words."""

import json
from typing import Any

import grpc

from fenlei._util.messages import printable
from fenlei._util.network import SERVICE, is_local_target
from fenlei.client.credentials import Credentials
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


class Connection:
    """Calls that block if `api` is `grpc`, and are awaited if it is `grpc.aio`."""

    def __init__(
        self, address: str, credentials: Credentials, timeout: float, api: Any = grpc
    ) -> None:
        if not timeout > 0:
            raise InputError(f"The timeout must be more than 0 seconds, not {timeout}.")
        self.address = address
        self._call_options = {"timeout": timeout, "metadata": credentials.metadata(address)}
        options = list(_OPTIONS.items())
        if is_local_target(address):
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
