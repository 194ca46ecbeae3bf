import pytest

import fenlei
from fenlei_train.rows.typos import Typist


def test_typos_are_homophones_at_the_rate_asked_for():
    (typed,) = Typist(["电店，好"]).mistype(["电，好" * 1000], 0.2)
    assert typed.replace("店", "电") == "电，好" * 1000
    assert typed.count("店") == pytest.approx(200, abs=40)


def test_a_model_trained_with_typos_reads_a_homophone(run_cli, write_tsv, tmp_path):
    # 店 is only ever seen in the other class.
    texts = [f"电{n}" for n in range(300)] + [f"水{n}" for n in range(300)] + ["水店"] * 20
    data = write_tsv(texts, ["power"] * 300 + ["water"] * 320)
    answers = []
    for options in ([], ["--typos"]):
        done = run_cli("train", data, "-o", tmp_path, "--force", "--preset", "fast", *options)
        assert done.returncode == 0, done.stderr
        answers.append(fenlei.load(tmp_path / "model.onnx").predict(["电7", "水7", "店7"]))
    assert answers == [["power", "water", "water"], ["power", "water", "power"]]
