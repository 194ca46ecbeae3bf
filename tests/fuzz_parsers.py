"""Fuzz the model metadata, Sogou and Open Inference parsers. Only our own errors may come out.

python tests/fuzz_parsers.py SECONDS_EACH
"""

import random
import struct
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import onnx

import fenlei
from fenlei import modelfile, spec
from fenlei.data import corpus
from fenlei_serve.errors import Refusal
from fenlei_serve.options import Limits
from fenlei_serve.protocols import inference

MODEL = onnx.load(Path(__file__).parent / "stored" / "1" / "fold" / "model.onnx")
GRAPH = MODEL.graph.SerializeToString()
INFO = {entry.key: entry.value for entry in MODEL.metadata_props}[spec.INFO_KEY].encode()
DUMP = (
    "<doc>\n<url>http://sports.sohu.com/1.html</url>\n<contenttitle>比赛&amp;</contenttitle>\n"
    "<content>主队&#65;在下半场连进两球，最终赢下了这场关键的比赛。</content>\n</doc>\n"
).encode("gb18030") * 3
SPLICES = [b"null", b"[]", b"{}", b"-1", b"1e999", b"0", b"true", b'"', b"\\ud800", b"\xff" * 4]


def mutated(content, chance):
    content = bytearray(content)
    for _ in range(chance.randint(1, 3)):
        at, other = chance.randrange(len(content) + 1), chance.randrange(len(content) + 1)
        new = [chance.randbytes(1), chance.choice(SPLICES), content[other : other + 12], b""]
        content[at : at + chance.choice([0, 1, 1, 4, 12])] = chance.choice(new)
    return bytes(content)


def model_metadata(chance, path):
    """With a right checksum, or the parser would never get past it."""
    info = mutated(INFO, chance).decode(errors="replace")
    checksum = modelfile.checksum(GRAPH, info.encode())
    metadata = {spec.VERSION_KEY: "1", spec.INFO_KEY: info, spec.CHECKSUM_KEY: checksum}
    onnx.helper.set_model_props(MODEL, metadata)
    path.write_bytes(MODEL.SerializeToString())
    fenlei.load(path).predict(["停电了", ""])


def sogou_dump(chance, path):
    path.write_bytes(mutated(DUMP, chance))
    for article in corpus.read_dump(path):
        corpus.label_of(article.host, {"sohu.com": "体育"})


def inference_bytes(chance, path):
    request = inference.pb.ModelInferRequest()
    shape = chance.choice([[2], [2, 1], [1], [0], [-1], [2**40], [], [2, 2]])
    request.inputs.add(name="text", datatype="BYTES", shape=shape)
    packed = struct.pack("<I", 6) + "停电".encode() + struct.pack("<I", 0)
    request.raw_input_contents.append(mutated(packed, chance))
    assert len(inference.read_texts(request, Limits())) == shape[0]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for target in (model_metadata, sogou_dump, inference_bytes):
            deadline, seed, accepted = time.monotonic() + float(sys.argv[1]), 0, 0
            while time.monotonic() < deadline:
                seed += 1
                with suppress(fenlei.FenleiError, Refusal):
                    target(random.Random(seed), Path(folder, "input"))
                    accepted += 1
            print(f"{target.__name__}: {seed} cases, {accepted} accepted")
