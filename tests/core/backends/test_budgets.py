"""Profiles, buckets, long texts and the engine cache, on ONNX Runtime's CPU provider."""

import os
from dataclasses import replace
from functools import cache

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fenlei
from fenlei import backends, modelfile
from fenlei.backends import Options, budget, cuda, profiles, tensorrt
from fenlei.backends.budget import Limits
from fenlei.backends.onnx import OnnxBackend
from fenlei.backends.profiles import MB, Profile
from fenlei.backends.tensorrt import cache as engines
from fenlei.errors import BackendError, InputError


@pytest.fixture(scope="module")
def cnn(cnn_model):
    return modelfile.read(cnn_model)


@pytest.fixture(autouse=True)
def nothing_loaded(monkeypatch):
    monkeypatch.setattr(budget, "_held", type(budget._held)())
    monkeypatch.setattr(profiles, "on_jetson", lambda: False)


def test_a_profile_file_is_read_strictly(write_profile, tmp_path):
    assert profiles.find(write_profile(memory_mb=500, max_batch=8)).max_batch == 8
    for wrong in ({}, {"memory_mb": 0}, {"memory_mb": "["}, {"memory_mb": 5, "memory_gb": 4}):
        with pytest.raises(InputError, match="is not a profile"):
            profiles.find(write_profile(**wrong))
    with pytest.raises(InputError, match="edge-4gb, edge-3gb, cpu-small or a TOML file"):
        profiles.find(str(tmp_path / "missing"))


@given(
    st.integers(1, 8000),
    st.integers(1, 5000),
    st.integers(1, 200_000),
    st.integers(1, 512),
    st.integers(1, 4),
)
def test_a_plan_fits_its_budget_or_is_refused(cnn, memory_mb, length, each, rows, contexts):
    info = msgspec.structs.replace(cnn.info, max_length=length, position_bytes=each)
    profile = Profile(memory_mb=memory_mb, max_batch=rows, contexts=contexts)
    try:
        limits = budget.plan(replace(cnn, info=info), profile, on_gpu=True)
    except BackendError:
        assert memory_mb * MB < 610 * MB + contexts * (64 * MB + length * each)
        return
    assert contexts * limits.workspace < limits.memory <= (memory_mb - 600) * MB
    widths = [width for _, width in limits.shapes]
    assert widths == sorted(set(widths)) and widths[-1] == length
    assert all(
        1 <= most <= rows and most * width <= limits.positions for most, width in limits.shapes
    )


