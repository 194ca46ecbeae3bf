import json
import os
import subprocess
import sys
from pathlib import Path

import jieba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pypinyin import lazy_pinyin
from pypinyin.constants import PHRASES_DICT, PINYIN_DICT

import fenlei
import fenlei_train
from fenlei import spec
from fenlei.data import ReadOptions, read_labelled
from fenlei.errors import InputError
from fenlei.transcription import Transcriber
from fenlei.transcription.pinyin import STYLES, romaniser
from fenlei.transcription.words import segmenter
from fenlei_train.architectures import network
from fenlei_train.architectures.papers import inputs
from fenlei_train.loop import Task
from fenlei_train.rows.examples import Examples
from fenlei_train.rows.splitting import hold_out
from fenlei_train.settings import Settings

GOLDEN = json.loads(Path(__file__).with_name("pinyin.json").read_text("utf-8"))
PIECES = [
    *"银行长重庆量的了韩冰龘鿕鿖𠮷〇恤超",
    *"aT1.%-+#，。 \t👍",
    "\r\n",
    "卡拉OK",
    "中国",
]


@pytest.fixture(scope="module")
def cut(tmp_path_factory):
    tokenizer = jieba.Tokenizer()
    tokenizer.tmp_dir = str(tmp_path_factory.mktemp("jieba"))
    return tokenizer.lcut


@pytest.fixture(scope="module")
def pinyin_model(build_model, sample_file):
    return build_model("pinyin", sample_file, arch="char-cnn-1", alphabet="pinyin-a", epochs=2)


def assert_as_the_libraries(text, cut):
    words = cut(text)
    assert segmenter()(text) == words
    for alphabet, segment in (("pinyin-a", False), ("pinyin-b", True)):
        said = [lazy_pinyin(word, STYLES[alphabet]) for word in words if not word.isspace()]
        expected = " ".join(("" if segment else " ").join(word) for word in said)
        assert romaniser(alphabet, segment)(text) == expected


@pytest.mark.parametrize("text", GOLDEN)
def test_golden_pinyin(text):
    assert [romaniser("pinyin-a", False)(text), romaniser("pinyin-b", True)(text)] == GOLDEN[text]


@settings(max_examples=500)
@given(text=st.lists(st.sampled_from(PIECES), max_size=20).map("".join) | st.text(max_size=20))
def test_any_text_is_read_as_jieba_and_pypinyin_read_it(text, cut):
    assert_as_the_libraries(text, cut)


def test_messages_and_dictionary_entries_too(sample, cut):
    for text in [*sample.texts, *list(PHRASES_DICT)[::20], *map(chr, list(PINYIN_DICT)[::20])]:
        assert_as_the_libraries(text, cut)


@pytest.mark.skipif("FENLEI_DATA" not in os.environ, reason="needs the public data")
def test_public_headlines_too(cut):
    for name in ("dev.tsv", "test-traditional.tsv"):
        for text in read_labelled(Path(os.environ["FENLEI_DATA"], "thucnews", name)).texts[::10]:
            assert_as_the_libraries(text, cut)


def test_a_model_file_reads_the_golden_symbols(pinyin_model):
    info = fenlei.load(pinyin_model).info
    read = Transcriber(info.transcription, info.max_length)
    assert read(list(GOLDEN)) == [a.lower().replace("，", ",") for a, _ in GOLDEN.values()]
    assert read(["銀行\u200b行長。", "ＡＰＰ\ud800"]) == ["yi2n ha2ng ha2ng zha3ng .", "app \ud800"]


def test_a_pinyin_model_takes_plain_text(pinyin_model):
    model = fenlei.load(pinyin_model)
    scores = model.predict_proba(["停电", "亭店", "<p>ti2ng dia4n</p>", "缴费"])
    np.testing.assert_allclose(scores[1:3], scores[[0, 0]], atol=1e-6)
    assert np.abs(scores[0] - scores[3]).max() > 1e-4
    assert model.predict(["", " \u3000\u200b"]) == [None, None]
    assert model.count_unknown(["停电👍"]) == (1, len("ti2ng dia4n 👍"))
    assert all(span.text in "小区停电了" for span in model.explain("小区停电了"))
    with pytest.raises(InputError, match="Text 1 is a NoneType"):
        model.predict(["好", None])


