"""The tests that need a GPU. Each skips with the reason where there is none."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
import torch

import fenlei_train
from fenlei import backends
from fenlei.backends.profiles import MB, Profile
from fenlei_export import parity
from fenlei_train.architectures import ARCHITECTURES

CASES = [(arch, "fp16") for arch in ARCHITECTURES]
CASES += [(arch, kind) for arch in ("fold", "char-cnn", "falcon") for kind in ("fp32", "int8")]


def needs(name):
    works, details = backends.examine(name)
    if not works:
        pytest.skip(details)


@pytest.fixture(params=backends.ON_GPU)
def name(request):
    needs(request.param)
    return request.param


@pytest.mark.parametrize(("arch", "precision"), CASES)
def test_scores_equal_pytorchs(name, converter, converted, sample, in_pytorch, arch, precision):
    options = backends.Options(profile="edge-4gb")
    backend = backends.open_backend(converted(arch, precision), name, options)
    texts = parity.ODD_TEXTS + sample.texts[:600]
    expected = in_pytorch(converter(arch).trained, texts)
    np.testing.assert_allclose(
        backend.scores(texts), expected, atol=0.1 if precision == "int8" else 0.02
    )


@pytest.mark.parametrize("cuda_graphs", [False, True])
def test_threads_get_the_serial_answers(name, converted, sample, cuda_graphs):
    options = backends.Options(profile=Profile(memory_mb=3700, contexts=2, cuda_graphs=cuda_graphs))
    backend = backends.open_backend(converted("char-cnn", "fp16"), name, options)
    texts = sample.texts[:320]
    with ThreadPoolExecutor(32) as threads:
        alone = np.concatenate(list(threads.map(backend.scores, ([one] for one in texts))))
    np.testing.assert_allclose(alone, backend.scores(texts), atol=0.01)


def test_a_cut_off_engine_is_rebuilt(converted, engine_cache):
    needs("tensorrt")
    file = converted("char-cnn", "fp16")
    backends.open_backend(file, "tensorrt", backends.Options())
    (path,) = engine_cache.iterdir()
    path.write_bytes(path.read_bytes()[:1000])
    backends.open_backend(file, "tensorrt", backends.Options())
    assert path.stat().st_size > 1000


def accuracy_and_peak(data, folder, arch):
    trained = fenlei_train.train(data, folder, arch=arch, device="cuda", profile="edge-3gb")
    return trained.dev.accuracy, torch.cuda.max_memory_reserved()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch finds no GPU.")
@pytest.mark.parametrize("arch", ["fold", "char-cnn", "falcon"])
def test_training_learns_within_the_profile(sample_file, tmp_path, arch):
    # In its own process, since the allocator's cap lasts.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        accuracy, peak = process.submit(
            accuracy_and_peak, sample_file, tmp_path / arch, arch
        ).result()
    assert accuracy > 0.5 and 0 < peak <= 2100 * MB
