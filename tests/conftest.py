"""Small models, trained once on the bundled sample (which is model-written and model-labelled)."""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

import fenlei_export
import fenlei_train
from fenlei.data import ReadOptions, read_labelled
from fenlei.data.writers import write_table
from fenlei.labels import LabelSpace
from fenlei.spec import ModelInfo
from fenlei_export.exporting import Converter
from fenlei_train import SAMPLE
from fenlei_train.runs import run as runs
from fenlei_train.runs.stored import scores_in_pytorch

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def label_space():
    def make(labels, thresholds=None, **more):
        thresholds = thresholds or [0] * len(labels)
        return LabelSpace(
            ModelInfo(architecture="", labels=list(labels), thresholds=thresholds, **more)
        )

    return make


@pytest.fixture(scope="session")
def in_pytorch():
    """The scores of a run's network in full precision."""
    return lambda run, texts: scores_in_pytorch(run.network, run.info, texts)


@pytest.fixture(scope="session")
def sample_file():
    return SAMPLE


@pytest.fixture(scope="session")
def sample():
    return read_labelled(SAMPLE)


@pytest.fixture(scope="session")
def write_tsv(tmp_path_factory):
    def write(texts, labels, name="data.tsv"):
        path = tmp_path_factory.mktemp("data") / name
        labels = [label if isinstance(label, str) else "|".join(label) for label in labels]
        lines = [f"{text}\t{label}\n" for text, label in zip(texts, labels, strict=True)]
        path.write_text("text\tlabel\n" + "".join(lines), encoding="utf-8")
        return path

    return write


@pytest.fixture(scope="session")
def build_model(tmp_path_factory):
    def build(name, data, **options):
        folder = tmp_path_factory.mktemp("runs") / name
        fenlei_train.train(data, folder, **options)
        return fenlei_export.export(folder, info_json=True).path

    return build


@pytest.fixture(scope="session")
def fold_model(build_model):
    return build_model("fold", SAMPLE, epochs=4)


@pytest.fixture(scope="session")
def cnn_model(build_model):
    return build_model("cnn", SAMPLE, arch="char-cnn", epochs=12)


@pytest.fixture(scope="session")
def packed_model(build_model, sample, write_tsv):
    """So many labels in so little room that its n-gram rows are packed. It has "none of these"."""
    many = [f"{label}{len(one)}" for one, (label,) in zip(sample.texts, sample.labels, strict=True)]
    options = {
        "max_size": "600KB",
        "epochs": 1,
        "off_topic": ["今天的球赛真精彩", "这家的面条好吃"],
    }
    path = build_model("packed", write_tsv(sample.texts, many), **options)
    assert runs.load(path.parent).network.sparse
    return path


@pytest.fixture(scope="session")
def tickets_file(sample, tmp_path_factory):
    """A workbook with a title, a body and two levels. One leaf's name repeats, and one class stops
    at a parent."""
    moved = {"业务办理": ("用电", "其他"), "建议": ("反馈", "其他"), "表扬": ("反馈", None)}
    texts, labels = sample.texts[:600], [label for (label,) in sample.labels[:600]]
    paths = [moved.get(one, ("反馈" if one == "投诉" else "用电", one)) for one in labels]
    columns = {"标题": [text[:5] for text in texts], "正文": [text[5:] for text in texts]}
    columns |= {"大类": [top for top, _ in paths], "小类": [leaf for _, leaf in paths]}
    path = tmp_path_factory.mktemp("data") / "工单.xlsx"
    write_table([columns], path)
    return path


@pytest.fixture(scope="session")
def tree_model(build_model, tickets_file):
    """Of `tickets_file`. It has "none of these", for football."""
    read = ReadOptions(text_column=["标题", "正文"], label_column=["大类", "小类"])
    football = [
        f"{team}队昨晚的球赛踢得{how}" for team in "红蓝黄绿黑" for how in ("精彩", "很臭", "一般")
    ]
    return build_model("tree", tickets_file, read=read, preset="fast", off_topic=football)


@pytest.fixture(scope="session")
def multi_label_tree_model(build_model, multi_label_file, write_tsv):
    rows = read_labelled(multi_label_file, multi_label=True)
    parents = {"投诉": "反馈##", "建议": "反馈##", "表扬": ""}
    paths = [[parents.get(name, "用电##") + name for name in row] for row in rows.labels[:600]]
    data = write_tsv(rows.texts[:600], paths)
    return build_model("multi-tree", data, preset="fast", multi_label=True, hierarchy=True)


@pytest.fixture(scope="session")
def multi_label_file(sample, write_tsv):
    """Every third row is two messages in one, with both their labels."""
    texts, labels = list(sample.texts), list(sample.labels)
    for row in range(1, len(texts), 3):
        texts[row] += "。" + texts[row - 1]
        labels[row] = sorted({*labels[row], *labels[row - 1]})
    return write_tsv(texts, labels)


@pytest.fixture(scope="session")
def multi_label_model(build_model, multi_label_file):
    return build_model("multi", multi_label_file, multi_label=True, epochs=4)


@pytest.fixture(scope="session")
def tiny_encoder(sample, tmp_path_factory):
    transformers = pytest.importorskip("transformers")
    folder = tmp_path_factory.mktemp("encoder")
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(set("".join(sample.texts)))]
    transformers.BertTokenizer({token: i for i, token in enumerate(tokens)}).save_pretrained(folder)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=len(tokens), num_hidden_layers=1, **sizes)
    transformers.set_seed(0)
    transformers.BertModel(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def run_cli():
    def run(*args, stdin=b"", env=None):
        command = [sys.executable, "-m", "fenlei", *map(str, args)]
        environment = os.environ | (env or {})
        done = subprocess.run(
            command, input=stdin, capture_output=True, env=environment, timeout=300
        )
        return subprocess.CompletedProcess(
            command, done.returncode, done.stdout.decode(), done.stderr.decode()
        )

    return run


@pytest.fixture(scope="session")
def converter(tmp_path_factory, sample, write_tsv, fold_model, cnn_model, packed_model):
    """Of an architecture: traced once, for all precisions. Most are barely trained."""
    folders = {
        "fold": fold_model.parent,
        "char-cnn": cnn_model.parent,
        "packed": packed_model.parent,
    }
    few = write_tsv(sample.texts[:45], sample.labels[:45])

    @cache
    def of(arch):
        if arch not in folders:
            folders[arch] = tmp_path_factory.mktemp("runs") / arch
            options = {"preset": arch} if arch == "fast" else {"arch": arch, "epochs": 1}
            fenlei_train.train(few, folders[arch], device="cpu", **options)
        return Converter(runs.load(folders[arch]), Path(arch))

    return of


@pytest.fixture(scope="session")
def converted(converter):
    return cache(lambda arch, precision: converter(arch).convert(precision))


@pytest.fixture
def write_profile(tmp_path):
    def write(**keys):
        path = tmp_path / "预算.toml"
        path.write_text("".join(f"{k} = {str(v).lower()}\n" for k, v in keys.items()), "utf-8")
        return str(path)

    return write
