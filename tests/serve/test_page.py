"""The page at `/`, in Chromium."""

import os
import shutil

import pytest
from serve_helpers import eventually

import fenlei
from fenlei_serve import Server

webdriver = pytest.importorskip("selenium.webdriver")
pytestmark = pytest.mark.skipif(not shutil.which("chromedriver"), reason="needs chromedriver")

MARKUP = '𠮷<img src=x onerror="document.title=1"><b>停电了</b>'


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or ""
    for flag in ("headless", "no-proxy-server", "disable-background-networking"):
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # it will not start as root otherwise
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with webdriver.Chrome(options, service) as browser:
        yield browser


@pytest.fixture
def visit(browser, closing):
    def visit(model, language="en", **options):
        server = closing(Server(model, port=0, http_port=0, drain_seconds=0, **options))
        override = {"userAgent": "test", "acceptLanguage": language}
        browser.execute_cdp_cmd("Emulation.setUserAgentOverride", override)
        browser.get(f"http://127.0.0.1:{server.http_port}/")
        eventually(browser.find_element("id", "send").is_enabled)
        return server

    return visit


def classify(browser, texts):
    browser.execute_script(
        "document.getElementById('texts').value = arguments[0]", "\n".join(texts)
    )
    browser.find_element("id", "send").click()
    eventually(browser.find_element("id", "table").is_displayed)
    return [
        [cell.get_property("textContent") for cell in row.find_elements("tag name", "td")]
        for row in browser.find_elements("css selector", "#results tr")
    ]


@pytest.mark.parametrize(("language", "button"), [("zh-CN", "分类"), ("de", "Classify")])
def test_texts_get_labels_scores_and_spans(language, button, browser, visit, fold_model, tmp_path):
    visit(shutil.copy(fold_model, tmp_path / "&lt;模型.onnx"), language)
    assert browser.find_element("id", "send").text == button
    local, texts = fenlei.load(fold_model), ["电费怎么这么贵", MARKUP]
    assert [row[:3] for row in classify(browser, texts)] == [
        [text, label, f"{score:.2f}"]
        for text, ((label, score),) in zip(texts, local.predict_top(texts, 1), strict=True)
    ]
    marks = [mark.get_property("textContent") for mark in browser.find_elements("tag name", "mark")]
    assert sorted(marks) == sorted(span.text for text in texts for span in local.explain(text))
    assert browser.title == "fenlei" and not browser.find_elements("css selector", "img, b")
    assert browser.find_element("id", "caption").text.startswith("&lt;模型")


def test_the_page_asks_for_the_token(browser, visit, multi_label_model, monkeypatch):
    monkeypatch.setenv("FENLEI_TOKEN", "secret")
    visit(multi_label_model)
    assert "token" in browser.find_element("id", "error").text
    browser.find_element("id", "token").send_keys("secret")
    texts = ["我们小区停电了。电费怎么这么贵"]
    (expected,) = fenlei.load(multi_label_model).predict(texts)
    assert classify(browser, texts)[0][1] == (", ".join(expected) or "(unsure)")


@pytest.mark.parametrize("allowed", [False, True])
def test_another_site_can_call_only_if_it_is_allowed(allowed, browser, visit, fold_model):
    site = f"http://localhost:{visit(fold_model).http_port}"
    server = visit(fold_model, cors_origins=[site] * allowed)
    browser.get(f"{site}/healthz")  # a document with no policy of its own against calling out
    outcome = browser.execute_async_script(
        """const [url, done] = arguments, body = '{"text": "a"}';
        const json = { "Content-Type": "application/json" };
        fetch(url, { method: "POST", body, mode: "no-cors" })
          .then(() => fetch(url, { method: "POST", body, headers: json }))
          .then((reply) => done(reply.status), () => done("blocked"));""",
        f"http://127.0.0.1:{server.http_port}/v1/classify",
    )
    assert outcome == (200 if allowed else "blocked")
    counts = server.dispatcher.counts()
    assert counts["calls", "POST /v1/classify", "UNIMPLEMENTED"] == 1
    assert counts.get(("calls", "POST /v1/classify", "OK"), 0) == allowed