def test_all_loaded_models_count_until_they_are_dropped(fold_model):
    profile = Profile(memory_mb=250 + 10 * fold_model.stat().st_size // MB, gpu=False)
    loaded = []
    with pytest.raises(BackendError, match=r"needs \d+ MB, .* less 250 .* for \d loaded models"):
        for _ in range(4):
            loaded.append(fenlei.load(fold_model, profile=profile))
    assert loaded
    loaded.pop()
    assert fenlei.load(fold_model, profile=profile).predict(["停电了"])


def test_cpu_and_gpu_models_share_a_budget_only_on_jetson(cnn, monkeypatch):
    profile, model = profiles.find("edge-4gb"), OnnxBackend(cnn, Options())
    budget.hold(model, 1000 * MB, on_gpu=False)
    assert budget.require(cnn, profile, 0, on_gpu=True) == (3700 - 600) * MB
    assert budget.require(cnn, profile.divided(2), 0, on_gpu=True) == (1850 - 600) * MB
    monkeypatch.setattr(profiles, "on_jetson", lambda: True)
    assert budget.require(cnn, profile, 0, on_gpu=True) == (3700 - 600 - 250 - 1000) * MB


class Recording(OnnxBackend):
    def run(self, batch):
        assert len(batch) <= self.limits.rows and batch.shape[1] <= self.limits.length
        assert batch.size <= self.limits.positions
        return super().run(batch)


@pytest.fixture(scope="module")
def fold_backends(fold_model, multi_label_model):
    @cache
    def of(multi_label, length):
        file = modelfile.read(multi_label_model if multi_label else fold_model)
        return Recording(
            file, Options(1, limits=Limits(rows=7, length=length, positions=4 * length))
        )

    return of


@given(
    spans=st.lists(st.tuples(st.integers(0, 3000), st.integers(0, 150)), max_size=6),
    odd=st.text(" 电\u200b\0𠮷", max_size=40),
    length=st.sampled_from([5, 6, 16, 64]),
    multi_label=st.booleans(),
)
def test_a_text_wider_than_a_batch_scores_the_same(
    fold_backends, sample, spans, odd, length, multi_label
):
    prose = "".join(sample.texts[:300])
    texts = [*(prose[start : start + size] for start, size in spans), odd, " " * 70]
    whole = fold_backends(multi_label, 1024).scores(texts)
    np.testing.assert_allclose(fold_backends(multi_label, length).scores(texts), whole, atol=0.02)


@pytest.fixture
def cuda_on_the_cpu(monkeypatch):
    """The cuda backend's buckets and I/O binding, with the provider swapped. Not a GPU run."""
    monkeypatch.setattr(cuda, "PROVIDER", "CPUExecutionProvider")
    monkeypatch.setattr(cuda, "DEVICE", "cpu")
    return lambda file: cuda.CudaBackend(
        file, Options(limits=Limits(rows=5, length=300, positions=600))
    )


def test_batches_are_split_into_buckets(cuda_on_the_cpu, cnn, sample):
    backend, prose = cuda_on_the_cpu(cnn), "".join(sample.texts)
    texts = [prose[:size] for size in (0, 1, 32, 33, 64, 129, 256, 257, 300, 999)] + sample.texts[
        :23
    ]
    shapes = [batch.shape for _, batch in backend.batches(fenlei.text.encode(texts).cut(300))]
    assert backend.limits.shapes == [(5, 32), (5, 64), (4, 128), (2, 256), (2, 300)]
    assert {(5, 32), (2, 256), (2, 300), (1, 300)} <= set(shapes)
    expected = OnnxBackend(cnn, Options()).scores(texts)
    np.testing.assert_allclose(backend.scores(texts), expected, atol=1e-5)


def test_a_backend_that_is_wrong_in_one_bucket_fails_at_start(cuda_on_the_cpu, cnn, monkeypatch):
    run = cuda.CudaBackend.run

    def spoilt(self, batch):
        return run(self, batch) * (batch.shape != (4, 128))

    monkeypatch.setattr(cuda.CudaBackend, "run", spoilt)
    with pytest.raises(BackendError, match="a batch of 4 by 128"):
        cuda_on_the_cpu(cnn)


def test_auto_leaves_the_cpu_only_under_a_gpu_profile_and_never_for_fold(
    cuda_on_the_cpu, cnn_model, fold_model, monkeypatch, caplog
):
    def refuse(file, options):
        raise BackendError("No such card.")

    monkeypatch.setattr(tensorrt, "describe", str)
    monkeypatch.setattr(tensorrt, "open_backend", refuse)
    small = Profile(memory_mb=1000, max_batch=2)
    assert fenlei.load(cnn_model).backend.name == "onnx"
    assert fenlei.load(cnn_model, profile="cpu-small").backend.name == "onnx"
    assert fenlei.load(fold_model, profile=small).backend.name == "native"
    assert fenlei.load(cnn_model, profile=small).backend.name == "cuda"
    assert "Not using the tensorrt backend. No such card." in caplog.text
    assert "chose the cuda backend for char-cnn" in caplog.text
    with pytest.raises(BackendError, match="0 MB free"):
        fenlei.load(cnn_model, profile=Profile(memory_mb=500))


@pytest.mark.parametrize("name", backends.ON_GPU)
def test_asking_for_a_missing_gpu_is_an_error(name, cnn_model, run_cli):
    works, reason = backends.examine(name)
    if works:
        pytest.skip(f"The {name} backend works here.")
    done = run_cli("predict", cnn_model, "--backend", name, stdin="停电了\n".encode())
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.splitlines()[-1] == f"fenlei: {reason}"


def test_the_cache_key_covers_all_that_an_engine_depends_on(cnn):
    usual = cnn, Limits(), "tensorrt 10.3", "Orin"
    others = [
        replace(cnn, checksum="0"),
        replace(cnn, info=msgspec.structs.replace(cnn.info, precision="fp16")),
        *(Limits(**{key: 7}) for key in ("rows", "length", "workspace", "cuda_graphs")),
    ]
    keys = [
        engines.key(*usual),
        engines.key(*usual[:2], "11", "Orin"),
        engines.key(*usual[:3], "T600"),
    ]
    keys += [engines.key(other, *usual[1:]) for other in others[:2]]
    keys += [engines.key(cnn, other, *usual[2:]) for other in others[2:]]
    assert len(set(keys)) == len(keys)


def test_an_engine_is_built_once_and_again_if_damaged_or_refused(engine_cache):
    plans = iter([b"first", b"second", b"third", b"fourth"])

    def load(key="a", open_plan=bytes):
        return engines.load(key, lambda: next(plans), open_plan)

    assert load() == load() == b"first"
    path = engine_cache / "a.engine"
    path.write_bytes(path.read_bytes()[:-1])
    assert load() == b"second"
    assert load(open_plan=lambda plan: None if plan == b"second" else plan) == load() == b"third"
    path.rename(engine_cache / "b.engine")
    assert load("b") == b"fourth"


def test_the_cache_keeps_recent_engines_and_users_files(engine_cache):
    engine_cache.mkdir()
    (engine_cache / "my.engine").write_bytes(b"exported")
    os.utime(engine_cache / "my.engine", (0, 0))
    for number in range(engines.KEPT + 3):
        key = f"{number:032}"
        engines.load(key, lambda: b"plan", bytes)
        os.utime(engine_cache / f"{key}.engine", (number + 1, number + 1))
    kept = sorted(path.stem for path in engine_cache.iterdir())
    assert kept == [*(f"{number:032}" for number in range(3, engines.KEPT + 3)), "my"]


def test_an_unusable_cache_still_serves(engine_cache, caplog):
    engine_cache.write_bytes(b"a file where the folder should be")
    assert engines.load("a", lambda: b"plan", bytes) == b"plan"
    assert "FENLEI_ENGINE_CACHE" in caplog.text
