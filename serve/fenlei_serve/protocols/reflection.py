"""gRPC's reflection service, from which tools such as grpcurl learn the methods."""

from typing import Any

from grpc_reflection.v1alpha.reflection import SERVICE_NAME, ReflectionServicer
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest

from fenlei_serve.protocols.base import Method


class ReflectionService:
    name = SERVICE_NAME

    def __init__(self, services: list[str]) -> None:
        self._servicer: Any = ReflectionServicer([*services, self.name])
        self.methods = [Method("ServerReflectionInfo", self._reflect, streams=True)]

    def _reflect(self, message: bytes) -> bytes:
        requests = [ServerReflectionRequest.FromString(message)]
        (reply,) = self._servicer.ServerReflectionInfo(requests, None)
        return bytes(reply.SerializeToString())
