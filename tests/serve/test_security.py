import shutil
import ssl
import subprocess
import urllib.error
from contextlib import nullcontext

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from serve_helpers import Http, Stub, refused, scrape

import fenlei
from fenlei.client import Credentials, ServerError
from fenlei.errors import InputError
from fenlei.v1 import classifier_pb2 as pb
from fenlei_serve import ServeOptions, Server
from fenlei_serve.security import check_ports_are_protected


@pytest.fixture(scope="module")
def pems(tmp_path_factory):
    """Self-signed (certificate, key) pairs."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    folder, pairs = tmp_path_factory.mktemp("证书"), {}
    for name in ("server", "client", "unknown"):
        cert, key = pairs[name] = folder / f"{name}.pem", folder / f"{name}.key"
        make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
        names = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
        names += ["-addext", "basicConstraints=CA:FALSE"]
        subprocess.run([*make.split(), *names, "-out", cert, "-keyout", key], check=True)
    return pairs


def is_serving(channel):
    reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    return reply.status == reply.SERVING


@pytest.mark.parametrize("header", [None, "Bearer wrong", "Bearer secre", "Basic secret", "secret"])
def test_the_token_guards_everything_but_health(header, start, fold_model, monkeypatch):
    monkeypatch.setenv("FENLEI_TOKEN", "secret")
    server = start(fold_model, metrics_port=0)
    channel, headers = Stub(server.address).channel, {"authorization": header} if header else {}
    for method in (
        "fenlei.v1.Classifier/Classify",
        "fenlei.v1.Classifier/ClassifyBatch",
        "fenlei.v1.Classifier/ClassifyStream",
        "fenlei.v1.Classifier/ListModels",
        "inference.GRPCInferenceService/ModelInfer",
        "grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
    ):
        with refused("UNAUTHENTICATED"):
            channel.unary_unary(f"/{method}")(b"", metadata=list(headers.items()))
    with pytest.raises(urllib.error.HTTPError, match="401"):
        scrape(server.metrics_port, headers)
    assert is_serving(channel)


def test_the_right_token_is_accepted(start, connect, fold_model, tmp_path, monkeypatch):
    (file := tmp_path / "token").write_text("secret\r\n", "utf-8-sig")
    server = start(fold_model, token_file=file, metrics_port=0)
    with pytest.raises(ServerError, match="token is missing"):
        connect(server).predict([""])
    assert connect(server, credentials=Credentials(token="secret")).labels
    assert connect(server, credentials=Credentials(token_file=file)).labels
    monkeypatch.setenv("FENLEI_TOKEN", "secret")
    assert connect(server).labels
    assert scrape(server.metrics_port, {"Authorization": "Bearer secret"})
    assert "secret" not in repr(Credentials(token="secret"))


def test_an_empty_token_stops_the_server(fold_model, monkeypatch):
    monkeypatch.setenv("FENLEI_TOKEN", "")
    with pytest.raises(InputError, match="not empty"):
        Server(fold_model)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "[::]", "", "192.0.2.1", "localhost.example"])
def test_an_open_address_needs_authentication(host, fold_model, pems, monkeypatch):
    # Nothing is started here, so no port is opened.
    tls = dict(zip(("tls_cert", "tls_key"), pems["server"], strict=True))
    for options in ({}, tls):
        with pytest.raises(InputError, match="insecure=True"):
            Server(fold_model, host=host, **options)
    check_ports_are_protected(ServeOptions(host=host, insecure=True))
    check_ports_are_protected(ServeOptions(host=host, **tls, tls_client_ca=pems["client"][0]))
    monkeypatch.setenv("FENLEI_TOKEN", "secret")
    with pytest.raises(InputError, match=r"unencrypted.*plaintext_token=True"):
        Server(fold_model, host=host)
    check_ports_are_protected(ServeOptions(host=host, **tls))
    check_ports_are_protected(ServeOptions(host=host, plaintext_token=True))


@pytest.mark.parametrize("client", [fenlei.Client, fenlei.AsyncClient])
@pytest.mark.parametrize(
    "address",
    [
        "192.0.2.1:1",
        "[2001:db8::1]:1",
        "localhost.example:1",
        "dns:///models.example",
        "dns://192.0.2.1/localhost:1",
        "ipv4:127.0.0.1:1,192.0.2.1:1",
        "unix:1",
    ],
)
def test_the_client_sends_no_token_in_clear(client, address, monkeypatch):
    # It is refused before there is a channel, so nothing is contacted.
    monkeypatch.setenv("FENLEI_TOKEN", "secret")
    with pytest.raises(InputError, match=r"unencrypted.*plaintext_token=True"):
        client(address)
    for allowed in (Credentials(tls=True), Credentials(plaintext_token=True)):
        assert allowed.metadata(address) == (("authorization", "Bearer secret"),)


@pytest.mark.parametrize(
    "address", ["localhost", "[::1]:1", "0.0.0.0:1", "dns:///localhost:1", "unix:/run/fenlei"]
)
def test_a_token_for_this_machine_needs_no_tls(address):
    assert Credentials(token="secret").metadata(address)


def test_tls(start_http, connect, fold_model, pems):
    cert, key = map(str, pems["server"])
    server = start_http(fold_model, tls_cert=cert, tls_key=key, metrics_port=0)
    assert Http(server.http.port, ssl.create_default_context(cafile=cert))("/healthz").status == 200
    assert connect(server, credentials=Credentials(tls_ca=cert)).labels
    assert scrape(server.metrics_port, context=ssl.create_default_context(cafile=cert))
    with refused("UNAVAILABLE"):
        Stub(server.address).ListModels(pb.ListModelsRequest())


def test_mutual_tls_with_a_plain_port_for_health(start_http, connect, fold_model, pems):
    (cert, key), (client_cert, client_key) = pems["server"], pems["client"]
    tls = {"tls_cert": cert, "tls_key": key, "tls_client_ca": client_cert}
    server = start_http(fold_model, **tls, health_port=0, metrics_port=0)
    known = Credentials(tls_ca=cert, tls_cert=client_cert, tls_key=client_key)
    assert connect(server, credentials=known).labels
    for identity in ((), reversed(pems["unknown"])):
        credentials = grpc.ssl_channel_credentials(*(f.read_bytes() for f in (cert, *identity)))
        with refused("UNAVAILABLE"):
            Stub(server.address, credentials).ListModels(pb.ListModelsRequest())
    with pytest.raises(OSError):
        scrape(server.metrics_port, context=ssl.create_default_context(cafile=cert))

    context = ssl.create_default_context(cafile=cert)
    with pytest.raises(OSError):
        Http(server.http.port, context)("/v1/models")
    context.load_cert_chain(client_cert, client_key)
    assert Http(server.http.port, context)("/v1/models").status == 200

    probe = Stub(f"127.0.0.1:{server.health_port}")
    assert is_serving(probe.channel)
    with refused("UNIMPLEMENTED"):
        probe.ListModels(pb.ListModelsRequest())


def test_a_version_1_certificate_works_or_is_explained(
    transport, start, fold_model, pems, tmp_path
):
    (_, key), cert = pems["server"], tmp_path / "old.pem"
    asked = subprocess.check_output(["openssl", "req", "-new", "-subj", "/CN=old", "-key", key])
    sign = ["openssl", "x509", "-req", "-signkey", key, "-text", "-out", cert]
    subprocess.run(sign, input=asked, check=True)
    if "Version: 1" not in cert.read_text("ascii"):
        pytest.skip("this openssl writes only version 3")
    with pytest.raises(InputError, match="grpcio") if transport == "h2corn" else nullcontext():
        start(fold_model, tls_cert=cert, tls_key=key)


def test_wrong_tls_files_are_explained(fold_model, pems):
    cert, key = pems["server"]
    for options, words in (
        ({"tls_cert": cert}, "both"),
        ({"tls_client_ca": cert}, "needs tls_cert"),
        ({"tls_cert": cert, "tls_key": pems["client"][1]}, "its unencrypted private key"),
        ({"tls_cert": cert, "tls_key": key, "tls_client_ca": key}, "no PEM certificate"),
    ):
        with pytest.raises(InputError, match=words):
            Server(fold_model, **options)
