"""Graphs: traces on the CPU, and CUDA graphs where there is a card."""

import gc
import itertools
import weakref
from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from ALGORITHM.common.learning.noise import Noise
from ALGORITHM.common.learning.optim import Adam
from ALGORITHM.common.learning.returns import td_lambda
from UTIL.errors import GraphError
from UTIL.system.graph_rules import CaptureRules
from UTIL.system.graphs import Graph, capturing, tensors_of

NEEDS_A_CARD = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA card")


@pytest.fixture(params=["cpu", pytest.param("cuda:0", marks=[pytest.mark.gpu, NEEDS_A_CARD])])
def device(request):
    return request.param


@torch.library.custom_op("graph_tests::double", mutates_args=["values"])
def double(values: torch.Tensor) -> None:
    values.numpy()[...] *= 2


class Regression:
    def __init__(self, device):
        torch.manual_seed(0)
        self.network = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1)).to(device)
        self.adam = Adam(self.network.parameters(), max_grad_norm=1)
        self.noise = Noise(1, device)
        self.lr = torch.zeros((), device=device)
        self.calls = 0
        self.graph = Graph(self.work, lambda: tensors_of(self.adam, self.noise), device)

    def work(self):
        self.calls += 1
        inputs = nn.functional.one_hot(self.noise.integers(3, (5,)), 3) + self.noise.normal((5, 3))
        reward, value, discount = inputs.T.contiguous()
        targets = td_lambda(reward, value, discount.sigmoid(), reward > 0, 0.9)
        self.network.zero_grad()
        self.adam.minimise((self.network(inputs)[:, 0] - targets).square().mean(), self.lr)


def test_replays_equal_eager_work_and_run_no_python(device):
    replayed, eager = Regression(device), Regression(device)
    for lr in (0.1, 0.03, 0.2, 0.01):
        replayed.lr.fill_(lr)
        eager.lr.fill_(lr)
        replayed.graph()
        eager.graph.eagerly()
    assert_close(replayed.adam.tensors(), eager.adam.tensors())
    assert (replayed.adam.steps, replayed.calls, capturing()) == (4, 2, False)


def test_a_custom_op_is_replayed():
    values = torch.ones(2)
    graph = Graph(lambda: double(values), lambda: [values], "cpu")
    for _ in range(3):
        graph()
    assert values.tolist() == [8, 8]


def test_constants_several_results_and_a_profilers_marks_are_replayed(device):
    values = torch.zeros(2, device=device)

    def work():
        with torch.profiler.record_function("work"):
            low, high = values.clamp(max=float("inf")).split(1)
            values.add_(torch.cat([high, low]) + torch.ones(2, device=device).cumsum_(0))

    graph = Graph(work, list, device)
    graph(), graph()
    assert values.tolist() == [4, 5]


def test_overlapping_writes_that_are_not_listed_still_happen_once(device):
    values = torch.zeros(4, device=device)
    Graph(lambda: (values[:2].add_(1), values[1:3].add_(10), values.add_(100)), list, device)()
    assert values.tolist() == [101, 111, 110, 100]


def test_torchs_own_random_numbers_are_drawn_once(device):
    values = torch.zeros(3, device=device)
    torch.manual_seed(0)
    Graph(lambda: values.copy_(torch.rand(3, device=device)), list, device)()
    torch.manual_seed(0)
    assert_close(values, torch.rand(3, device=device))


@pytest.mark.parametrize(
    "read",
    [
        lambda x: x[0].item(),
        lambda x: 1 if x.sum() > 0 else 0,
        lambda x: x.tolist(),
        lambda x: x.cpu().numpy(),
        lambda x: x[x > 0],
        lambda x: x.nonzero(),
        lambda x: x.__setitem__(x > 0, x.sum()),
        lambda x: x.masked_fill(x > 0, x.sum()),
        lambda x: torch.linalg.inv(x.diag()),
    ],
)
def test_a_read_is_refused_by_its_line_and_changes_nothing(device, read):
    values = torch.zeros(2, device=device)
    graph = Graph(lambda: read(values.add_(1)), lambda: [values], device, name="the update")
    with pytest.raises(GraphError, match=r"the update cannot .* of test_graphs.py reads a tensor"):
        graph()
    assert values.tolist() == [0, 0]


@pytest.mark.parametrize(
    "upload",
    [
        lambda x: torch.tensor([1.0, 2.0]),
        lambda x: torch.tensor(1.0, device=x.device),
        lambda x: torch.from_numpy(np.ones(2)),
        lambda x: x.new_tensor(1.0),
        lambda x: x[[1, 0]],
        lambda x: x.__setitem__(0, torch.tensor(1.0)),
        lambda x: x.__setitem__(x.long(), torch.tensor(1.0)),
    ],
)
def test_a_copy_from_the_host_is_refused_by_its_line(device, upload):
    values = torch.zeros(2, device=device)
    with pytest.raises(GraphError, match=r"of test_graphs.py makes a tensor from Python data"):
        Graph(lambda: upload(values), list, device)()


def test_numbers_that_need_no_copy_are_allowed(device):
    values = torch.zeros(3, device=device)

    def work():
        values[:2] = 1.0
        values[values == 0] = 2.0
        values.mul_(torch.tensor(3.0)).add_(torch.as_tensor(values, device=device))

    Graph(work, list, device)()
    assert values.tolist() == [6, 6, 12]


