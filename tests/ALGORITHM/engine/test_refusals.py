"""What the engine leaves to torch, and the Python state that it follows."""

import contextlib
import itertools
import logging
import random
import re
import weakref
from contextlib import suppress
from random import uniform
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from ALGORITHM.engine import Column, draw
from ALGORITHM.engine.operations import RULES
from tests.ALGORITHM.engine.rig import Rig

CALLS = []
SCALE = 1.0
ONCE, TWICE = torch.tensor(1.0), torch.tensor(2.0)


class Reversed(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.clone())
    backward = staticmethod(lambda ctx, gradient: -gradient)


def behind_its_back(y):
    with torch.no_grad():
        y.clamp_(min=0)
    return y


def caught(y):
    try:
        return y * y.sum().item()
    except Exception:
        return y


def quietly(y):
    with suppress(Exception):
        print("here")
    return y


NORM, SEEN, TICKS = nn.BatchNorm1d(4), torch.zeros(()), itertools.count()
NORM_STATISTICS = NORM.running_mean, NORM.running_var
LIBRARY = torch.library.Library("tests", "DEF")
LIBRARY.impl(LIBRARY.define("sign(Tensor x) -> Tensor"), lambda x: (x > 0).float(), "CPU")
own_sign = torch.ops.tests.sign.default
MIXES = "affect each other"
# From y [sample, 4] to terms that are summed, and a part of the reason.
REFUSED = {
    "unknown": (lambda y: y.lgamma(), "lgamma, which the engine lacks"),
    "item": (lambda y: y * y.sum().item(), "back to Python"),
    "caught": (caught, "back to Python"),
    "branch": (lambda y: y if y.sum() > 0 else -y, "back to Python"),
    "numpy": (lambda y: y * y.detach().numpy().max(), "back to Python"),
    "mask": (lambda y: y[y > 0], "boolean index"),
    "batch norm": (NORM, "outlives the call"),
    "bare batch norm": (lambda y: F.batch_norm(y, *NORM_STATISTICS, training=True), "outlives"),
    "a namesake": (lambda y: y * own_sign(y.detach()), "uses tests::sign, which the engine lacks"),
    "spread": (lambda y: y.sum() + 0 * y.std(), MIXES),
    "root of a mean": (lambda y: y.square().mean().sqrt(), MIXES),
    "centred": (lambda y: (y - y.mean(0)).square(), MIXES),
    "largest": (lambda y: y.max(), MIXES),
    "first": (lambda y: y * y[0], MIXES),
    "neighbours": (lambda y: y[1:] * y[:-1], MIXES),
    "rolled": (lambda y: y * y.roll(1, 0), MIXES),
    "pairs": (lambda y: y @ y.T, MIXES),
    "covariance": (lambda y: y.T @ y, MIXES),
    "scrambled": (lambda y: y.reshape(4, -1) * y.T, MIXES),
    "flat against flat": (lambda y: y.flatten() * y.T.flatten(), MIXES),
    "running sum": (lambda y: y.cumsum(0), MIXES),
    "shuffled": (lambda y: y * y[torch.randperm(len(y))], "randperm"),
    "numbered": (lambda y: y * torch.arange(len(y))[:, None], "numbers the samples"),
    "by size": (lambda y: y * len(y) ** 0.5, "size of the batch"),
    "counter": (lambda y: y * SEEN.add_(1), "outlives the call"),
    "list": (lambda y: CALLS.append(1) or y, "changes CALLS"),
    "iterator": (lambda y: y * next(TICKS), "advances TICKS"),
    "random": (lambda y: y * random.random(), "state of random"),
    "np.random": (lambda y: y * np.random.rand(), "state of numpy.random"),
    "print": (lambda y: print("here") or y, "prints"),
    "log": (lambda y: logging.getLogger().error("here") or y, "log"),
    "own backward": (lambda y: Reversed.apply(y), "backward pass of its own"),
    "own backward, called from C": (lambda y: next(map(Reversed.apply, [y])), "in Reversed"),
    "gradient hook": (lambda y: y.register_hook(torch.neg) and y, "backward pass"),
    "no_grad write": (behind_its_back, "autograd's back"),
    "double": (lambda y: y.double().float(), "float64"),
    "first 32": (lambda y: y.sum() + 0 * y[:32].sum(), "size of the batch"),
    "at least 8": (lambda y: y + 0 * y / max(len(y), 8), "size of the batch"),
    "if many": (lambda y: y + 0 * y.std() if len(y) > 8 else y, "size of the batch"),
    "first 16": (lambda y: y + 0 * y * (torch.arange(len(y)) < 16)[:, None], "size of the batch"),
    "tensor by size": (lambda y: y * (ONCE, TWICE)[len(y) > 8], "size of the batch"),
    "turned if many": (
        lambda y: y.view(-1, 2, 2).transpose(1, 1 + (len(y) > 8)) + 1,
        "size of the batch",
    ),
    "listed": (lambda y: y * torch.tensor([SEEN, SEEN]).sum(), "torch.stack"),
    "listed, old style": (lambda y: y * torch.Tensor([SEEN]), "back to Python"),
    "data": (lambda y: setattr(SEEN, "data", SEEN + 1) or y, "replaces a tensor's data"),
    "seeded": (lambda y: torch.manual_seed(5) and y * torch.randn(4), "seeds"),
    "own generator": (lambda y: y * torch.randn(4, generator=torch.Generator()), "generator"),
    "imported random": (lambda y: y * uniform(0, 1), "changes uniform"),
    "caught print": (quietly, "prints"),
    "sliced iterator": (lambda y: y * sum(itertools.islice(TICKS, 1)), "advances TICKS"),
    "whole terms": (lambda y: y * y.detach().sum(1, True, dtype=torch.long), "within sum"),
    "put twice": (lambda y: y.T.index_put((torch.tensor([0, 0]),), y.T[2:]), "places that repeat"),
    "large": (lambda y: y.repeat(1, 7000), "too many for the cache"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_the_line_and_leaves_no_trace(name, capsys):
    terms, reason = REFUSED[name]
    torch.manual_seed(0)
    layer, columns = nn.Linear(3, 4), {"x": torch.randn(40, 3)}

    def state():
        streams = random.getstate(), np.random.get_state()[1:3], torch.get_rng_state().tolist()
        return repr((streams, CALLS, SEEN, TICKS, NORM.state_dict()))

    rig, before = (
        Rig(lambda inputs: {"loss": terms(layer(inputs["x"])).sum()}, layer.parameters()),
        state(),
    )
    assert rig(columns, 40) is None
    assert rig(columns, 40) is None
    [line] = rig.said
    assert re.match(r"line \d+ of test_refusals.py", line)
    assert reason in line
    assert state() == before
    assert capsys.readouterr().out == ""


def test_a_counter_in_a_closure_or_on_an_owner_is_put_back():
    calls, owner = 0, SimpleNamespace(inner=SimpleNamespace(calls=0))

    def in_closure(inputs):
        nonlocal calls
        calls += 1
        return {"out": inputs["x"]}

    def on_owner(inputs):
        owner.inner.calls += 1
        return {"out": inputs["x"]}

    for work in in_closure, on_owner:
        rig = Rig(work)
        assert rig({"x": torch.ones(5)}, 5) is None
        assert "calls" in rig.said[0]
    assert calls == owner.inner.calls == 0


def test_a_batch_is_not_changed_in_place():
    rig = Rig(lambda inputs: {"out": inputs["x"].mul_(2)})
    assert rig({"x": torch.ones(5)}, 5) is None
    assert "outlives the call" in rig.said[0]


def test_a_fault_of_the_engine_leaves_the_work_to_torch(monkeypatch):
    monkeypatch.setitem(RULES, "tanh", lambda c, x: 1 / 0)
    rig = Rig(lambda inputs: {"out": inputs["x"].tanh()})
    assert rig({"x": torch.ones(5)}, 5) is None
    assert re.match(r"line \d+ of test_refusals.py .*ZeroDivisionError", rig.said[0])


def test_a_larger_batch_is_recorded_before_it_is_served():
    rig, columns = Rig(lambda inputs: {"out": inputs["x"][:10].sum()}), {"x": torch.randn(40)}
    assert rig(columns, 0) is None
    rig.agrees(columns, 10)
    assert rig(columns, 11) is None
    assert "size of the batch" in rig.said[0]


def test_work_that_needs_every_step_is_rechecked_on_them_all():
    positions, columns = torch.randn(9, 1), {"x": Column(torch.randn(9, 20), 1, time=0)}
    rig = Rig(lambda inputs: {"out": inputs["x"] + positions})
    for _ in range(2):
        rig.agrees(columns, 20)
        rig.function.recheck()


def test_a_branch_for_a_single_sample_is_caught_by_a_comparison():
    layer, columns = nn.Linear(3, 1), {"x": torch.randn(40, 3)}

    def work(inputs):
        y = layer(inputs["x"])
        return {"loss": (y / y.detach().std() if len(y) > 1 else y).sum()}

    rig = Rig(work, layer.parameters())
    rig.agrees(columns, 40)
    outputs = rig(columns, 1)
    wanted, gradient = rig.eager(columns, 1)
    assert "differs from torch" in rig.said[0]
    assert outputs["loss"] == wanted["loss"]
    assert torch.equal(rig.gradient, gradient)
    assert rig(columns, 40) is None


class Changing(nn.Module):
    weight = 1.0

    def __init__(self):
        super().__init__()
        self.layer, self.drop = nn.Linear(3, 4), nn.Dropout(0.5)
        self.squared, self.gains, self.table, self.cache = False, [1.0], np.ones(4, "f"), None
        self.register_buffer("shift", torch.zeros(4))

    def work(self, inputs):
        if self.cache is None:
            self.cache = torch.arange(4.0)
        y = self.drop(self.layer(inputs["x"])) + self.shift + self.cache
        y = y * torch.from_numpy(self.table) * self.weight * self.gains[0] * SCALE
        return {"loss": (y.square() if self.squared else y).mean()}


CHANGES = {
    "number": lambda it: setattr(it, "weight", 3.0),
    "class attribute": lambda it: setattr(type(it), "weight", 2.0),
    "global": lambda it: globals().update(SCALE=5.0),
    "list": lambda it: it.gains.insert(0, 2.0),
    "array": lambda it: it.table.fill(2),
    "branch": lambda it: setattr(it, "squared", True),
    "buffer": lambda it: it.shift.add_(1),
    "replaced buffer": lambda it: setattr(it, "shift", torch.ones(4)),
    "moved weights": lambda it: setattr(it.layer.weight, "data", torch.ones(4, 3)),
    "mode": lambda it: it.eval(),
    "dropout": lambda it: setattr(it.drop, "p", 0.1),
    "forward hook": lambda it: it.layer.register_forward_hook(lambda _, x, y: 2 * y),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_between_calls_reaches_the_very_next(name, monkeypatch):
    monkeypatch.setattr(Changing, "weight", 1.0)
    monkeypatch.setitem(globals(), "SCALE", 1.0)
    module, columns = Changing(), {"x": torch.randn(40, 3)}
    rig = Rig(module.work, module.parameters())
    rig.agrees(columns, 40)
    CHANGES[name](module)
    rig.agrees(columns, 40)


def test_a_number_that_keeps_changing_needs_no_new_program():
    module, columns = Changing(), {"x": torch.randn(40, 3)}
    rig = Rig(module.work, module.parameters())
    for step in range(20):
        module.weight = 0.9**step
        rig.agrees(columns, 40)


def test_recheck_finds_what_no_guard_sees(tmp_path):
    file, columns = tmp_path / "gain", {"x": Column(torch.randn(9, 20), 1, time=0)}
    rig = Rig(lambda inputs: {"out": inputs["x"].cumsum(0) * float(file.read_text())})
    for gain in "2", "2", "2", "3", "3", "3", "-0.0", "0.0", "0.0", "2":
        file.write_text(gain)
        rig.function.recheck()
        rig.agrees(columns, 20)


def without_gradient(x):
    with torch.no_grad():
        return x * 2


def in_a_catch_all(x):
    with contextlib.suppress(BaseException):
        return x * 3
    return x


OTHER_WAYS = {
    "an operation": lambda x, y: x + 2,
    "an operand": lambda x, y: y * 2,
    "a number": lambda x, y: x * 3,
    "no gradient": lambda x, y: without_gradient(x),
    "another result": lambda x, y: (x * 2, x)[1],
    "a call less": lambda x, y: x,
    "a caught departure": lambda x, y: in_a_catch_all(x),
}


@pytest.mark.parametrize("way", OTHER_WAYS)
def test_a_rehearsal_sees_any_other_call_and_is_all_that_unchanged_code_costs(way, tmp_path):
    file, layer, columns = tmp_path / "changed", nn.Linear(3, 3), {"x": torch.randn(20, 3)}

    def work(inputs):
        x, y = layer(inputs["x"]), layer(inputs["x"] + 1)
        out = OTHER_WAYS[way](x, y) if file.exists() else x * 2
        return {"loss": (out + x).square().mean()}

    rig, scripts = Rig(work, layer.parameters()), []
    for _ in range(3):
        rig.function.recheck()
        rig.agrees(columns, 20)
        scripts.append(rig.function._plans[0].script)
    assert scripts[1].lines
    assert scripts[2] is scripts[1]  # so nothing was recorded
    file.touch()
    rig.function.recheck()
    rig.agrees(columns, 20)


@pytest.mark.parametrize("calls_meanwhile", [False, True])
def test_a_rehearsal_that_breaks_off_leaves_no_value_half_changed(calls_meanwhile):
    owner, columns = SimpleNamespace(gain=1.0), {"x": torch.randn(20, 3)}

    def gain():
        return owner.gain

    def work(inputs):
        before, owner.gain = owner.gain, 2.0
        doubled = inputs["x"] * (gain() if calls_meanwhile else owner.gain)
        doubled = doubled + torch.tensor(np.ones(3, np.float32))  # which no rehearsal gets past
        owner.gain = before
        return {"out": doubled * owner.gain}

    rig = Rig(work)
    for _ in range(4):
        rig.function.recheck()
        rig.agrees(columns, 20)
        assert owner.gain == 1


def test_a_hook_that_is_put_on_a_gradient_later_is_not_skipped():
    layer, columns = nn.Linear(3, 3), {"x": torch.randn(20, 3)}
    rig = Rig(lambda inputs: {"loss": layer(inputs["x"]).square().mean()}, layer.parameters())
    for _ in range(3):
        rig.function.recheck()
        rig.agrees(columns, 20)
    layer.weight.register_hook(torch.tril)
    rig.function.recheck()
    assert rig(columns, 20) is None
    assert "a hook on its gradient" in rig.said[0]


def test_a_draw_whose_spread_depends_on_the_batchs_size_is_left_to_torch():
    def work(inputs):
        x = inputs["x"]
        return {"out": x + torch.empty_like(x).normal_(0, 1e-3 / len(x))}

    rig = Rig(work)
    assert rig({"x": torch.randn(20, 3)}, 20) is None
    assert "size of the batch" in rig.said[0]


def test_an_array_that_no_guard_sees_is_never_taken_as_unchanged():
    hidden, columns = np.ones(3, np.float32), {"x": torch.randn(20, 3)}
    rig = Rig(lambda inputs: {"out": inputs["x"] * torch.tensor(find())})
    find = weakref.ref(hidden)
    for _ in range(4):
        hidden += 1
        rig.function.recheck()
        rig.agrees(columns, 20)


def test_an_index_out_of_range_or_a_counter_too_large_is_left_to_torch():
    rig = Rig(lambda inputs: {"out": inputs["x"].gather(1, inputs["at"]) * (inputs["n"] % 2)})
    columns = {
        "x": torch.randn(5, 3),
        "at": torch.ones(5, 1).long(),
        "n": Column(torch.tensor(3), None),
    }
    rig.agrees(columns, 5)
    assert rig(columns | {"at": torch.full((5, 1), 3)}, 5) is None
    assert rig(columns | {"n": Column(torch.tensor(2**24 + 1), None)}, 5) is None
    rig.agrees(columns, 5)


@pytest.mark.parametrize("by_draw", [False, True])
def test_a_call_that_is_left_to_torch_draws_only_once(by_draw):
    def work(inputs):
        odd = inputs["x"] % 2
        return {"out": odd + (draw(torch.rand, odd.shape) if by_draw else torch.rand(2))}

    rig, large = Rig(work), {"x": torch.full((20, 2), 2**24 + 1)}
    assert rig({"x": torch.ones(20, 2).long()}, 20)
    torch.manual_seed(0)
    outputs = rig(large, 20) or rig.eager(large, 20)[0]
    torch.manual_seed(0)
    assert torch.equal(outputs["out"], rig.eager(large, 20)[0]["out"])


def test_each_call_draws_once_and_recording_draws_nothing():
    drawn = []

    class Stream:
        def __call__(self, shape):
            start = len(drawn)
            drawn.extend(range(int(np.prod(shape))))
            return torch.arange(start, len(drawn)).float().view(shape)

    rig = Rig(lambda inputs, make=Stream(): {"out": inputs["x"] + draw(make, inputs["x"].shape)})  # noqa: B008
    for call in range(2):
        out = rig({"x": torch.zeros(20, 2)}, 20)["out"]
        assert out.flatten().tolist() == list(range(40 * call, 40 * call + 40))


@pytest.mark.parametrize(
    "loss",
    [
        lambda y: y.sum() * min(1, 1024 / y.numel()),
        lambda y: y.sum() + sum(y[t, :16].sum() for t in range(4, len(y), 8)),
    ],
)
def test_what_shows_only_with_many_steps_of_many_samples_is_refused(loss):
    torch.manual_seed(0)
    layer = nn.Linear(3, 4)
    rig = Rig(lambda x: {"loss": loss(layer(x["x"]))}, layer.parameters())
    assert rig({"x": Column(torch.randn(32, 64, 3), 1, 1, 0)}, 64) is None
    assert "size of the batch" in rig.said[0]
