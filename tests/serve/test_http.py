"""JSON over HTTP: on the one port, on grpcio's second port, and mounted in another program."""

import gzip
import json
import shutil
import socket
import subprocess
from urllib.parse import quote

import msgspec
import pytest
from prometheus_client import CollectorRegistry
from serve_helpers import Http, Stub, scrape
from starlette.applications import Starlette

import fenlei
from fenlei.errors import InputError
from fenlei.v1 import classifier_pb2 as pb
from fenlei_serve import Application, ServeOptions, Server
from fenlei_serve.transports.uvicorn import UvicornPort

TEXT = {"text": "我们小区停电了"}
OTHER_SITE = "https://other.example"


@pytest.mark.parametrize("kind", ["fold_model", "cnn_model", "multi_label_model"])
def test_json_says_what_grpc_says(kind, request, start_http, texts):
    server, texts = start_http(request.getfixturevalue(kind)), texts[-20:]
    stub = Stub(server.address)
    reply = server.http("/v1/classify", {"texts": texts, "top_k": 2}).json
    for text, result in zip(texts, reply["results"], strict=True):
        theirs = stub.Classify(pb.ClassifyRequest(text=text, top_k=2))
        assert (reply["model"], reply["version"]) == (theirs.model, theirs.model_version)
        assert result["label"] == (theirs.label or None)
        assert result["score"] == pytest.approx(theirs.score, abs=1e-5)
        assert (result.get("unsure", False), result.get("cut", False)) == (
            theirs.unsure,
            theirs.cut,
        )
        for field in ("labels", "top"):
            assert result.get(field, []) == [
                {"label": scored.label, "score": pytest.approx(scored.score, abs=1e-5)}
                for scored in getattr(theirs, field)
            ]


def test_one_text_none_and_spans(start_http, fold_model):
    http, local = start_http(fold_model).http, fenlei.load(fold_model)
    ((label, score),) = local.predict_top([TEXT["text"]], 1)[0]
    assert http("/v1/classify", TEXT).json["results"] == [{"label": label, "score": score}]
    assert http("/v1/classify", {"texts": []}).json["results"] == []
    (result,) = http("/v1/classify", TEXT | {"explain": True}).json["results"]
    assert result["spans"] == msgspec.to_builtins(local.explain(TEXT["text"])) != []
    packed = gzip.compress(json.dumps(TEXT).encode())
    headers = {"Content-Encoding": "gzip", "Content-Type": "Application/JSON; charset=utf-8"}
    assert http("/v1/classify", packed, headers).json["results"][0]["label"] == label


def test_models_health_and_metrics(start_http, fold_model):
    server = start_http(fold_model, metrics_port=0, max_texts=7)
    listing = server.http("/v1/models").json
    (model,) = listing["models"]
    assert model["labels"] == fenlei.load(fold_model).labels and listing["limits"]["texts"] == 7
    assert server.http("/healthz").json == {"status": "SERVING"}
    assert server.http("/healthz", method="HEAD").status == 200
    server.http("/v1/classify", TEXT)
    server.http("/v1/classify", {})
    server.http("/a-callers-words")
    samples = scrape(server.metrics_port)
    assert samples["fenlei_calls_total", "POST /v1/classify", "OK"] == 1
    assert samples["fenlei_calls_total", "POST /v1/classify", "INVALID_ARGUMENT"] == 1
    assert samples["fenlei_texts_total", model["name"]] == 1
    assert "callers" not in str(samples)
    server.dispatcher.health.close()
    assert server.http("/healthz").status == server.http("/v2/health/ready").status == 503


def test_errors_are_json_with_a_fitting_status(start_http, fold_model):
    http = start_http(fold_model, max_texts=200, max_characters=50, max_message_bytes=4096).http
    for body, status, words in [
        (b"", 400, "not valid"),
        (b'{"text": "a"', 400, "not valid"),
        (b'{"text": "\xe5\xa5"}', 400, "UTF-8"),
        (rb'{"text": "\ud800"}', 400, "not valid"),
        ([], 400, "object"),
        ({}, 400, "either"),
        ({"text": "", "texts": []}, 400, "either"),
        ({"texts": "好"}, 400, "$.texts"),
        ({"texts": ["", None]}, 400, "$.texts[1]"),
        ({"txet": ""}, 400, "txet"),
        (TEXT | {"top_k": -1}, 400, "$.top_k"),
        ({"texts": [""] * 201}, 400, "limit is 200"),
        ({"texts": ["", "好" * 51]}, 400, "Text 1 has 51"),
        ({"texts": [""] * 200, "top_k": 2}, 400, "Send at most"),
        ({"texts": [""] * 101, "explain": True}, 400, "explain 100 texts"),
        (TEXT | {"model": "other"}, 404, "No model has that name"),
        (TEXT | {"version": "0"}, 404, "not served"),
        ({"text": "a" * 5000}, 413, "larger than max"),
    ]:
        reply = http("/v1/classify", body)
        assert reply.status == status and words in reply.json["error"], body
    assert http("/v1/other").json["status"] == "UNIMPLEMENTED"
    wrong_verb = http("/v1/classify")
    assert (wrong_verb.status, wrong_verb.headers["Allow"]) == (405, "POST")
    assert http("/v1/classify", b"x", {"Content-Encoding": "br"}).status == 415
    assert http("/v1/classify", b"x", {"Content-Encoding": "gzip"}).status == 400
    assert http("/v1/classify", TEXT).status == 200


