"""A workbook with a title, a body and two levels gets the same answers through every interface."""

import json
from itertools import chain

import numpy as np
import openpyxl
import pytest
from serve_helpers import Stub, refused

import fenlei
from fenlei.v1 import classifier_pb2 as pb

THRESHOLD = 0.9
triton = pytest.importorskip("tritonclient.grpc")


@pytest.fixture(scope="module")
def desk(tickets_file, run_cli, sample, tmp_path_factory):
    """A model, and the rows that `predict` wrote for new tickets, given no columns."""
    folder = tmp_path_factory.mktemp("desk")
    columns = ["--text-column", "标题", "--text-column", "正文"]
    columns += ["--label-column", "大类", "--label-column", "小类"]
    trained = run_cli("train", tickets_file, "-o", folder / "run", "--preset", "fast", *columns)
    assert trained.returncode == 0, trained.stderr
    book = openpyxl.Workbook()
    for row in [("编号", "正文", "标题"), *((7, one[5:], one[:5]) for one in sample.texts[900:])]:
        book.active.append(row)
    book.save(folder / "new.xlsx")
    arguments = folder / "run", folder / "new.xlsx", "-o", folder / "out.xlsx"
    done = run_cli("predict", *arguments, "--threshold", THRESHOLD)
    assert done.returncode == 0, done.stderr
    header, *rows = openpyxl.load_workbook(folder / "out.xlsx").active.values
    return folder / "run", [dict(zip(header, row, strict=True)) for row in rows]


def test_every_interface_agrees(desk, start_http):
    run, rows = desk
    server = start_http(run)
    stub = Stub(server.address)
    (model,) = stub.ListModels(pb.ListModelsRequest()).models
    assert model.hierarchy and list(model.text_columns) == ["标题", "正文"]
    texts = [model.text_joiner.join(row[name] or "" for name in model.text_columns) for row in rows]
    labels = [row["label"] for row in rows]
    assert {None if one is None else one.count("##") for one in labels} == {None, 0, 1}
    assert "用电" in labels  # which no training row has
    levels = [
        [
            (row[f"level_{n}"], pytest.approx(row[f"level_{n}_score"], abs=1e-4))
            for n in (1, 2)
            if row[f"level_{n}"]
        ]
        for row in rows
    ]

    assert fenlei.load(run, threshold=THRESHOLD).predict(texts) == labels
    with fenlei.Client(server.address, threshold=THRESHOLD) as client:
        reply = client.classify(texts)
    assert reply.answers == labels
    assert [list(chain(*row)) for row in reply.level_scores] == [
        [s for _, s in row] for row in levels
    ]

    replies = [stub.Classify(pb.ClassifyRequest(text=one, threshold=THRESHOLD)) for one in texts]
    assert [one.label or None for one in replies] == labels
    assert [[(at.label, at.score) for at in one.levels] for one in replies] == levels

    results = server.http("/v1/classify", {"texts": texts, "threshold": THRESHOLD}).json["results"]
    assert [one["label"] for one in results] == labels
    assert [[tuple(at.values()) for at in one.get("levels", [])] for one in results] == levels

    tensor = triton.InferInput("text", [len(texts)], "BYTES")
    tensor.set_data_from_numpy(np.array([one.encode() for one in texts], object))
    wanted = [triton.InferRequestedOutput(name) for name in ("label", "levels")]
    with triton.InferenceServerClient(server.address) as client:
        result = client.infer("run", [tensor], outputs=wanted, parameters={"threshold": THRESHOLD})
    assert [one.decode() or None for one in result.as_numpy("label")] == labels
    found = [list(chain(*json.loads(cell))) for cell in result.as_numpy("levels")]
    assert [[tuple(at.values()) for at in row] for row in found] == levels

    tensor = {"name": "text", "shape": [len(texts)], "datatype": "BYTES", "data": texts}
    body = {"inputs": [tensor], "parameters": {"threshold": THRESHOLD}}
    output = server.http("/v2/models/run/infer", body).json["outputs"][0]
    assert [one or None for one in output["data"]] == labels


def test_several_paths_and_off_topic_texts(multi_label_tree_model, tree_model, start_http, texts):
    server = start_http([multi_label_tree_model, tree_model], threshold=0.7)
    local = fenlei.load(multi_label_tree_model, threshold=0.7)
    with fenlei.Client(server.address, "multi-tree") as client:
        reply = client.classify(texts)
    assert reply.answers == local.predict(texts)
    results = server.http("/v1/classify", {"texts": texts, "model": "multi-tree"}).json["results"]
    levels = [[[at["score"] for at in one["levels"]] for one in row["labels"]] for row in results]
    assert levels == reply.level_scores
    assert [[path[-1] for path in row] for row in levels] == reply.chosen_scores
    with fenlei.Client(server.address, "tree", threshold=0) as client:
        assert client.predict(["白队今天的球赛踢得好", "小区停电了"]) == [None, "用电##停电报修"]


@pytest.mark.parametrize("threshold", [-0.1, 2, float("nan")])
def test_a_wrong_threshold_is_refused(fold_model, start, threshold):
    with refused("INVALID_ARGUMENT", "between 0 and 1"):
        Stub(start(fold_model).address).Classify(pb.ClassifyRequest(text="好", threshold=threshold))
    with pytest.raises(fenlei.FenleiError, match="between 0 and 1"):
        fenlei.Client("127.0.0.1:1", threshold=threshold)
