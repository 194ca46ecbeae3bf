import copy
from collections import Counter

import numpy as np
import pytest
import torch
from sklearn.decomposition import PCA
from torch import nn

import fenlei_train
from fenlei.errors import InputError
from fenlei_train import architectures
from fenlei_train.architectures.papers import falcon, inputs, layers, vectors
from fenlei_train.runs import run
from fenlei_train.settings import Settings

NAMES = [name for name in architectures.ARCHITECTURES if name not in ("fold", "convnet-large")]


@pytest.fixture(scope="module")
def five_classes(sample, write_tsv):
    return write_tsv(sample.texts[:30], [str(row % 5) for row in range(30)])


@pytest.fixture(scope="module")
def trained(five_classes, tmp_path_factory):
    def train(arch, **options):
        folder = tmp_path_factory.mktemp("run")
        fenlei_train.train(five_classes, folder, arch=arch, epochs=1, **options)
        return run.load(folder).network

    return train


@pytest.mark.parametrize(
    ("arch", "published"),
    [
        ("char-cnn-1", 90_000),
        ("char-cnn-2", 84_000),
        ("char-cnn", 133_000),
        ("char-cnn-fc2", 140_000),
        ("convrec", 400_000),
    ],
)
def test_parameter_counts_are_those_of_table_4_1(trained, arch, published):
    weights = trained(arch, alphabet="pinyin-a").parameters()
    assert sum(weight.numel() for weight in weights) == pytest.approx(published, rel=0.02)


def test_six_layers_learn_pinyin_in_a_few_steps(sample, write_tsv, tmp_path):
    data = write_tsv([text[:8] for text in sample.texts], sample.labels)
    trained = fenlei_train.train(data, tmp_path, arch="convnet", alphabet="pinyin-a", epochs=6)
    assert trained.run.info.training["epochs"][-1]["train_loss"] < 1.3  # guessing gives 1.8


def test_pinyin_alphabets_have_the_sizes_they_are_named_for():
    assert all(len(set(symbols)) + 2 == size for size, symbols in inputs.PINYIN_SYMBOLS.items())


@pytest.mark.parametrize("arch", NAMES)
def test_padding_changes_neither_scores_nor_training(trained, arch):
    network = trained(arch)
    texts = [torch.randint(3, 20, (length,)) for length in (1, 2, 3, 7, 10, 19)]
    batch = nn.utils.rnn.pad_sequence(texts, batch_first=True)
    alone = torch.cat([network.logits(text[None]) for text in texts])
    torch.testing.assert_close(network.logits(batch), alone, atol=1e-5, rtol=1e-4)

    def after_a_step(padding):
        twin = copy.deepcopy(network)
        for module in twin.modules():
            module.training = isinstance(module, layers.NormRelu)  # and so no dropout
        logits = twin.logits(nn.functional.pad(batch, (0, padding)))
        return logits, twin.state_dict()

    torch.testing.assert_close(after_a_step(0), after_a_step(13), atol=5e-3, rtol=5e-3)


def test_masked_norm_is_batch_norm_of_the_text_alone():
    torch.manual_seed(0)
    hidden = (3 * torch.randn(3, 4, 9) + 2).requires_grad_()
    inside = torch.arange(9) < torch.tensor([[1], [9], [4]])
    norm, weights = layers.NormRelu(4), torch.randn(14, 4)
    ours = norm(hidden, inside[:, None].float()).transpose(1, 2)[inside]
    text = hidden.transpose(1, 2)[inside]
    plain = nn.BatchNorm1d(4)(text).relu()
    gradients = [torch.autograd.grad((out * weights).sum(), hidden) for out in (ours, plain)]
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(*gradients)
    torch.testing.assert_close(norm.running_mean, text.mean(0))
    torch.testing.assert_close(norm.running_var, text.var(0, correction=0))


@pytest.mark.parametrize("shape", [(300, 333), (50, 41, 49)])
def test_dropout_drops_its_share_and_keeps_the_mean(shape):
    torch.manual_seed(0)
    dropout, ones = layers.Dropout(0.2), torch.ones(shape)
    assert (dropout(ones) == 0).float().mean() == pytest.approx(0.2, abs=0.005)
    assert dropout(ones).mean() == pytest.approx(1, abs=0.005)
    assert torch.equal(dropout.eval()(ones), ones)


def test_average_pool_leaves_a_last_odd_position_whole():
    pooled, mask = layers.average_pool(
        torch.tensor([[[1.0, 3, 5, 99, 99]]]), torch.tensor([[[1.0, 1, 1, 0, 0]]])
    )
    assert (pooled.tolist(), mask.tolist()) == ([[[2, 5, 0]]], [[[1, 1, 0]]])


def test_the_shuffle_draws_every_order_equally_often():
    torch.manual_seed(0)
    orders = Counter(tuple(falcon.inside_out_shuffle(3).tolist()) for _ in range(3000))
    assert len(orders) == 6
    assert all(sorted(order) == [0, 1, 2] and 420 < n < 580 for order, n in orders.items())


def test_the_shuffle_follows_the_seed_and_is_kept_with_the_run(trained):
    def orders(**options):
        modules = trained("falcon", **options).modules()
        return [each.order.tolist() for each in modules if isinstance(each, falcon.Shuffle)]

    assert orders(seed=1) == orders(seed=1) != orders(seed=2)
    assert orders(no_shuffle=True) == []


@pytest.mark.parametrize("dimensions", [3, 50, 500])
def test_one_hot_pca_equals_pca_of_one_hot_vectors(dimensions):
    counts = np.random.default_rng(0).permutation(300 // np.arange(1, 101))  # with many ties
    one_hot = np.eye(100).repeat(counts, axis=0)
    axes = vectors.one_hot_pca(counts / counts.sum(), dimensions)
    variances = PCA(min(dimensions, 99), svd_solver="full").fit(one_hot).explained_variance_
    np.testing.assert_allclose(np.cov((one_hot @ axes).T), np.diag(variances), atol=1e-6)


def test_word2vec_puts_symbols_of_one_topic_together():
    random = np.random.default_rng(0)
    texts = [random.integers(0, 200, 20) + 200 * (row % 2) for row in range(300)]
    table = vectors.word2vec(texts, 400, 50, seed=0)
    assert (table[:200] @ table[:200].T).mean() > (table[:200] @ table[200:].T).mean() + 0.2
    np.testing.assert_array_equal(table, vectors.word2vec(texts, 400, 50, seed=0))


def test_made_vectors_stay_fixed(trained):
    table = trained("falcon", vectors="one-hot-pca", dimensions=8, seed=1).embedding.weight
    again = trained("resnet", vectors="one-hot-pca", dimensions=8, seed=1).embedding.weight
    assert table.shape[1] == 8
    assert torch.equal(table, again)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alphabet": "pinyin-a"}, "not work with arch='fold'"),
        ({"arch": "falcon", "alphabet": "pinyin"}, "must be one of"),
        ({"arch": "falcon", "augment": True}, "need alphabet='pinyin-a'"),
        ({"arch": "falcon", "dimensions": 0}, "between 1 and"),
        ({"arch": "falcon", "alphabet": "words", "segment": True}, "segmented already"),
        ({"arch": "resnet", "no_shuffle": True}, "such as arch='falcon'"),
    ],
)
def test_options_that_would_do_nothing_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        Settings(**options)