def test_a_generator_of_ones_own_is_refused_before_it_moves(device):
    generator = torch.Generator(device).manual_seed(0)
    before = generator.get_state()
    with pytest.raises(GraphError, match=r"draws from a torch.Generator"):
        Graph(lambda: torch.rand(2, generator=generator, device=device), list, device)()
    assert torch.equal(generator.get_state(), before)


@pytest.mark.parametrize(
    "work",
    [
        lambda x, host: x * torch.rand(()),
        lambda x, host: x * host.add_(1),
        lambda x, host: host.to(x.device),
    ],
)
def test_away_from_the_cpu_work_on_it_is_refused(work):
    values, host = torch.empty(2, device="meta"), torch.ones(())
    with CaptureRules(values.device), pytest.raises(GraphError, match="a tensor on the CPU"):
        work(values, host)


@pytest.mark.parametrize(
    ("change", "name"),
    [
        (lambda owner: setattr(owner, "rate", 2.0), "self.rate"),
        (lambda owner: setattr(owner.cfg, "gain", 2), "cfg.gain"),
        (lambda owner: setattr(owner, "shift", owner.shift + 1), "self.shift"),
    ],
)
def test_what_is_replaced_between_replays_ends_them(device, change, name):
    total, lines = torch.zeros((), device=device), []
    owner = SimpleNamespace(rate=1.0, shift=total.clone(), cfg=SimpleNamespace(gain=1))
    owner.calls, owner._host_counters = 0, ("calls",)

    def work():
        total.add_(owner.rate * owner.cfg.gain + owner.shift)

    graph = Graph(work, list, device, False, lines.append, owners=[owner])
    for owner.calls in range(2):
        graph()
    assert (total.item(), lines) == (2, [])
    change(owner)
    graph()
    assert (total.item(), [f"{name} changes" in line for line in lines]) == (4, [True])


def test_a_result_that_the_first_call_makes_is_compared_too(device):
    kept, count = [], itertools.count()

    def work():
        if not kept:
            kept.append(torch.zeros(5, device=device))
        kept[0].fill_(next(count))

    with pytest.raises(GraphError, match=r"replay differs .* shape \[5\]"):
        Graph(work, lambda: kept, device)()


def test_no_garbage_is_collected_during_a_capture(device):
    total, collected = torch.zeros((), device=device), []

    def work():
        total.add_(1)
        cycle = Regression.__new__(Regression)
        cycle.itself, watched = cycle, weakref.ref(cycle)
        del cycle
        _ = [[] for _ in range(2 * gc.get_threshold()[0])]
        collected.append(watched() is None)

    Graph(work, list, device)()
    assert (collected[1:], gc.isenabled()) == ([False], True)


def test_a_python_value_that_changes_makes_the_replay_differ(device):
    total, count = torch.zeros(2, device=device), itertools.count(1)
    with pytest.raises(GraphError, match=r"replay differs .* shape \[2\]"):
        Graph(lambda: total.add_(next(count)), lambda: [total], device)()
    assert total.tolist() == [0, 0]


@pytest.mark.parametrize("demanded", [True, False])
def test_a_failed_capture_is_an_error_or_one_line(device, demanded):
    total, calls, lines = torch.zeros((), device=device), itertools.count(), []

    def work():
        total.add_(1)
        if next(calls) == 1:
            raise RuntimeError("not while capturing\nand much advice")

    graph = Graph(work, lambda: [total], device, demanded, lines.append)
    if demanded:
        with pytest.raises(GraphError, match=r"failed \(RuntimeError: not while capturing\)"):
            graph()
    else:
        graph()
        graph()
    assert (total.item(), len(lines)) == ((0, 0) if demanded else (2, 1))


def test_the_works_own_error_is_not_taken_for_the_graphs(device):
    total = torch.zeros((), device=device)
    with pytest.raises(ZeroDivisionError):
        Graph(lambda: (total.add_(1), 1 / 0), list, device, demanded=False)()
    assert total == 0


def test_a_broken_capture_gives_the_allocator_back(monkeypatch):
    recording = set()

    @contextmanager
    def capture(graph, pool=None, **_):
        recording.add(pool)
        yield
        raise RuntimeError("operation failed due to a previous error during capture")

    stand_ins = {"graph": capture, "graph_pool_handle": lambda: (0, 7), "CUDAGraph": object}
    for name, value in (stand_ins | {"current_stream": Mock}).items():
        monkeypatch.setattr(torch.cuda, name, value)
    monkeypatch.setattr(torch._C, "_cuda_endAllocateToPool", lambda _, pool: recording.remove(pool))
    with pytest.raises(GraphError, match="its capture failed"):
        Graph(lambda: None, list, "cuda:0")._record()
    assert not recording


@pytest.mark.gpu
@NEEDS_A_CARD
def test_the_gpu_is_usable_after_a_broken_capture():
    total = torch.zeros(3, device="cuda:0")

    def work():
        total.add_(torch.rand_like(total))
        torch.cuda.synchronize()  # which CUDA refuses only during the capture

    broken = Graph(work, lambda: [total], "cuda:0", demanded=False, say=lambda _: None)
    broken()
    torch.cuda.empty_cache()
    Graph(lambda: total.add_(torch.rand_like(total)), lambda: [total], "cuda:0")()
    assert broken.failed and (total > 0).all()
