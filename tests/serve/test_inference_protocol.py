"""The Open Inference Protocol, with Triton's own client."""

import json
import subprocess
import sys

import numpy as np
import pytest
from serve_helpers import Stub, refused

import fenlei
from fenlei.inference.v1 import inference_pb2 as pb
from fenlei_serve.protocols.tensors import LabelCells


@pytest.fixture
def triton():
    return pytest.importorskip("tritonclient.grpc")


def text_input(triton, texts, shape):
    tensor = triton.InferInput("text", shape, "BYTES")
    tensor.set_data_from_numpy(np.array(texts, object).reshape(shape))
    return tensor


@pytest.mark.parametrize("kind", ["fold_model", "cnn_model", "multi_label_model"])
@pytest.mark.parametrize("trailing", [[], [1]], ids=["N", "N,1"])
def test_tritonclient_gets_our_clients_labels(
    kind, trailing, triton, request, start, connect, closing, texts
):
    server = start(request.getfixturevalue(kind))
    ours, shape = connect(server).classify(texts, all_scores=True), [len(texts), *trailing]
    client = closing(triton.InferenceServerClient(server.address))
    result = client.infer(ours.model, [text_input(triton, texts, shape)], request_id="7")
    read = json.loads if kind == "multi_label_model" else lambda cell: cell.decode() or None
    assert list(map(read, result.as_numpy("label").ravel())) == ours.answers
    assert np.array_equal(result.as_numpy("score"), np.reshape(ours.best_scores, shape))
    assert np.array_equal(result.as_numpy("scores"), ours.scores)
    response = result.get_response()
    assert (response.id, response.model_version) == ("7", ours.version)
    assert json.loads(response.parameters["labels"].string_param) == ours.labels


def test_metadata_config_and_class_counts(triton, start, closing, fold_model):
    server, local = start(fold_model), fenlei.load(fold_model)
    client = closing(triton.InferenceServerClient(server.address))
    name = server.dispatcher.models.find("").name
    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready(name)
    assert not client.is_model_ready("other")
    assert client.get_server_metadata().name == "fenlei"
    metadata = client.get_model_metadata(name)
    assert [(t.name, t.datatype, t.shape) for t in metadata.inputs] == [("text", "BYTES", [-1, 1])]
    config = client.get_model_config(name, as_json=True)["config"]
    assert config["input"] == [{"name": "text", "data_type": "TYPE_STRING", "dims": ["1"]}]
    assert [o["name"] for o in config["output"]] == [t.name for t in metadata.outputs]

    wanted = [triton.InferRequestedOutput("scores", class_count=2)]
    result = client.infer(name, [text_input(triton, ["停电了"], [1, 1])], outputs=wanted)
    assert result.as_numpy("label") is None
    assert [cell.decode() for cell in result.as_numpy("scores")[0]] == [
        f"{score:f}:{local.labels.index(label)}:{label}"
        for label, score in local.predict_top(["停电了"], 2)[0]
    ]


@pytest.mark.parametrize(
    "modules", ["fenlei_serve, tritonclient.grpc", "tritonclient.grpc, fenlei_serve"]
)
def test_we_import_beside_tritonclient(triton, modules):
    subprocess.run([sys.executable, "-c", f"import {modules}, fenlei.client"], check=True)


def test_labels_are_never_taken_for_formats():
    # The last makes a cell of 37 bytes, whose length is a percent sign.
    labels, scores = ["100%", "%s%(a)d", "0.000000", "x" * 26], [1, 0.5, 0.9999999, 0]
    ids = np.arange(4, dtype=np.int32)
    packed = LabelCells(labels).ranked(ids[None], np.array([scores], np.float32))
    cells = pytest.importorskip("tritonclient.utils").deserialize_bytes_tensor(packed)
    assert [cell.decode() for cell in cells] == [f"{scores[i]:f}:{i}:{labels[i]}" for i in ids]


@pytest.fixture
def infer(start, fold_model):
    call = Stub(start(fold_model).address).channel.unary_unary(
        "/inference.GRPCInferenceService/ModelInfer",
        pb.ModelInferRequest.SerializeToString,
        pb.ModelInferResponse.FromString,
    )

    def infer(shape, raw=(), cells=(), datatype="BYTES", outputs=()):
        contents = {"bytes_contents": cells}
        tensor = pb.Tensor(name="text", datatype=datatype, shape=shape, contents=contents)
        return call(pb.ModelInferRequest(inputs=[tensor], raw_input_contents=raw, outputs=outputs))

    return infer


