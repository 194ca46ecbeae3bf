"""The Open Inference Protocol (KServe v2), for Triton and KServe clients."""

import numpy as np

from fenlei import __version__
from fenlei.inference.v1 import inference_pb2 as pb
from fenlei_serve.errors import BadRequest, Refusal
from fenlei_serve.models import ModelSet
from fenlei_serve.options import ServeOptions
from fenlei_serve.protocols.classifier import Method, check_limits
from fenlei_serve.protocols.tensors import INPUT, label_cells, read_texts
from fenlei_serve.served import Alive, ServedModel

OUTPUTS = {"label": "BYTES", "score": "FP32", "scores": "FP32"}
_CONFIG_TYPES = {"BYTES": pb.DATA_TYPE_STRING, "FP32": pb.DATA_TYPE_FP32}


class InferenceService:
    name = "inference.GRPCInferenceService"

    def __init__(self, models: ModelSet, options: ServeOptions) -> None:
        self._models = models
        self._options = options
        ready = Method(pb.ServerRequest, lambda request, alive: pb.Readiness(ready=True))
        about = pb.ServerMetadataResponse(
            name="fenlei", version=__version__, extensions=["classification", "model_configuration"]
        )
        self.methods = {
            "ServerLive": ready,
            "ServerReady": ready,  # the port opens only when every model is warm
            "ServerMetadata": Method(pb.ServerRequest, lambda request, alive: about),
            "ModelReady": Method(pb.ModelRequest, self.model_ready),
            "ModelMetadata": Method(pb.ModelRequest, self.model_metadata),
            "ModelConfig": Method(pb.ModelRequest, self.model_config),
            "ModelInfer": Method(pb.ModelInferRequest, self.model_infer),
        }

    def model_ready(self, request: pb.ModelRequest, alive: Alive) -> pb.Readiness:
        try:
            self._models.find(request.name, request.version)
        except Refusal:
            return pb.Readiness(ready=False)
        return pb.Readiness(ready=True)

    def model_metadata(self, request: pb.ModelRequest, alive: Alive) -> pb.ModelMetadataResponse:
        model = self._models.find(request.name, request.version)
        return pb.ModelMetadataResponse(
            name=model.name,
            versions=[model.version],
            platform="fenlei",
            inputs=[pb.Tensor(name=INPUT, datatype="BYTES", shape=[-1, 1])],
            outputs=[
                pb.Tensor(name=name, datatype=datatype, shape=[-1, _width(name, model)])
                for name, datatype in OUTPUTS.items()
            ],
            properties={"labels": label_cells(model.labels).names},
        )

    def model_config(self, request: pb.ModelRequest, alive: Alive) -> pb.ModelConfigResponse:
        model = self._models.find(request.name, request.version)
        config = pb.ModelConfig(
            name=model.name, platform="fenlei", max_batch_size=self._options.max_texts
        )
        config.input.add(name=INPUT, data_type=pb.DATA_TYPE_STRING, dims=[1])
        for name, kind in OUTPUTS.items():
            config.output.add(name=name, data_type=_CONFIG_TYPES[kind], dims=[_width(name, model)])
        return pb.ModelConfigResponse(config=config)

    def model_infer(self, request: pb.ModelInferRequest, alive: Alive) -> pb.ModelInferResponse:
        model = self._models.find(request.model_name, request.model_version)
        texts = read_texts(request, self._options.max_texts)
        wanted = {output.name: _class_count(output) for output in request.outputs}
        wanted = wanted or dict.fromkeys(OUTPUTS, 0)
        if not wanted.keys() <= OUTPUTS.keys():
            raise BadRequest(f"No output has that name. Choose from: {', '.join(OUTPUTS)}.")
        ranked = min(wanted.get("scores", 0), len(model.labels))
        reply_bytes = 32 * ranked or 4 * len(model.labels) * ("scores" in wanted)
        check_limits(self._options, texts, reply_bytes)
        answers, cells = model.answer(texts, alive), label_cells(model.labels)

        reply = pb.ModelInferResponse(
            model_name=model.name, model_version=model.version, id=request.id
        )
        reply.parameters["labels"].string_param = cells.names
        for name in wanted:
            datatype, shape = OUTPUTS[name], request.inputs[0].shape[:]
            if name == "label" and model.multi_label:
                content = cells.lists(answers.chosen, answers.chosen_counts)
            elif name == "label":
                content = cells.single(answers.best)
            elif name == "score":
                content = np.array(answers.best_scores, "<f4").tobytes()
            elif ranked:
                datatype, shape = "BYTES", [len(texts), ranked]
                content = cells.ranked(*model.decider.ranked(answers.scores, ranked))
            else:
                shape, content = list(answers.scores.shape), answers.scores.astype("<f4").tobytes()
            reply.outputs.add(name=name, datatype=datatype, shape=shape)
            # Always raw: Triton's clients read nothing else.
            reply.raw_output_contents.append(content)
        return reply


def _width(output: str, model: ServedModel) -> int:
    return len(model.labels) if output == "scores" else 1


def _class_count(output: pb.ModelInferRequest.Output) -> int:
    count = output.parameters["classification"].int64_param
    if count < 0 or (count and output.name != "scores"):
        raise BadRequest('A class count must be positive, and is for the output "scores" only.')
    return count
