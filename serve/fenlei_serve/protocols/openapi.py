"""The OpenAPI document, made from the routes and their types."""

import re
from functools import cache
from typing import Any

import msgspec

from fenlei import __version__
from fenlei_serve.protocols.base import Method
from fenlei_serve.protocols.routes import Error, Response, Route, json_response


def openapi_route(routes: list[Route], needs_token: bool) -> Route:
    @cache
    def document() -> Response:
        return json_response(_document(routes, needs_token))

    method = Method("GET /openapi.json", lambda *_: document())
    return Route("GET", "/openapi.json", method, "The OpenAPI document")


def _document(routes: list[Route], needs_token: bool) -> dict[str, Any]:
    types = [Error, *(kind for route in routes for kind in (route.request, route.reply) if kind)]
    schemas, components = msgspec.json.schema_components(
        types, ref_template="#/components/schemas/{name}"
    )
    content = {
        kind: {"content": {"application/json": {"schema": schema}}}
        for kind, schema in zip(types, schemas, strict=True)
    }
    paths: dict[str, Any] = {}
    for route in routes:
        operation = {
            "summary": route.summary,
            "parameters": [
                {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
                for name in re.findall(r"{(\w+)}", route.path)
            ],
            "security": [{"token": []}] if needs_token and not route.method.public else [],
            "responses": {
                "200": {"description": "The answer", **content[route.reply]},
                "default": {"description": "A refusal", **content[Error]},
            },
        }
        if route.request:
            operation["requestBody"] = {"required": True, **content[route.request]}
        paths[route.path] = {route.verb.lower(): operation}
    return {
        "openapi": "3.1.0",
        "info": {"title": "fenlei", "version": __version__},
        "servers": [{"url": "."}],  # wherever the application is mounted
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
