"""Fuzz gRPC's framing and the JSON routes. No request may fail the server, or keep what it held.

python tests/serve/fuzz_requests.py SECONDS_EACH
"""

import asyncio
import gzip
import json
import logging
import random
import sys
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path

from fenlei.inference.v1 import inference_pb2
from fenlei.v1 import classifier_pb2 as pb
from fenlei_serve import Application
from fenlei_serve.transports.asgi.framing import PREFIX

sys.path.append(str(TESTS := Path(__file__).parents[1]))
from fuzz_parsers import mutated

RAW = b"\6\0\0\0" + "停电".encode() + bytes(4)
TENSOR = {"name": "text", "datatype": "BYTES", "shape": [2, 1]}
CLASSES = {"name": "scores", "parameters": {"classification": {"int64_param": 2}}}
MESSAGES = [
    pb.ClassifyRequest(text="停电了", top_k=2, model="fold"),
    pb.ClassifyBatchRequest(texts=["停电", "", "𠮷"], top_k=9, all_scores=True),
    inference_pb2.ModelInferRequest(inputs=[TENSOR], outputs=[CLASSES], raw_input_contents=[RAW]),
    inference_pb2.ModelRequest(name="fold"),
]
OUTPUTS = [{"name": "scores", "parameters": {"classification": 2}}, {"name": "label"}]
BINARY = TENSOR | {"parameters": {"binary_data_size": len(RAW)}}
INFER = "/v2/models/fold/infer"
BODIES = [
    ("/v1/classify", {"text": "停电了", "top_k": 2, "explain": True}, b""),
    ("/v1/classify", {"texts": ["停电", "", "𠮷"], "model": "fold", "version": ""}, b""),
    (INFER, {"id": "1", "inputs": [TENSOR | {"data": [["停"], [""]]}], "outputs": OUTPUTS}, b""),
    (INFER, {"inputs": [BINARY], "parameters": {"binary_data_output": True}}, RAW),
]


def sometimes_mutated(content, chance, share=0.3):
    return mutated(content, chance) if chance.random() < share else content


def grpc_request(app, chance):
    wire = b""
    for _ in range(chance.randint(1, 3)):
        message = sometimes_mutated(chance.choice(MESSAGES).SerializeToString(), chance, 0.6)
        if packed := chance.random() < 0.3:
            message = gzip.compress(message)
        wire += PREFIX.pack(packed, len(message)) + message
    headers = {b"content-type": b"application/grpc"}
    for name, value in ((b"grpc-encoding", b"gzip"), (b"grpc-timeout", b"20S")):
        headers[name] = sometimes_mutated(value, chance, 0.1)
    paths = [path for path in app.dispatcher.grpc_methods if not path.endswith("/Watch")]
    return chance.choice(paths), headers, sometimes_mutated(wire, chance)


def json_request(app, chance):
    path, fields, raw = chance.choice(BODIES)
    body = json.dumps(fields, ensure_ascii=chance.random() < 0.5).encode()
    body = sometimes_mutated(body, chance, 0.8)
    headers = {
        b"content-type": b"application/json",
        b"host": b"localhost:1",
        b"inference-header-content-length": b"%d" % len(body),
    }
    body += raw and sometimes_mutated(raw, chance)
    if chance.random() < 0.2:
        headers[b"content-encoding"], body = b"gzip", sometimes_mutated(gzip.compress(body), chance)
    headers = {name: sometimes_mutated(value, chance, 0.05) for name, value in headers.items()}
    return sometimes_mutated(path.encode(), chance, 0.05).decode(errors="replace"), headers, body


async def status_of(app, chance, path, headers, body):
    cuts = sorted(chance.randint(0, len(body)) for _ in range(chance.randint(0, 3)))
    chunks = [body[start:end] for start, end in pairwise([0, *cuts, None])]
    events = [{"type": "http.request", "body": chunk, "more_body": True} for chunk in chunks]
    events.append({"type": "http.request" if chance.random() < 0.95 else "http.disconnect"})
    sent = []

    async def receive():
        return events.pop(0)

    async def send(event):
        sent.append(event)

    scope = {"type": "http", "http_version": "2", "method": "POST", "path": path}
    scope |= {"server": ("127.0.0.1", 1), "extensions": {"http.response.trailers": {}}}
    await app(scope | {"headers": headers.items()}, receive, send)
    fields = dict(pair for event in sent for pair in event.get("headers", ()))
    if fields[b"content-type"] == b"application/json":
        json.loads(sent[-1]["body"])
    return int(fields.get(b"grpc-status", sent[0]["status"]))


async def main(seconds):
    app, faults = Application(TESTS / "stored" / "1" / "fold"), []
    logging.getLogger("fenlei.serve").addFilter(lambda record: faults.append(record.getMessage()))
    admission = app.dispatcher.admission
    free = admission.free_bytes
    for make in (grpc_request, json_request):
        deadline, statuses = time.monotonic() + seconds, Counter()
        while time.monotonic() < deadline:
            chance = random.Random(statuses.total())
            request = make(app, chance)
            statuses[await status_of(app, chance, *request)] += 1
            assert not faults and not admission and admission.free_bytes == free, (faults, request)
        print(f"{make.__name__}: {statuses.total()} cases, by status {dict(statuses)}")


if __name__ == "__main__":
    asyncio.run(main(float(sys.argv[1])))
