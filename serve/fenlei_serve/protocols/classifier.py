"""fenlei.v1.Classifier, our own gRPC service."""

import struct
from functools import lru_cache

from msgspec import to_builtins

from fenlei._util.machine import peak_memory
from fenlei._util.network import SERVICE
from fenlei.spec import TEXT_JOINER
from fenlei.v1 import classifier_pb2 as pb
from fenlei_serve.answers import Answers
from fenlei_serve.models import ModelSet
from fenlei_serve.options import Limits
from fenlei_serve.protocols.base import Method, Query, check_count
from fenlei_serve.served import ServedModel

_FLOAT_FIELD = struct.Struct("<Bf")
_SCORE_TAG = pb.ClassifyResponse(score=1).SerializeToString()[0]


class ClassifierService:
    name = SERVICE

    def __init__(self, models: ModelSet, limits: Limits) -> None:
        self._models = models
        self._limits = limits
        self.methods = [
            Method("Classify", self._read_text),
            Method("ClassifyBatch", self._read_batch),
            Method("ClassifyStream", self._read_batch, streams=True),
            Method("ListModels", lambda message: self.listing().SerializeToString()),
        ]

    def _read_text(self, message: bytes) -> Query:
        request = pb.ClassifyRequest.FromString(message)
        model = self._models.find(request.model, request.model_version)
        return Query(model, [request.text], request, _write_text, 0, 0, False, _threshold(request))

    def _read_batch(self, message: bytes) -> Query:
        request = pb.ClassifyBatchRequest.FromString(message)
        model = self._models.find(request.model, request.model_version)
        labels = len(model.labels)
        reply_bytes = 8 * min(request.top_k, labels) + 4 * labels * request.all_scores
        check_count(len(request.texts), self._limits)  # before each becomes a string
        return Query(
            model,
            request.texts[:],
            request,
            _write_batch,
            None,
            reply_bytes,
            False,
            _threshold(request),
        )

    def listing(self) -> pb.ListModelsResponse:
        return pb.ListModelsResponse(
            models=map(_describe, self._models),
            limits=pb.Limits(
                message_bytes=self._limits.max_message_bytes,
                texts=self._limits.max_texts,
                characters=self._limits.max_characters,
            ),
            peak_memory_bytes=peak_memory(),
        )


def _threshold(request: pb.ClassifyRequest | pb.ClassifyBatchRequest) -> float | None:
    return request.threshold if request.HasField("threshold") else None


def _write_text(query: Query, answers: Answers) -> bytes:
    model, result = query.model, answers.result(query.row or 0, query.request.top_k)
    if result.unsure or result.cut or result.labels or result.top or result.levels:
        fields = to_builtins(result)
        reply = pb.ClassifyResponse(model=model.name, model_version=model.version, **fields)
        return reply.SerializeToString()
    # Serialised messages merge when they are joined. For the usual reply that saves a microsecond,
    # a twentieth of the call.
    fixed = _without_score(model.name, model.version, result.label)
    return fixed + _FLOAT_FIELD.pack(_SCORE_TAG, result.score)


@lru_cache(maxsize=4096)
def _without_score(model: str, version: str, label: str | None) -> bytes:
    reply = pb.ClassifyResponse(label=label or "", model=model, model_version=version)
    return reply.SerializeToString()


def _write_batch(query: Query, answers: Answers) -> bytes:
    model, request = query.model, query.request
    reply = pb.ClassifyBatchResponse(
        model=model.name,
        model_version=model.version,
        label_names=model.labels,
        multi_label=model.multi_label,
        label_ids=answers.best,
        scores=answers.best_scores,
        chosen_ids=answers.chosen,
        chosen_scores=answers.chosen_scores,
        chosen_counts=answers.chosen_counts,
        cut_texts=answers.cut,
    )
    if answers.space.hierarchy:
        reply.hierarchy = True
        reply.parent_names.extend(model.names[len(model.labels) :])
        reply.level_scores.extend(answers.level_scores())
    if request.top_k:
        ids, scores = answers.space.ranked(answers.scores, request.top_k)
        reply.top_ids.extend(ids.ravel().tolist())
        reply.top_scores.extend(scores.ravel().tolist())
    if request.all_scores:
        reply.all_scores = answers.scores.astype("<f4", copy=False).tobytes()
    return reply.SerializeToString()


def _describe(model: ServedModel) -> pb.Model:
    info = model.classifier.info
    return pb.Model(
        name=model.name,
        version=model.version,
        labels=info.labels,
        thresholds=info.thresholds,
        multi_label=info.multi_label,
        max_length=info.max_length or 0,
        architecture=info.architecture,
        backend=model.classifier.backend.name,
        precision=info.precision,
        hierarchy=info.hierarchy,
        off_topic=info.off_topic,
        text_columns=info.text_columns,
        text_joiner=TEXT_JOINER,
        load_seconds=model.load_seconds,
    )
