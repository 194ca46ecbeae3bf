"""The Open Inference Protocol's REST form, with Triton's binary tensors.

It is a translation: requests become the gRPC form's messages, and replies are made from them.
"""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Struct, field

from fenlei.inference.v1 import inference_pb2 as pb
from fenlei_serve.answers import Answers
from fenlei_serve.errors import BadRequest
from fenlei_serve.protocols.base import Method, Query
from fenlei_serve.protocols.health import HealthService
from fenlei_serve.protocols.inference import InferenceService, infer_reply
from fenlei_serve.protocols.rest import health_route
from fenlei_serve.protocols.routes import (
    Headers,
    Response,
    Route,
    as_json,
    json_response,
    read_json,
)
from fenlei_serve.protocols.tensors import unpack_cells

# How many of a body's bytes are JSON. Raw tensors follow them.
JSON_LENGTH = b"inference-header-content-length"
_JSON_NUMBER_BYTES = 20  # where a raw one has 4

_FEW = Meta(max_length=16)
_Int64 = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]


class Parameters(Struct, omit_defaults=True):
    """Those that the server reads or writes. Others are ignored."""

    binary_data_size: _Int64 | None = None
    binary_data_output: bool = False
    binary_data: bool | None = None
    classification: _Int64 = 0
    labels: str | None = None
    threshold: float | None = None


class InputTensor(Struct):
    name: str
    shape: Annotated[list[_Int64], _FEW]
    datatype: str
    data: list[str | list[str]] = field(default_factory=list)
    parameters: Parameters | None = None


class RequestedOutput(Struct):
    name: str
    parameters: Parameters | None = None


class InferRequest(Struct):
    inputs: Annotated[list[InputTensor], _FEW]
    outputs: Annotated[list[RequestedOutput], _FEW] | None = None
    id: str | None = None
    parameters: Parameters | None = None


class OutputTensor(Struct, omit_defaults=True):
    name: str
    shape: list[int]
    datatype: str
    data: list[str | float] | None = None
    parameters: Parameters | None = None


class InferResponse(Struct):
    model_name: str
    model_version: str
    id: str
    parameters: Parameters
    outputs: list[OutputTensor]


_REQUEST = msgspec.json.Decoder(InferRequest)
_NO_PARAMETERS = Parameters()


def inference_routes(service: InferenceService, health: HealthService) -> list[Route]:
    def get(name: str, describe: Callable[..., object], public: bool = False) -> Method:
        return Method(
            name, lambda body, headers, *path: json_response(describe(*path)), public=public
        )

    def metadata(name: str, version: str = "") -> dict[str, Any]:
        described = as_json(service.model_metadata(name, version))
        for tensor in described["inputs"] + described["outputs"]:
            del tensor["contents"]
        return described

    def ready(name: str, version: str = "") -> dict[str, Any]:
        return {"name": service.model_metadata(name, version).name, "ready": True}

    def config(name: str, version: str = "") -> dict[str, Any]:
        described = as_json(service.model_config(name, version).config)
        for tensor in described["input"] + described["output"]:
            tensor["data_type"] = pb.DataType.Name(tensor["data_type"]).removeprefix("DATA_")
        return described

    def infer(body: bytes, headers: Headers, name: str, version: str = "") -> Query:
        length = headers.get(JSON_LENGTH, b"%d" % len(body))
        if not (length.isdigit() and len(length) < 20 and int(length) <= len(body)):
            raise BadRequest("Inference-Header-Content-Length does not fit the body.")
        request = read_json(_REQUEST, body[: int(length)])
        binary = _binary_outputs(request)
        query = service.query(
            _as_message(request, body[int(length) :], name, version), partial(_write, binary)
        )
        if not binary("scores"):
            query.reply_bytes = query.reply_bytes * _JSON_NUMBER_BYTES // 4
        return query

    about = get("GET /v2", lambda: as_json(service.about))
    routes = [
        Route("GET", "/v2", about, "The server's name and version"),
        Route("GET", "/v2/health/live", get("live", lambda: {"live": True}, True), "Liveness"),
        health_route("/v2/health/ready", health, {"ready": True}),
    ]
    for model in ("/v2/models/{model}", "/v2/models/{model}/versions/{version}"):
        for ending, describe, summary in (
            ("", metadata, "A model's tensors"),
            ("/ready", ready, "Whether a model is served"),
            ("/config", config, "A model's Triton configuration"),
        ):
            method = get(f"GET /v2/models{ending}", describe)
            routes.append(Route("GET", model + ending, method, summary))
        method = Method("POST /v2/models/infer", infer)
        types = InferResponse, InferRequest
        routes.append(
            Route("POST", f"{model}/infer", method, "Label texts", *types, any_content_type=True)
        )
    return routes


def _as_message(request: InferRequest, raw: bytes, name: str, version: str) -> pb.ModelInferRequest:
    message = pb.ModelInferRequest(model_name=name, model_version=version, id=request.id or "")
    if request.parameters and request.parameters.threshold is not None:
        message.parameters["threshold"].double_param = request.parameters.threshold
    for tensor in request.inputs:
        added = message.inputs.add(name=tensor.name, datatype=tensor.datatype, shape=tensor.shape)
        rows = ([row] if isinstance(row, str) else row for row in tensor.data)
        added.contents.bytes_contents.extend(text.encode() for row in rows for text in row)
        size = (tensor.parameters or _NO_PARAMETERS).binary_data_size
        if (size or 0) != len(raw):
            raise BadRequest("binary_data_size is not the number of bytes after the JSON.")
        if size is not None:
            message.raw_input_contents.append(raw)
    for output in request.outputs or ():
        classes = (output.parameters or _NO_PARAMETERS).classification
        message.outputs.add(name=output.name).parameters["classification"].int64_param = classes
    return message


def _binary_outputs(request: InferRequest) -> Callable[[str], bool]:
    """Whether an output is wanted raw."""
    default = (request.parameters or _NO_PARAMETERS).binary_data_output
    chosen = {o.name: (o.parameters or _NO_PARAMETERS).binary_data for o in request.outputs or ()}
    return lambda name: default if (choice := chosen.get(name)) is None else choice


def _write(binary: Callable[[str], bool], query: Query, answers: Answers) -> Response:
    message = infer_reply(query, answers)
    outputs, raw = [], []
    for tensor, content in zip(message.outputs, message.raw_output_contents, strict=True):
        outputs.append(output := OutputTensor(tensor.name, tensor.shape[:], tensor.datatype))
        if binary(tensor.name):
            output.parameters = Parameters(binary_data_size=len(content))
            raw.append(content)
        elif tensor.datatype == "BYTES":
            output.data = [cell.decode() for cell in unpack_cells(content, prod(tensor.shape))]
        else:
            output.data = [*np.frombuffer(content, "<f4").tolist()]
    labels = Parameters(labels=message.parameters["labels"].string_param)
    reply = json_response(
        InferResponse(message.model_name, message.model_version, message.id, labels, outputs)
    )
    if not raw:
        return reply
    length = b"%d" % len(reply.body)
    headers = [(b"content-type", b"application/octet-stream"), (JSON_LENGTH, length)]
    return Response(b"".join([reply.body, *raw]), headers)
