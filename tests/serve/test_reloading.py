import gc
import shutil
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from serve_helpers import eventually

import fenlei
from fenlei.errors import BackendError, ModelError
from fenlei.modelfile import versions
from fenlei_serve import Server, models


@pytest.fixture
def old(fold_model):
    return fenlei.load(fold_model)


@pytest.fixture
def new(multi_label_model):
    return fenlei.load(multi_label_model)


def settled_version(server):
    server.dispatcher.models.refresh()
    server.dispatcher.models.refresh()  # a file is loaded once it has stayed the same for two looks
    return server.dispatcher.models.find("").version


def test_a_replaced_file_is_noticed(start, connect, fold_model, multi_label_model, new, tmp_path):
    path = shutil.copy(fold_model, tmp_path / "模型.onnx")
    client = connect(start(path, reload_seconds=0.02))
    shutil.copy(multi_label_model, path)
    eventually(lambda: client.classify(["停电"]).version == new.version)
    assert client.labels == new.labels


def test_a_half_copied_file_leaves_the_old_model_serving(
    start, fold_model, multi_label_model, old, new, tmp_path, caplog
):
    path = shutil.copy(fold_model, tmp_path / "m.onnx")
    server, content = start(path), multi_label_model.read_bytes()
    for size in (0, 1000, len(content) - 1):  # still growing, so not even tried
        path.write_bytes(content[:size])
        server.dispatcher.models.refresh()
    assert "rejected" not in caplog.text
    assert settled_version(server) == settled_version(server) == old.version
    assert caplog.text.count("model rejected") == 1
    path.unlink()
    assert settled_version(server) == old.version
    path.write_bytes(content)
    assert settled_version(server) == new.version


def test_a_replaced_model_is_freed_without_the_collector(
    start, connect, cnn_model, fold_model, old, tmp_path, monkeypatch, request
):
    gc.disable()
    request.addfinalizer(gc.enable)
    monkeypatch.setattr(models, "KEEP_REPLACED_SECONDS", -1)
    path = shutil.copy(cnn_model, tmp_path / "m.onnx")
    server = start(path)
    backend = weakref.ref(server.dispatcher.models.find("").classifier.backend)
    connect(server).predict(["停电"])
    shutil.copy(fold_model, path)
    assert settled_version(server) == settled_version(server) == old.version
    assert backend() is None


def test_a_folder_serves_its_newest_good_version(
    start, fold_model, multi_label_model, old, new, tmp_path
):
    folder = tmp_path / "news"
    (folder / "10").mkdir(parents=True)
    with pytest.raises(ModelError, match="no versions"):
        Server(folder)
    (folder / "11.onnx").write_bytes(b"broken")
    with pytest.raises(ModelError, match=r"11\.onnx"):
        Server(folder)

    shutil.copy(fold_model, folder / "9.onnx")
    server = start(folder)
    assert server.dispatcher.models.find("news").version == old.version
    newer = shutil.copy(multi_label_model, folder / "10" / "model.onnx")
    assert settled_version(server) == new.version
    assert start(folder).dispatcher.models.find("news").version == new.version
    newer.write_bytes(b"spoilt while in service")
    assert settled_version(server) == new.version
    newer.unlink()
    assert settled_version(server) == old.version


@pytest.mark.parametrize("error", [MemoryError(), OSError(5, "I/O"), BackendError("No room.")])
def test_a_load_that_fails_for_a_passing_reason_is_tried_again(
    error, fold_model, multi_label_model, old, new, tmp_path, monkeypatch
):
    shutil.copy(fold_model, tmp_path / "1.onnx")
    server, tries = Server(tmp_path), []

    def fail(*args, **options):
        tries.append(args)
        raise error

    with monkeypatch.context() as patch:
        patch.setattr(fenlei, "load", fail)
        shutil.copy(multi_label_model, tmp_path / "2.onnx")
        assert {settled_version(server) for _ in range(8)} == {old.version}
    assert len(tries) == 4  # ever more seldom
    assert settled_version(server) == new.version


def test_a_file_with_no_version_number_is_named(fold_model, tmp_path, caplog):
    shutil.copy(fold_model, tmp_path / "v4.onnx")
    for open_folder in (Server, versions.newest):
        with pytest.raises(ModelError, match=r"Rename v4\.onnx"):
            open_folder(tmp_path)
    caplog.clear()
    for name in ("9.onnx", "10.onnx", ".11.onnx"):
        shutil.copy(fold_model, tmp_path / name)
    settled_version(Server(tmp_path))
    assert versions.newest(tmp_path) == tmp_path / "10.onnx"
    assert [("v4.onnx" in record.message) for record in caplog.records] == [True, True]


@pytest.mark.parametrize("kept", [True, False], ids=["old version kept", "old version gone"])
def test_a_split_call_never_mixes_versions(
    kept,
    start,
    connect,
    hold,
    fold_model,
    multi_label_model,
    old,
    new,
    texts,
    tmp_path,
    monkeypatch,
):
    path = shutil.copy(fold_model, tmp_path / "m.onnx")
    server = start(path, max_texts=50)
    turnstile = hold(server)
    with ThreadPoolExecutor(1) as thread:
        call = thread.submit(connect(server).classify, texts, all_scores=True)
        assert turnstile.entered.wait(30)
        shutil.copy(multi_label_model, path)
        assert settled_version(server) == new.version
        if not kept:
            monkeypatch.setattr(models, "KEEP_REPLACED_SECONDS", -1)
            server.dispatcher.models.refresh()
        turnstile.opened.set()
        reply, expected = call.result(), old if kept else new
    assert (reply.version, reply.labels) == (expected.version, expected.labels)
    assert np.array_equal(reply.scores, expected.predict_proba(texts))
