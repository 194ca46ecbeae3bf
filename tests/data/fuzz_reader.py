"""Damages small files of every format. The reader must answer with rows or with a FenleiError.

The tests run a few hundred cases. For a longer run: python tests/data/fuzz_reader.py SECONDS [SEED]
"""

import gzip
import io
import itertools
import json
import random
import sys
import tempfile
import time
import zipfile
from contextlib import suppress
from pathlib import Path

from saved_layouts import LAYOUTS
from saved_tables import ROWS, WAYS

from fenlei.data import ReadOptions, read_labelled, read_texts
from fenlei.errors import FenleiError

PIECES = [
    *(piece.encode() for piece in "\"'\t\n\r,;|[]{}:0 \0\ufeff好"),
    *(
        b'""',
        b"\n\n",
        b"text",
        b"label",
        b"__label__",
        b"null",
        b"NaN",
        b"\\ud83d",
        b"\xff",
        b"99999",
    ),
]
OPTIONS = [
    *[ReadOptions()] * 8,
    ReadOptions(header=True),
    ReadOptions(file_per_class=True, skip_damaged=True),
    ReadOptions(label_column=("2", "3")),
    ReadOptions(header=False, quotes=False),
    ReadOptions(separator=" "),
    ReadOptions(separator=",", label_separator=""),
    ReadOptions(text_column=("1", "2")),
    ReadOptions(label_column=("2",)),
    ReadOptions(label_column=("1", "2"), encoding="utf-16"),
]


def damaged(content, chance):
    if b"xl/workbook" in content and chance.random() < 0.8:
        return with_damaged_member(content, chance)
    content = bytearray(content)
    for _ in range(chance.randint(1, 6)):
        at = chance.randrange(len(content) + 1)
        if chance.random() < 0.9:  # mostly between characters, to get past the decoder
            at = next((i for i in range(at, len(content)) if content[i] < 0x80), len(content))
        match chance.randrange(6):
            case 0:
                del content[at : at + chance.choice([1, 3, 30, 10_000])]
            case 1:
                content[at : at + 1] = chance.randbytes(1)
            case 2:
                content[at:at] = content[chance.randrange(at + 1) : at][:200]
            case _:
                content[at : at + chance.randrange(2)] = chance.choice(PIECES)
    return bytes(content)


def with_damaged_member(content, chance):
    copy = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(copy, "w") as new:
        chosen = chance.choice([name for name in old.namelist() if name.startswith("xl/")])
        for name in old.namelist():
            new.writestr(
                name, damaged(old.read(name), chance) if name == chosen else old.read(name)
            )
    return copy.getvalue()


def any_json(chance, depth=3):
    if depth == 0 or chance.random() < 0.2:
        return chance.choice([None, 1, 0.5, True, "", "好吃", "text", "a|b"])
    items = [any_json(chance, depth - 1) for _ in range(chance.randrange(4))]
    keys = chance.sample(["text", "label", "0", "1", "", "data"], len(items))
    return items if chance.random() < 0.5 else dict(zip(keys, items, strict=True))


def cases(folder, seed):
    """Endless (path, options) pairs. Each file replaces the last, so a failure leaves its own."""
    chance = random.Random(seed)
    seeds = []
    for name, save in WAYS.items():
        save(folder / name, ROWS)
        seeds.append((Path(name).suffix, (folder / name).read_bytes()))
    for name, content in LAYOUTS.items():
        seeds.append((Path(name).suffix, content if name.endswith(".zip") else content.encode()))
    while True:
        suffix, content = chance.choice(seeds)
        content = damaged(content, chance)
        match chance.randrange(20):
            case 0:
                content = gzip.compress(content)
            case 1 | 2:
                content = b"".join(chance.choices(PIECES, k=chance.randrange(30)))
            case 3 | 4:
                values = [json.dumps(any_json(chance)) for _ in range(chance.randint(1, 2))]
                suffix, content = ".json", "\n".join(values).encode()
        path = folder / f"case{suffix}"
        path.write_bytes(content)
        yield path, chance.choice(OPTIONS)


def check(path, options):
    with suppress(FenleiError):
        assert all(isinstance(text, str) for text in read_texts(path, options))
    with suppress(FenleiError):
        data = read_labelled(path, options)
        assert len(data.texts) == len(data.labels) == len(data.rows) > 0
        assert all(data.texts)
        assert all(len(labels) == 1 and labels[0] for labels in data.labels)


if __name__ == "__main__":
    folder = Path(tempfile.mkdtemp())
    print(f"A case that fails is left in {folder}.", flush=True)
    end = time.monotonic() + float(sys.argv[1])
    every = cases(folder, int(sys.argv[2]) if len(sys.argv) > 2 else 0)
    in_time = itertools.takewhile(lambda _: time.monotonic() < end, every)
    print(sum(check(*case) is None for case in in_time), "cases passed.")
