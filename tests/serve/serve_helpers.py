"""Plain gRPC and HTTP, as a caller in another language would use it."""

import http.client
import json
import time
import urllib.request
from contextlib import closing, contextmanager

import grpc
import pytest
from prometheus_client.parser import text_string_to_metric_families

from fenlei.v1 import classifier_pb2 as pb


class Stub:
    def __init__(self, address, credentials=None, options=()):
        options = [("grpc.enable_http_proxy", 0), *options]
        if credentials:
            self.channel = grpc.secure_channel(address, credentials, options)
        else:
            self.channel = grpc.insecure_channel(address, options)
        for method in pb.DESCRIPTOR.services_by_name["Classifier"].methods:
            kind = "stream_stream" if method.client_streaming else "unary_unary"
            call = getattr(self.channel, kind)(
                f"/fenlei.v1.Classifier/{method.name}",
                lambda request: request if type(request) is bytes else request.SerializeToString(),
                getattr(pb, method.output_type.name).FromString,
            )
            setattr(self, method.name, call)


class Http:
    def __init__(self, port, context=None):
        self.port, self.context = port, context
        self.url = f"http://127.0.0.1:{port}"

    def __call__(self, path, body=None, headers=None, method=None):
        """The response, with its `body` and its `json`. A header given as None is left out."""
        if not isinstance(body, bytes | None):
            body = json.dumps(body).encode()
        headers = {"Content-Type": "application/json"} | (headers or {})
        headers = {name: value for name, value in headers.items() if value is not None}
        if self.context:
            connection = http.client.HTTPSConnection("127.0.0.1", self.port, context=self.context)
        else:
            connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        with closing(connection):
            connection.request(method or ("GET" if body is None else "POST"), path, body, headers)
            response = connection.getresponse()
            response.body = response.read()
        if response.body and response.headers["Content-Type"] == "application/json":
            response.json = json.loads(response.body)
        return response


def in_progress(server):
    return server.dispatcher.counts()["calls_in_progress",]


@contextmanager
def refused(status, words=""):
    with pytest.raises(grpc.RpcError) as caught:
        yield
    assert caught.value.code().name == status
    assert words in caught.value.details()


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def scrape(port, headers=None, context=None):
    """Each sample's value, by its name and then its label values in the order of their names."""
    handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
    url = f"{'https' if context else 'http'}://127.0.0.1:{port}/metrics"
    request = urllib.request.Request(url, headers=headers or {})
    with urllib.request.build_opener(*handlers).open(request) as reply:
        families = text_string_to_metric_families(reply.read().decode())
    return {
        (sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value
        for family in families
        for sample in family.samples
    }
