"""The Open Inference Protocol (KServe v2), for Triton and KServe clients."""

from collections.abc import Callable

import numpy as np
from google.protobuf.message import Message

from fenlei import __version__
from fenlei.inference.v1 import inference_pb2 as pb
from fenlei_serve.answers import Answers
from fenlei_serve.errors import BadRequest, Refusal
from fenlei_serve.models import ModelSet
from fenlei_serve.options import Limits
from fenlei_serve.protocols.base import Method, Query
from fenlei_serve.protocols.tensors import INPUT, json_cells, label_cells, read_texts
from fenlei_serve.served import ServedModel

EXTENSIONS = ["binary_tensor_data", "classification", "model_configuration"]
OUTPUTS = {"label": "BYTES", "score": "FP32", "scores": "FP32", "levels": "BYTES"}
_USUAL_OUTPUTS = ("label", "score", "scores")
_CONFIG_TYPES = {"BYTES": pb.DATA_TYPE_STRING, "FP32": pb.DATA_TYPE_FP32}


class InferenceService:
    name = "inference.GRPCInferenceService"

    def __init__(self, models: ModelSet, limits: Limits) -> None:
        self._models = models
        self._limits = limits
        self.about = pb.ServerMetadataResponse(
            name="fenlei", version=__version__, extensions=EXTENSIONS
        )
        ready = pb.Readiness(ready=True).SerializeToString()
        self.methods = [
            Method("ServerLive", lambda message: ready),
            Method("ServerReady", lambda message: ready),  # the port opens once the models are warm
            Method("ServerMetadata", lambda message: self.about.SerializeToString()),
            _about_a_model("ModelReady", self._model_ready),
            _about_a_model("ModelMetadata", self.model_metadata),
            _about_a_model("ModelConfig", self.model_config),
            Method("ModelInfer", self._read_infer),
        ]

    def _model_ready(self, name: str, version: str) -> pb.Readiness:
        try:
            self._models.find(name, version)
        except Refusal:
            return pb.Readiness(ready=False)
        return pb.Readiness(ready=True)

    def model_metadata(self, name: str, version: str) -> pb.ModelMetadataResponse:
        model = self._models.find(name, version)
        return pb.ModelMetadataResponse(
            name=model.name,
            versions=[model.version],
            platform="fenlei",
            inputs=[pb.Tensor(name=INPUT, datatype="BYTES", shape=[-1, 1])],
            outputs=[
                pb.Tensor(name=name, datatype=datatype, shape=[-1, _width(name, model)])
                for name, datatype in _outputs(model)
            ],
            properties={"labels": label_cells(model.labels).names},
        )

    def model_config(self, name: str, version: str) -> pb.ModelConfigResponse:
        model = self._models.find(name, version)
        config = pb.ModelConfig(
            name=model.name, platform="fenlei", max_batch_size=self._limits.max_texts
        )
        config.input.add(name=INPUT, data_type=pb.DATA_TYPE_STRING, dims=[1])
        for output, kind in _outputs(model):
            dims = [_width(output, model)]
            config.output.add(name=output, data_type=_CONFIG_TYPES[kind], dims=dims)
        return pb.ModelConfigResponse(config=config)

    def _read_infer(self, message: bytes) -> Query:
        request = pb.ModelInferRequest.FromString(message)
        return self.query(request, lambda *answered: infer_reply(*answered).SerializeToString())

    def query(
        self, request: pb.ModelInferRequest, write: Callable[[Query, Answers], object]
    ) -> Query:
        model = self._models.find(request.model_name, request.model_version)
        texts, wanted = read_texts(request, self._limits), _wanted(request)
        ranked = min(wanted.get("scores", 0), len(model.labels))
        reply_bytes = 32 * ranked or 4 * len(model.labels) * ("scores" in wanted)
        return Query(
            model, texts, request, write, reply_bytes=reply_bytes, threshold=_threshold(request)
        )


def _about_a_model(name: str, describe: Callable[[str, str], Message]) -> Method:
    def read(message: bytes) -> bytes:
        request = pb.ModelRequest.FromString(message)
        return describe(request.name, request.version).SerializeToString()

    return Method(name, read)


def infer_reply(query: Query, answers: Answers) -> pb.ModelInferResponse:
    model, request, cells = query.model, query.request, label_cells(query.model.names)
    reply = pb.ModelInferResponse(model_name=model.name, model_version=model.version, id=request.id)
    reply.parameters["labels"].string_param = label_cells(model.labels).names
    for name, classes in _wanted(request).items():
        datatype, shape = OUTPUTS[name], request.inputs[0].shape[:]
        if name == "label" and model.multi_label:
            content = cells.lists(answers.chosen, answers.chosen_counts)
        elif name == "label":
            content = cells.single(answers.best)
        elif name == "levels":
            given = enumerate(answers.given())
            content = json_cells([answers.levels(row, one) for one in ids] for row, ids in given)
        elif name == "score":
            content = np.array(answers.best_scores, "<f4").tobytes()
        elif classes:
            ids, scores = answers.space.ranked(answers.scores, classes)
            datatype, shape, content = "BYTES", list(ids.shape), cells.ranked(ids, scores)
        else:
            shape, content = list(answers.scores.shape), answers.scores.astype("<f4").tobytes()
        reply.outputs.add(name=name, datatype=datatype, shape=shape)
        # Always raw: Triton's clients read nothing else.
        reply.raw_output_contents.append(content)
    return reply


def _wanted(request: pb.ModelInferRequest) -> dict[str, int]:
    """Each output that is asked for, and its class count or 0."""
    wanted = {output.name: _class_count(output) for output in request.outputs}
    if not wanted.keys() <= OUTPUTS.keys():
        raise BadRequest(f"No output has that name. Choose from: {', '.join(OUTPUTS)}.")
    return wanted or dict.fromkeys(_USUAL_OUTPUTS, 0)


def _outputs(model: ServedModel) -> list[tuple[str, str]]:
    return [
        (name, OUTPUTS[name]) for name in (OUTPUTS if model.space.hierarchy else _USUAL_OUTPUTS)
    ]


def _threshold(request: pb.ModelInferRequest) -> float | None:
    if "threshold" not in request.parameters:
        return None
    given = request.parameters["threshold"]
    if (kind := given.WhichOneof("parameter_choice")) not in ("double_param", "int64_param"):
        raise BadRequest("The threshold must be a number.")
    return float(getattr(given, str(kind)))


def _width(output: str, model: ServedModel) -> int:
    return len(model.labels) if output == "scores" else 1


def _class_count(output: pb.ModelInferRequest.Output) -> int:
    count = output.parameters["classification"].int64_param
    if count < 0 or (count and output.name != "scores"):
        raise BadRequest('A class count must be positive, and is for the output "scores" only.')
    return count
