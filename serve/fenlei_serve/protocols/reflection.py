"""gRPC's reflection service, from which tools such as grpcurl learn the methods."""

from typing import Any

from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest

from fenlei_serve.protocols.base import Method


class ReflectionService:
    name = "grpc.reflection.v1alpha.ServerReflection"

    def __init__(self, services: list[str]) -> None:
        self._services = [*services, self.name]
        self.methods = [Method("ServerReflectionInfo", self._reflect, streams=True)]

    def _reflect(self, message: bytes) -> bytes:
        # It imports grpcio, whose memory a server that is never asked is spared.
        from grpc_reflection.v1alpha.reflection import ReflectionServicer

        servicer: Any = ReflectionServicer(self._services)
        requests = [ServerReflectionRequest.FromString(message)]
        (reply,) = servicer.ServerReflectionInfo(requests, None)
        return bytes(reply.SerializeToString())