def test_being_cut_counts_pinyin_symbols(pinyin_model):
    dian, latin = "电店点典殿", "abcde"  # cleaning would cut a shorter run
    sizes = [(dian, 166), (dian, 167), (latin, 1000), (latin, 1001), (latin, 1002), (dian, 10**6)]
    texts = [(five * 200_000)[:size] for five, size in sizes]
    assert fenlei.load(pinyin_model).was_cut(texts).tolist() == [0, 1, 0, 1, 1, 1]


def test_no_file_is_read_or_written_in_the_temporary_folder(pinyin_model, tmp_path):
    script = """
import sys
sys.addaudithook(lambda event, a: event == "open" and sys.argv[2] in str(a[0]) and print(a))
import fenlei
print(fenlei.load(sys.argv[1]).predict(["停电"]) != [None])
"""
    folders = dict.fromkeys(["HOME", "TMPDIR", "TEMP"], str(tmp_path))
    command = [sys.executable, "-c", script, pinyin_model, tmp_path]
    done = subprocess.run(command, env=os.environ | folders, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("True\n", "")


def test_words_become_symbols_and_the_rest_is_spelt_out():
    read = Transcriber(spec.Transcription("words", False, ("", ""), ["小区", "停电"]), 300)
    first, second = chr(spec.FIRST_WORD), chr(spec.FIRST_WORD + 1)
    assert read(["我们小区停电了"]) == [f"我们{first}{second}了"]
    assert len(read(["小区" * 5000])[0]) > 300
    spaced = Transcriber(spec.Transcription("hanzi", True, ("", "")), 300)
    assert spaced(["我们小区 停电了"]) == ["我们 小区 停电 了"]


def test_a_served_word_model_scores_as_it_did_in_training(build_model, sample_file):
    options = {"arch": "text-cnn", "alphabet": "words", "vectors": "word2vec", "epochs": 3}
    model = fenlei.load(build_model("words", sample_file, **options))
    data = read_labelled(sample_file)
    right = [
        (answer,) == row for answer, row in zip(model.predict(data.texts), data.labels, strict=True)
    ]
    assert "停电" in model.info.transcription.words
    assert np.mean(right) > max(model.info.training["dev_accuracy"] - 0.1, 0.4)


def test_augmenting_adds_the_other_format_to_the_training_rows_only():
    texts = [f"{word}{n}" for word in ("中", "国") for n in range(10)]
    split = hold_out(Examples.of(texts, sorted("ab" * 10), ["a", "b"]), seed=0)
    task = Task(*split, Settings(arch="char-cnn", alphabet="pinyin-a", augment=True))
    task = inputs.transcribe(task, inputs.choose_transcription(task))
    train, dev = ({tuple(t.split()) for t in rows.texts} for rows in (task.train, task.dev))
    assert {word for word, _ in train} == {"zho1ng", "zhong1", "guo2"}
    assert {word for word, _ in dev} == {"zho1ng", "guo2"}
    assert not {("zhong1", n) for word, n in dev if word == "zho1ng"} & train


def test_zhangs_romanised_csv_trains_a_model_for_chinese_text(tmp_path):
    rows = [
        f'"{label}","{title} {n}","{title} ""{n}"" .\\n {title}"\n'
        for n in range(30)
        for label, title in ((1, "zu2 qiu2 bi3 sa4i"), (2, "gu3 pia4o sha4ng zha3ng"))
    ]
    (tmp_path / "train.csv").write_text("".join(rows), "utf-8")
    read = ReadOptions(text_column=("2", "3"), label_column=("1",))
    options = {"arch": "char-cnn-1", "alphabet": "pinyin-a", "epochs": 15}
    run = fenlei_train.train(tmp_path / "train.csv", tmp_path / "run", read=read, **options).run
    texts = Transcriber(run.info.transcription, 1000)(["足球比赛", "股票上涨"])
    assert network.run(run.network, fenlei.text.encode(texts)).argmax(1).tolist() == [0, 1]