def test_the_token_guards_all_but_health_and_the_page(start_http, fold_model, monkeypatch):
    monkeypatch.setenv("FENLEI_TOKEN", "secret")
    http = start_http(fold_model).http
    right = {"Authorization": "Bearer secret"}
    open_paths = {"/healthz", "/v2/health/live", "/v2/health/ready"}
    for path, operations in http("/openapi.json", headers=right).json["paths"].items():
        ((verb, operation),) = operations.items()
        reply = http(quote(path), None, {"Authorization": "Bearer wrong"}, verb.upper())
        assert reply.status == (200 if path in open_paths else 401)
        assert bool(operation["security"]) == (path not in open_paths)
    assert http("/openapi.json").headers["WWW-Authenticate"] == "Bearer"
    assert http("/").status == http("/v1/classify", TEXT, right).status == 200


def test_a_page_on_another_site_cannot_use_the_server(start_http, fold_model):
    server = start_http(fold_model, metrics_port=0)
    http, infer = server.http, f"/v2/models/{fold_model.parent.name}/infer"
    # What a page can send without asking first.
    for path in ("/v1/classify", infer):
        for content_type in (None, "text/plain", "application/x-www-form-urlencoded"):
            headers = {"Content-Type": content_type, "Origin": OTHER_SITE}
            assert http(path, TEXT, headers).status == 415
    assert http("/v1/classify", TEXT, {"Content-Type": None}).status == 415
    asked = http("/v1/classify", None, {"Origin": OTHER_SITE}, "OPTIONS")
    read = http("/v1/models", None, {"Origin": OTHER_SITE})
    assert asked.status == 403
    assert not any("access-control" in name.lower() for name in [*asked.headers, *read.headers])
    # What it can send once its own name has been pointed at this machine.
    for host in ("other.example:80", "localhost.example", "127.0.0.1.example"):
        assert "allowed_hosts" in http("/v1/models", None, {"Host": host}).json["error"]
        assert Http(server.metrics_port)("/metrics", None, {"Host": host}).status == 403
    as_grpc = {"Content-Type": "application/grpc"}
    assert http("/fenlei.v1.Classifier/ListModels", bytes(5), as_grpc).status >= 400
    for host in ("localhost", "LOCALHOST:8080", "[::1]:8080"):
        assert http("/v1/models", None, {"Host": host}).status == 200


def test_sites_and_names_can_be_allowed(start_http, fold_model):
    http = start_http(fold_model, cors_origins=OTHER_SITE, allowed_hosts=["Models.example"]).http
    asked = http("/v1/classify", None, {"Origin": OTHER_SITE}, "OPTIONS")
    assert asked.status == 200 and "content-type" in asked.headers["Access-Control-Allow-Headers"]
    for origin, expected in ((OTHER_SITE, OTHER_SITE), ("https://third.example", None)):
        reply = http("/v1/classify", TEXT, {"Origin": origin, "Host": "models.example:1"})
        assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (200, expected)
    with pytest.raises(InputError, match="no path"):
        Server(fold_model, cors_origins=[f"{OTHER_SITE}/"])


def test_replies_fit_the_openapi_document(start_http, fold_model):
    jsonschema = pytest.importorskip("jsonschema")
    http = start_http(fold_model).http
    document = http("/openapi.json").json
    tensor = {"name": "text", "datatype": "BYTES", "shape": [1], "data": ["停电"]}
    for path, body in (
        ("/v1/classify", TEXT | {"top_k": 2, "explain": True}),
        ("/v1/classify", TEXT | {"model": "other"}),
        ("/v2/models/{model}/infer", {"inputs": [tensor]}),
    ):
        operation = document["paths"][path]["post"]
        reply = http(path.format(model=fold_model.parent.name), body)
        described = operation["responses"]["200" if reply.status == 200 else "default"]
        for value, part in ((body, operation["requestBody"]), (reply.json, described)):
            schema = part["content"]["application/json"]["schema"]
            jsonschema.validate(value, schema | {"components": document["components"]})


def test_it_can_be_mounted_in_starlette(fold_model, request):
    application, site = Application(str(fold_model)), Starlette()
    site.mount("/fenlei", application)
    listener = socket.create_server(("127.0.0.1", 0))
    http, port = Http(listener.getsockname()[1]), UvicornPort(site, listener, ServeOptions())
    for step in (application.close, port.wait, port.drain):
        request.addfinalizer(step)
    reply = http("/fenlei/v1/classify", TEXT).json
    assert [reply["results"][0]["label"]] == fenlei.load(fold_model).predict([TEXT["text"]])
    assert b"<textarea" in http("/fenlei/").body
    registry = CollectorRegistry()
    registry.register(application.collector())
    assert registry.get_sample_value("fenlei_texts_total", {"model": reply["model"]}) == 1


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_curl(start_http, transport, fold_model):
    url = f"{start_http(fold_model).http.url}/v1/classify"
    command = ["curl", "-sS", "--noproxy", "*", "-H", "Content-Type: application/json", url]
    # --http2 asks for an upgrade, and a large body makes curl wait for "100 Continue".
    versions = ["--http1.1", "--http2"] + ["--http2-prior-knowledge"] * (transport == "h2corn")
    texts = ["我们小区停电了" * 10] * 3000
    for version in versions:
        output = subprocess.check_output(
            [*command, version, "--data-binary", "@-"], input=json.dumps({"texts": texts}).encode()
        )
        labels = [result["label"] for result in json.loads(output)["results"]]
        assert labels == fenlei.load(fold_model).predict(texts)