def test_typed_contents_equal_raw_ones(infer):
    raw = bytes.fromhex("03000000 E5A5BD 00000000")
    assert infer([2, 1], raw=[raw]) == infer([2, 1], cells=["好".encode(), b""])


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"shape": [1], "raw": [b"\x09\0\0\0abc"]}, "length prefixes"),
        ({"shape": [1], "raw": [b"\x01\0\0\0abc"]}, "length prefixes"),
        ({"shape": [1], "raw": [b"\x01\0"]}, "length prefixes"),
        ({"shape": [2], "raw": [b"\x01\0\0\0a"]}, "holds 1"),
        ({"shape": [2**40], "raw": [b""]}, "limit"),
        ({"shape": [-1], "raw": [b""]}, "limit"),
        ({"shape": [1, 2], "cells": [b"a", b"b"]}, "shape must be"),
        ({"shape": [], "cells": [b"a"]}, "shape must be"),
        ({"shape": [2], "cells": [b"a", b"\xe5\xa5"]}, "Text 1 is not UTF-8"),
        ({"shape": [1], "cells": [b"a"], "raw": [b"\x01\0\0\0a"]}, "once"),
        ({"shape": [1], "datatype": "INT32"}, "BYTES"),
        ({"shape": [1], "cells": [b"a"], "outputs": [{"name": "logits"}]}, "label, score, scores"),
    ],
)
def test_a_malformed_tensor_is_refused(infer, fields, words):
    with refused("INVALID_ARGUMENT", words):
        infer(**fields)


@pytest.fixture
def triton_http():
    return pytest.importorskip("tritonclient.http")


@pytest.mark.parametrize("kind", ["fold_model", "multi_label_model"])
@pytest.mark.parametrize("binary", [True, False], ids=["binary", "JSON"])
def test_tritonclient_gets_the_same_over_http(
    kind, binary, triton, triton_http, request, start_http, closing, texts
):
    server, shape = start_http(request.getfixturevalue(kind)), [len(texts), 1]
    name = server.dispatcher.models.find("").name
    over_grpc = closing(triton.InferenceServerClient(server.address))
    client = closing(triton_http.InferenceServerClient(f"127.0.0.1:{server.http.port}"))
    tensor = triton_http.InferInput("text", shape, "BYTES")
    tensor.set_data_from_numpy(np.array(texts, object).reshape(shape), binary_data=binary)
    for classes, compression in ((0, None), (2, "gzip")):
        counts = {"label": 0, "score": 0, "scores": classes}
        wanted = [triton.InferRequestedOutput(*pair) for pair in counts.items()]
        expected = over_grpc.infer(name, [text_input(triton, texts, shape)], outputs=wanted)
        wanted = [triton_http.InferRequestedOutput(n, binary, k) for n, k in counts.items()]
        result = client.infer(
            name, [tensor], outputs=wanted, request_compression_algorithm=compression
        )
        for output in counts:
            found = result.as_numpy(output)
            if found.dtype == object and not binary:
                found = np.vectorize(str.encode, otypes=[object])(found)
            assert np.array_equal(found, expected.as_numpy(output))
    assert client.infer(name, [tensor]).as_numpy("score").shape == tuple(shape)

    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready(name)
    assert not client.is_model_ready("other") and not client.is_model_ready(name, "0")
    assert client.get_server_metadata()["name"] == "fenlei"
    inputs = client.get_model_metadata(name)["inputs"]
    assert inputs == [{"name": "text", "datatype": "BYTES", "shape": [-1, 1]}]
    config = client.get_model_config(name)
    assert config["input"] == [{"name": "text", "data_type": "TYPE_STRING", "dims": [1]}]


def test_a_malformed_rest_request_is_refused(start_http, fold_model):
    http, path = start_http(fold_model).http, f"/v2/models/{fold_model.parent.name}/infer"
    tensor = {"name": "text", "datatype": "BYTES", "shape": [2, 1], "data": [["停电"], [""]]}
    assert http(path, {"inputs": [tensor]}).status == 200
    for changes, length, words in (
        ({"shape": [3]}, None, "holds 2"),
        ({"shape": [2**63]}, None, "shape"),
        ({"data": [1, 2]}, None, "data"),
        ({"parameters": {"binary_data_size": 4}}, None, "binary_data_size"),
        ({}, "-1", "does not fit"),
        ({}, "9" * 5000, "does not fit"),
    ):
        headers = {"Inference-Header-Content-Length": length}
        reply = http(path, {"inputs": [tensor | changes]}, headers)
        assert reply.status == 400 and words in reply.json["error"]
    nested = http(path, b'{"other": ' + b"[" * 100_000)
    assert nested.status == 400 and "nested" in nested.json["error"]
