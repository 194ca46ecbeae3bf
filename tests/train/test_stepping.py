"""Training within a budget. The code is the same on every device; here it runs on the CPU."""

import copy
import math

import numpy as np
import pytest
import torch
from torch import nn

import fenlei_train
from fenlei.backends.profiles import MB, Profile
from fenlei.errors import InputError
from fenlei_train import loop
from fenlei_train.architectures.papers.layers import Dropout
from fenlei_train.loop import stepping
from fenlei_train.loop.feeding import Batch, Feed
from fenlei_train.loop.stepping import Stepper
from fenlei_train.rows.examples import Examples

CPU = torch.device("cpu")


class Small(nn.Module):
    def __init__(self, gain=1.0, most_rows=math.inf):
        super().__init__()
        torch.manual_seed(0)
        self.table, self.head = nn.Embedding(50, 16), nn.Linear(16, 3)
        self.register_buffer("passes", torch.zeros(()))
        self.gain, self.most_rows, self.dtypes = gain, most_rows, set()

    def forward(self, code_points):
        if len(code_points) > self.most_rows:
            raise torch.OutOfMemoryError
        self.passes += 1
        logits = self.head(self.table(code_points).tanh().mean(1) * self.gain) / self.gain
        self.dtypes.add(logits.dtype)
        return logits


def trained(model, **options):
    random = torch.Generator().manual_seed(0)
    targets = torch.eye(3)[torch.arange(10) % 3]
    batch = Batch(torch.randint(50, (10, 8), generator=random), targets, torch.arange(10.0))
    optimiser = torch.optim.AdamW(model.parameters(), fused=True)
    stepper = Stepper(model, optimiser, lambda *pair: loop.row_losses(*pair, False), **options)
    losses = [stepper.epoch(lambda: [(batch, 0.01)] * 8) for _ in range(2)]
    return stepper, losses


def test_parts_add_up_to_the_whole_batch():
    whole, parts, squeezed = Small(), Small(), Small(most_rows=3)
    expected = trained(whole)[1]
    assert trained(parts, positions=3 * 8)[1] == pytest.approx(expected, rel=1e-5)
    assert parts.passes == 4 * whole.passes
    stepper, losses = trained(squeezed)
    assert (stepper.positions, losses) == (2 * 8, pytest.approx(expected, rel=1e-5))
    with pytest.raises(torch.OutOfMemoryError):
        trained(Small(most_rows=0))


def test_mixed_precision_learns():
    model = Small()
    stepper, losses = trained(model, mixed=True)
    assert stepper.mixed and model.dtypes == {torch.float16} and losses[1] < losses[0]


@pytest.mark.parametrize(("present", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_bfloat16_is_used_only_where_the_cpu_has_it(monkeypatch, present, dtype):
    monkeypatch.setattr(stepping, "has_bfloat16", lambda _: present)
    model = Small()
    losses = trained(model, bfloat16=True)[1]
    assert model.dtypes == {dtype} and losses[1] < losses[0]


def test_an_overflow_in_fp16_gives_the_fp32_result(caplog):
    plain = Small(gain=1e6)
    mixed = copy.deepcopy(plain)
    stepper, losses = trained(mixed, mixed=True)
    assert not stepper.mixed and "Going on in fp32" in caplog.text
    assert losses == trained(plain)[1]
    torch.testing.assert_close(mixed.state_dict(), plain.state_dict(), rtol=0, atol=0)


def test_positions_follow_the_room():
    text, profile = torch.ones(1, 100, dtype=torch.int32), Profile(memory_mb=1)
    one, two = (stepping.positions_within(n * MB, Small(), text, profile) for n in (10, 20))
    assert 16 * 4 * one < 10 * MB and two == pytest.approx(2 * one, rel=0.01)


def test_the_feed_gives_each_rows_text_and_labels():
    examples = Examples.of(["停电", "", "电费太贵"], [["b"], [], ["a", "b"]], ["a", "b"])
    groups = [np.array([2, 0]), np.array([1])]
    batches = Feed(examples, CPU, math.inf).batches(examples.encoded.cut(3), groups)
    for rows, batch in zip(groups, batches, strict=True):
        assert batch.code_points.tolist() == examples.encoded.cut(3).take(rows).padded().tolist()
        assert batch.targets.tolist() == examples.dense_targets()[rows].tolist()


def test_a_budget_changes_no_result_or_is_refused(
    sample_file, write_profile, tmp_path, monkeypatch
):
    monkeypatch.setattr(stepping, "_resident", lambda: 100 * MB)
    monkeypatch.setattr(Dropout, "forward", lambda self, hidden: hidden)  # parts draw anew
    monkeypatch.setattr(stepping, "has_bfloat16", lambda _: False)  # parts round differently
    sizes, rows_at_once = [], Stepper._rows_at_once
    monkeypatch.setattr(
        Stepper, "_rows_at_once", lambda *a: sizes.append(rows_at_once(*a)) or sizes[-1]
    )

    def loss(name, profile):
        options = {"arch": "char-cnn", "epochs": 1, "device": "cpu", "profile": profile}
        run = fenlei_train.train(sample_file, tmp_path / name, **options).run
        return run.info.training["epochs"][0]["train_loss"]

    in_parts = loss("parts", write_profile(memory_mb=115))
    assert min(sizes) < max(sizes) - 1  # whole batches differ by one row
    assert in_parts == pytest.approx(loss("whole", None), rel=1e-4)
    with pytest.raises(InputError, match=r"needs \d+ MB more.* has 1 of its 101 MB free"):
        loss("refused", write_profile(memory_mb=101))


def test_progress_is_reported_up_to_the_last_step(sample_file, tmp_path):
    calls = []
    fenlei_train.train(
        sample_file,
        tmp_path / "run",
        arch="text-cnn",
        epochs=2,
        on_progress=lambda *call: calls.append(call),
    )
    descriptions, done, totals = zip(*calls, strict=True)
    assert descriptions[0] == "Training" and descriptions[-1].startswith("Epoch 2: dev ")
    assert list(done) == sorted(done) and set(done) == set(range(1, totals[0] + 1))
