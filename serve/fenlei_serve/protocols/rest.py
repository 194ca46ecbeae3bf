"""Our own JSON routes, and the page that calls them."""

import base64
import hashlib
import re
from importlib.resources import files
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from fenlei_serve.answers import Answers, Result
from fenlei_serve.errors import BadRequest, Unavailable
from fenlei_serve.models import ModelSet
from fenlei_serve.options import Limits
from fenlei_serve.protocols.base import Method, Query, check_count
from fenlei_serve.protocols.classifier import ClassifierService
from fenlei_serve.protocols.health import HealthService
from fenlei_serve.protocols.routes import (
    Headers,
    Response,
    Route,
    as_json,
    json_response,
    read_json,
)

# Explaining a text scores up to 190 variants of it.
MAX_EXPLAINED_TEXTS, MAX_EXPLAINED_CHARACTERS = 100, 20_000
_SCORED_LABEL_BYTES = 64


class ClassifyRequest(Struct, forbid_unknown_fields=True, gc=False):
    """Give either `text` or `texts`."""

    text: str | None = None
    texts: list[str] | None = None
    model: Annotated[str, Meta(description="May be left out when one model is served.")] = ""
    version: Annotated[str, Meta(description="If set, only this version may answer.")] = ""
    top_k: Annotated[int, Meta(ge=0, le=2**32 - 1, description="How many best labels to list.")] = 0
    threshold: (
        Annotated[float, Meta(ge=0, le=1, description="The score that a label needs.")] | None
    ) = None
    explain: Annotated[bool, Meta(description="List the spans behind each best label.")] = False


class ClassifyResponse(Struct, gc=False):
    """`version` is the start of the model file's checksum. There is a result for each text."""

    model: str
    version: str
    results: list[Result]


_REQUEST = msgspec.json.Decoder(ClassifyRequest)


def classifier_routes(models: ModelSet, limits: Limits, service: ClassifierService) -> list[Route]:
    def read(body: bytes, headers: Headers) -> Query:
        request = read_json(_REQUEST, body)
        if request.text is not None and request.texts is None:
            texts = [request.text]
        elif request.text is None and request.texts is not None:
            texts = request.texts
            check_count(len(texts), limits)
        else:
            raise BadRequest('Give either "text" or "texts".')
        if request.explain:
            _check_explained(texts)
        model = models.find(request.model, request.version)
        reply_bytes = _SCORED_LABEL_BYTES * min(request.top_k, len(model.labels))
        row = 0 if len(texts) == 1 else None
        return Query(
            model, texts, request, _write, row, reply_bytes, request.explain, request.threshold
        )

    listing = Method("GET /v1/models", lambda *_: json_response(as_json(service.listing())))
    classify = Method("POST /v1/classify", read)
    return [
        Route("POST", "/v1/classify", classify, "Label texts", ClassifyResponse, ClassifyRequest),
        Route("GET", "/v1/models", listing, "The models, their labels, and the limits"),
    ]


def _check_explained(texts: list[str]) -> None:
    if len(texts) > MAX_EXPLAINED_TEXTS or sum(map(len, texts)) > MAX_EXPLAINED_CHARACTERS:
        raise BadRequest(
            f"A request can explain {MAX_EXPLAINED_TEXTS} texts and "
            f"{MAX_EXPLAINED_CHARACTERS:,} characters at most."
        )


def _write(query: Query, answers: Answers) -> Response:
    top_k = query.request.top_k
    if query.row is None:
        results = [answers.result(row, top_k) for row in range(len(query.texts))]
    else:
        results = [answers.result(query.row, top_k)]
    return json_response(ClassifyResponse(query.model.name, query.model.version, results))


def health_route(path: str, health: HealthService, reply: dict[str, object]) -> Route:
    def read(*_: object) -> Response:
        if not health.serving:
            raise Unavailable("The server is stopping.")
        return json_response(reply)

    return Route("GET", path, Method(path, read, public=True), "Whether calls are being taken")


def page_route() -> Route:
    """Public, since it holds nothing of the server's and is where the token is typed."""
    html = files(__package__).joinpath("page.html").read_text("utf-8")

    def digest(tag: str) -> str:
        (content,) = re.findall(f"<{tag}>(.*?)</{tag}>", html, re.DOTALL)
        return f"'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"

    policy = (
        f"default-src 'none'; script-src {digest('script')}; style-src {digest('style')}; "
        "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    )
    headers = [
        (b"content-type", b"text/html; charset=utf-8"),
        (b"content-security-policy", policy.encode()),
    ]
    page = Response(html.encode(), headers)
    return Route("GET", "/", Method("/", lambda *_: page, public=True), "A page to try texts on")
