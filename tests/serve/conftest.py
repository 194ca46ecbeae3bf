import json
import subprocess
import sys
import threading
from contextlib import ExitStack

import pytest
from serve_helpers import Http

import fenlei
from fenlei_serve import Server


@pytest.fixture(autouse=True)
def no_ambient_token(monkeypatch):
    monkeypatch.delenv("FENLEI_TOKEN", raising=False)


@pytest.fixture(scope="session")
def texts(sample_file):
    rows = sample_file.read_text("utf-8").splitlines()[1:201]
    odd = ["", " 　", "好", "𠮷野家👍🏽", "停\0电\u200b了", "电费" * 600]
    return [row.partition("\t")[0] for row in rows] + odd


@pytest.fixture
def closing():
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture(params=["h2corn", "grpcio"])
def transport(request):
    if request.param == "h2corn" and sys.version_info < (3, 11):
        pytest.skip("h2corn needs Python 3.11")
    return request.param


@pytest.fixture
def start(closing, transport):
    """Start a server in this process. Files are looked at only when a test calls `refresh`."""

    def start(models, **options):
        defaults = {"port": 0, "reload_seconds": 0, "drain_seconds": 0, "threads": 1}
        return closing(Server(models, transport=transport, **defaults | options))

    return start


@pytest.fixture
def start_http(start, transport):
    """The same, with `http` for JSON calls: on the one port, or on grpcio's second."""

    def start_http(models, **options):
        server = start(models, **options, http_port=0 if transport == "grpcio" else None)
        server.http = Http(server.http_port or server.port)
        return server

    return start_http


@pytest.fixture
def connect(closing):
    return lambda server, *args, **options: closing(fenlei.Client(server.address, *args, **options))


class Turnstile:
    """Holds a served model's runs until it is opened, and records what each was given."""

    def __init__(self, server, model=""):
        self.served = server.dispatcher.models.find(model)
        self.batches = []
        self.entered, self.opened = threading.Event(), threading.Event()
        self.served.inline = False  # it is about to be slow, which an event loop is spared
        backend = self.served.classifier.backend
        self._scores, backend.scores = backend.scores, self

    def __call__(self, texts):
        self.batches.append(list(texts))
        self.entered.set()
        assert self.opened.wait(30)
        if any("毒" in text for text in texts):
            raise ValueError(f"cannot read {texts}")
        return self._scores(texts)


@pytest.fixture
def hold(closing):  # after `closing`, so that it opens before the servers stop
    made = []
    yield lambda *args: made.append(Turnstile(*args)) or made[-1]
    for turnstile in made:
        turnstile.opened.set()


class Program:
    """`fenlei serve` in a process of its own."""

    def __init__(self, *arguments):
        self.process = subprocess.Popen(
            [sys.executable, "-m", "fenlei", "serve", *map(str, arguments)],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )
        self.log = []

    def wait_for(self, event):
        for line in self.process.stderr:
            self.log.append(json.loads(line) if line.startswith("{") else {"event": line})
            if self.log[-1]["event"] == event:
                return self.log[-1]
        raise AssertionError(f"no {event!r} in {self.log}")


@pytest.fixture
def launch(transport):
    programs = []

    def launch(*arguments):
        programs.append(program := Program(*arguments, "--transport", transport))
        program.serving = program.wait_for("serving")
        program.address = program.serving["address"]
        return program

    yield launch
    for program in programs:
        program.process.terminate()
        program.process.communicate(timeout=30)
