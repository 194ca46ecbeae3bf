"""fastText behind a plain grpcio server, with our messages and no checks, limits or metrics.

python -m benchmarks.serving.plain_server PORT [MODEL.bin...]
"""

import json
import struct
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any

import grpc
import numpy as np

from fenlei._util.network import SERVICE
from fenlei.inference.v1 import inference_pb2
from fenlei.v1 import classifier_pb2 as pb
from fenlei_serve.process import settle

from .plain_model import PlainModel

INFERENCE = "inference.GRPCInferenceService"
THREADS = 4


class Models:
    """Each is called by its file's name, and the first by no name too."""

    def __init__(self, paths: list[str]) -> None:
        self._models = {Path(path).stem: PlainModel(path) for path in paths}
        if paths:
            self._models[""] = self._models[Path(paths[0]).stem]

    def classify(self, message: bytes, context: object) -> bytes:
        request = pb.ClassifyRequest.FromString(message)
        model = self._models[request.model]
        (marks,), (scores,) = model.find([request.text], request.top_k)
        reply = pb.ClassifyResponse()
        if marks:
            reply.label, reply.score = model.names[marks[0]], scores.item(0)
        if request.top_k or model.multi_label:
            field = reply.top if request.top_k else reply.labels
            for mark, score in zip(marks, scores.tolist(), strict=True):
                field.add(label=model.names[mark], score=score)
        return reply.SerializeToString()

    def classify_batch(self, message: bytes, context: object) -> bytes:
        request = pb.ClassifyBatchRequest.FromString(message)
        model = self._models[request.model]
        marks, scores = model.find(request.texts[:], -1 if request.all_scores else request.top_k)
        ids = list(map(model.ids.__getitem__, chain(*marks)))
        reply = pb.ClassifyBatchResponse(label_names=model.names.values())
        if request.all_scores:
            table = np.zeros((len(marks), len(model.ids)), "<f4")
            np.put_along_axis(table, np.reshape(ids, table.shape), scores, axis=1)
            reply.all_scores = table.tobytes()
        elif request.top_k:
            reply.top_ids.extend(ids)
            reply.top_scores.extend(np.concatenate(scores).tolist())
        elif model.multi_label:
            reply.chosen_ids.extend(ids)
            reply.chosen_counts.extend(map(len, marks))
        else:
            reply.label_ids.extend(ids)
            reply.scores.extend([row.item() for row in scores])
        return reply.SerializeToString()

    def classify_stream(self, messages: Iterable[bytes], context: object) -> Any:
        return (self.classify_batch(message, context) for message in messages)

    def infer(self, message: bytes, context: object) -> bytes:
        """One output: the label, or the best scores as Triton's classification gives them."""
        request = inference_pb2.ModelInferRequest.FromString(message)
        model, (output,) = self._models[request.model_name], request.outputs
        raw, texts, end = request.raw_input_contents[0], [], 0
        while end < len(raw):
            start = end + 4
            end = start + struct.unpack_from("<I", raw, end)[0]
            texts.append(raw[start:end].decode())
        if k := output.parameters["classification"].int64_param:
            marks, scores = model.find(texts, k)
            pairs = zip(chain(*marks), np.concatenate(scores).tolist(), strict=True)
            cells = [f"{score:f}:{model.ids[mark]}:{model.names[mark]}" for mark, score in pairs]
        else:
            cells = model.predict(texts)
            if model.multi_label:
                cells = list(map(json.dumps, cells))
        reply = inference_pb2.ModelInferResponse()
        reply.outputs.add(name=output.name, datatype="BYTES", shape=[len(texts), k or 1])
        packed = [struct.pack("<I", len(cell)) + cell for cell in map(str.encode, cells)]
        reply.raw_output_contents.append(b"".join(packed))
        return reply.SerializeToString()


def main(port: str, *paths: str) -> None:
    models, unary = Models(list(paths)), grpc.unary_unary_rpc_method_handler
    services: dict[str, dict[str, Any]] = {
        SERVICE: {
            "Echo": unary(lambda message, context: message),  # not even parsed
            "Classify": unary(models.classify),
            "ClassifyBatch": unary(models.classify_batch),
            "ClassifyStream": grpc.stream_stream_rpc_method_handler(models.classify_stream),
        },
        INFERENCE: {"ModelInfer": unary(models.infer)},
    }
    handlers = [grpc.method_handlers_generic_handler(*service) for service in services.items()]
    options = [("grpc.enable_channelz", 0)]
    server = grpc.server(ThreadPoolExecutor(THREADS), handlers, options=options)
    server.add_insecure_port(f"127.0.0.1:{port}")
    server.start()
    settle()
    server.wait_for_termination()


if __name__ == "__main__":
    main(*sys.argv[1:])
