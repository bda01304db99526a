"""The compiled missions through the pool, beside other batched simulators."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from benchmarks.harness import Loop, Peer, Row, in_turn, ratio_row
from benchmarks.missions import pooled
from benchmarks.peers import ENVPOOL, GYMNAX, JAXMARL, VMAS

WINDOW_S = 0.15
DISPATCH = {"asynchronous dispatch": True, "synchronous dispatch": False}
THREADS = {"1 thread": 1, "2 threads": 2}


def rows() -> Iterator[Row]:
    for n_envs, target in ((64, 5), (1024, 3)):
        peers = {
            "Gymnasium's vector CartPole": _peer("gymnasium_cartpole", None, n_envs=n_envs),
            **_settings("EnvPool", ENVPOOL, "envpool_cartpole", n_envs, "threads", THREADS),
            **_settings("gymnax", GYMNAX, "gymnax_cartpole", n_envs, "asynchronous", DISPATCH),
        }
        yield _row("classic->CartPole-v1", n_envs, peers, target)
    for n_envs in (64, 1024):
        peers = {
            **_settings("JaxMARL", JAXMARL, "jaxmarl_spread", n_envs, "asynchronous", DISPATCH),
            **_settings("VMAS", VMAS, "vmas_spread", n_envs, "threads", THREADS),
        }
        yield _row("sr_tasks->spread", n_envs, peers, 15)


def _row(env_name: str, n_envs: int, peers: dict[str, Loop], target: float) -> Row:
    samples = in_turn({"ours": replace(pooled(env_name, n_envs), window_s=WINDOW_S), **peers}, 5)
    return ratio_row(f"`{env_name}`, {n_envs:,} envs", samples.pop("ours"), samples, target)


def _settings(
    name: str, peer: Peer, job: str, n_envs: int, setting: str, values: dict[str, Any]
) -> dict[str, Loop]:
    """A side for each value of a setting. The row shows the best."""
    return {
        f"{name}, {words}": _peer(job, peer, n_envs=n_envs, **{setting: value})
        for words, value in values.items()
    }


def _peer(job: str, peer: Peer | None, **arguments: Any) -> Loop:
    return Loop(f"benchmarks.peer_simulators:{job}", arguments, peer, WINDOW_S)
