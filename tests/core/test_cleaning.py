"""The compiled cleaning, against the regular expressions that define it and the manual's step."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fenlei
from fenlei import text
from fenlei.errors import ModelError
from fenlei.spec import Rule
from fenlei.text.rules import CLEANING

ROOT = Path(__file__).parents[2]
PIECES = [
    *'停电了哈aZ19０Ａ !！?？-=*.:/@&;<>#\\n"\0\u200b\u0301\u3000\n𠮷年月日★',
    *("http://", "HTTPS://", "www.", ".com", ".cn", "&amp;", "&lt;", "&gt;", "&#160;", "&quot;"),
    *("<div ", "</p>", "<style", "</style>", "<script>", "</script>", "2026", "a" * 19, "停电停电"),
]
CLEANED = {
    "小区 停电 了\u3000，\r\n急": "小区停电了，急",
    '<div title="停电"><b>停电</b>&nbsp;了<br/></div><style>p {color: red}</style>': "停电了",
    "&lt;p&gt;停电&lt;/p&gt;\\n": "停电",
    "<QQ三国>今日公测，a<b": "<QQ三国>今日公测，a<b",
    "详见http://t.cn/Ab3?x=1，或 www.a.org，me@a.net，t.cn/x 了": "详见🔗，或🔗，🔗，🔗了",
    "电话138 0000 1234，2026-03-05 08:30，2026年3月5日": "电话🔢，🔢，🔢",
    "单号3f2b8c1e-9d4a-4b7e-8c21-5a6f7e8d9c0b": "单号🔢",
    "108-102胜，10000元，3.5%": "108-102胜，10000元，3.5%",
    "停电" + "-" * 40 + "了！！！！！！为什么？？？": "停电了❗为什么❓",
    "哈哈哈哈哈，好吃好吃好吃好吃，谢谢": "哈哈，好吃好吃，谢谢",
    "<p> </p>": "",
    "NullPointerException，ERR_CONNECTION_REFUSED": "NullPointerException，ERR_CONNECTION_REFUSED",
    "★★★☆☆，你个****，★★★★★★★★": "★★★☆☆，你个**，",
}


def by_re(one):
    for rule in CLEANING:
        one = re.sub(rule.pattern, rule.replacement, one)
    return one


def test_what_is_cleaned():
    assert text.encode(list(CLEANED), CLEANING).decode() == list(CLEANED.values())


@settings(max_examples=400)
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=30).map("".join), max_size=4))
def test_the_compiled_rules_equal_pythons(texts):
    assert text.encode(texts, CLEANING).decode() == list(map(by_re, texts))


@given(st.text("停电1", max_size=60), st.integers(0, 40))
def test_runs_are_found_wherever_they_lie(one, offset):
    one = "".join(map(chr, range(0x5000, 0x5000 + offset))) + one
    assert text.encode([one], CLEANING).decode() == [by_re(one)]


@pytest.mark.parametrize("pattern", ["(a|b)", "a*", "", "[z-a]", "a{,}", "(a+)+b"])
def test_a_rule_of_another_form_is_refused(pattern):
    with pytest.raises(ModelError, match="cleaning rules"):
        text.encode(["a"], (Rule(pattern, ""),))


@pytest.fixture(scope="module")
def messy(sample):
    return [*CLEANED, "我們小區突然\u200b停電了𠮷\n", "".join(sample.texts[:150])]


def test_the_manuals_step_gives_our_scores_in_python(fold_model, messy, monkeypatch):
    manual = (ROOT / "docs" / "model-file.md").read_text(encoding="utf-8")
    monkeypatch.chdir(fold_model.parent)
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], names := {})
    found = [names["score"](one) for one in messy]
    np.testing.assert_allclose(found, fenlei.load(fold_model).predict_proba(messy), atol=0.02)


def test_the_manuals_step_gives_our_scores_in_node(fold_model, messy):
    folder = ROOT / "examples" / "node"
    if not (shutil.which("node") and (folder / "node_modules" / "onnxruntime-node").exists()):
        pytest.skip("needs Node, and `npm install` in examples/node")
    printed = subprocess.check_output(["node", folder / "local.js", fold_model, *messy])
    found = [json.loads(line)["scores"] for line in printed.splitlines()]
    np.testing.assert_allclose(found, fenlei.load(fold_model).predict_proba(messy), atol=0.02)
