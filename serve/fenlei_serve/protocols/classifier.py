"""fenlei.v1.Classifier: from request to reply. Nothing here knows the transport."""

from collections.abc import Callable
from typing import Any, NamedTuple

from google.protobuf.message import Message

from fenlei._util.machine import peak_memory
from fenlei._util.network import SERVICE
from fenlei.labels import NO_LABEL
from fenlei.v1 import classifier_pb2 as pb
from fenlei_serve.errors import BadRequest
from fenlei_serve.models import ModelSet
from fenlei_serve.options import ServeOptions
from fenlei_serve.served import Alive, ServedModel


class Method(NamedTuple):
    request: type[Message]
    answer: Callable[[Any, Alive], Message]
    streams: bool = False  # one reply for each request of a stream


def check_limits(options: ServeOptions, texts: list[str], reply_bytes_a_text: int = 0) -> None:
    if len(texts) > options.max_texts:
        raise BadRequest(f"{len(texts):,} texts in a request. The limit is {options.max_texts:,}.")
    if texts and len(longest := max(texts, key=len)) > options.max_characters:
        raise BadRequest(
            f"Text {texts.index(longest)} has {len(longest):,} characters. "
            f"The limit is {options.max_characters:,}."
        )
    if len(texts) > 1 and len(texts) * reply_bytes_a_text > options.max_message_bytes:
        raise BadRequest(
            f"The reply would pass the limit of {options.max_message_bytes:,} bytes. "
            f"Send at most {max(1, options.max_message_bytes // reply_bytes_a_text):,} texts."
        )


class ClassifierService:
    name = SERVICE

    def __init__(self, models: ModelSet, options: ServeOptions) -> None:
        self._models = models
        self._options = options
        self.methods = {
            "Classify": Method(pb.ClassifyRequest, self.classify),
            "ClassifyBatch": Method(pb.ClassifyBatchRequest, self.classify_batch),
            "ClassifyStream": Method(pb.ClassifyBatchRequest, self.classify_batch, streams=True),
            "ListModels": Method(pb.ListModelsRequest, self.list_models),
        }

    def classify(self, request: pb.ClassifyRequest, alive: Alive) -> pb.ClassifyResponse:
        model = self._models.find(request.model, request.model_version)
        texts = [request.text]
        if len(texts[0]) > self._options.max_characters:
            check_limits(self._options, texts)
        scores, (best,), (score,), chosen, _ = model.answer(texts, alive)
        reply = pb.ClassifyResponse(score=score, model=model.name, model_version=model.version)
        if best != NO_LABEL:
            reply.label = model.labels[best]
        elif score > 0 and not chosen:
            reply.unsure = True
        if model.max_length and model.cut_texts(texts):
            reply.cut = True
        for label in chosen:
            reply.labels.add(label=model.labels[label], score=scores[0, label])
        if request.top_k:
            for name, score in model.decider.top(scores, request.top_k)[0]:
                reply.top.add(label=name, score=score)
        return reply

    def classify_batch(
        self, request: pb.ClassifyBatchRequest, alive: Alive
    ) -> pb.ClassifyBatchResponse:
        model = self._models.find(request.model, request.model_version)
        texts = request.texts[:]
        labels = len(model.labels)
        top_k = min(request.top_k, labels)
        check_limits(self._options, texts, 8 * top_k + 4 * labels * request.all_scores)
        answers = model.answer(texts, alive)
        reply = pb.ClassifyBatchResponse(
            model=model.name,
            model_version=model.version,
            label_names=model.labels,
            multi_label=model.multi_label,
            label_ids=answers.best,
            scores=answers.best_scores,
            chosen_ids=answers.chosen,
            chosen_counts=answers.chosen_counts,
            cut_texts=model.cut_texts(texts),
        )
        if top_k:
            ids, scores = model.decider.ranked(answers.scores, top_k)
            reply.top_ids.extend(ids.ravel().tolist())
            reply.top_scores.extend(scores.ravel().tolist())
        if request.all_scores:
            reply.all_scores = answers.scores.astype("<f4", copy=False).tobytes()
        return reply

    def list_models(self, request: pb.ListModelsRequest, alive: Alive) -> pb.ListModelsResponse:
        return pb.ListModelsResponse(
            models=map(_describe, self._models),
            limits=pb.Limits(
                message_bytes=self._options.max_message_bytes,
                texts=self._options.max_texts,
                characters=self._options.max_characters,
            ),
            peak_memory_bytes=peak_memory(),
        )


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
        load_seconds=model.load_seconds,
    )
