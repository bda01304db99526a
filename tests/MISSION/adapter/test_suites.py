"""Every benchmark name, as people write it, steps through the pool."""

import gzip
import struct

import numpy as np
import pytest

from MISSION.gym.suites import recipe
from tests.foreign.pools import opened, step


def named(family, package, names, form="{}"):
    return [(f"{family}->{form.format(name)}", package) for name in names.split()]


CLASSIC = "CartPole-v1 Pendulum-v1 Acrobot-v1 MountainCar-v0 MountainCarContinuous-v0"
MYO = "reach pose obj-hold key-turn pen-twirl"
NAMES = [
    *named("gym", "mujoco", "HalfCheetah-v4 Hopper-v4 Humanoid-v4 Ant-v4"),
    *named(
        "gym",
        "dm_control",
        "acrobot_swingup cheetah_run dog_trot dog_run dog_walk dog_stand fish_swim hopper_hop"
        " humanoid_run humanoid_stand humanoid_walk pendulum_swingup quadruped_run walker_run"
        " finger_turn_hard",
    ),
    *named("gym", "dm_control", "dog-trot dog-run dog-walk dog-stand", "dm_control/{}"),
    *named("gym", "dm_control", "dm_control/humanoid-stand"),
    *named("gym", "myosuite", MYO, "myo-{}"),
    *named("gym", "myosuite", MYO, "myo-{}-hard"),
    *named(
        "gym",
        "metaworld",
        "push sweep stick-pull hand-insert assembly reach coffee-push coffee-pull basketball"
        " hammer push-back pick-place-wall lever-pull disassemble button-press",
        "{}-v2",
    ),
    *named("gym", "ale_py", "Pong Breakout", "{}NoFrameskip-v4"),
    *named(
        "gym",
        "gymnasium_robotics",
        "umaze umaze-diverse medium-play medium-diverse large-play large-diverse",
        "antmaze-{}-v2",
    ),
    *named("classic", "numpy", CLASSIC),
    *named("gym", "gymnasium", CLASSIC),
    *named("gymnax", "gymnax", CLASSIC),
    *named("gymnax", "gymnax", "Asterix Breakout Freeway SpaceInvaders", "{}-MinAtar"),
    *named(
        "gymnax",
        "gymnax",
        "Catch DeepSea MemoryChain UmbrellaChain DiscountingChain MNISTBandit SimpleBandit",
        "{}-bsuite",
    ),
    *named(
        "gymnax",
        "gymnax",
        "FourRooms MetaMaze PointRobot BernoulliBandit GaussianBandit",
        "{}-misc",
    ),
    *named("gym", "lbforaging", "Foraging-8x8-2p-2f-v3"),
    *named("gym", "rware", "rware-tiny-2ag-v2"),
    *named("pettingzoo", "mpe2", "simple_spread simple_tag simple_speaker_listener", "mpe2.{}_v4"),
    *named("pettingzoo", "pettingzoo", "pettingzoo.sisl.multiwalker_v10 sisl/pursuit-v6"),
    *named("pettingzoo", "pettingzoo", "butterfly/knights_archers_zombies-v11"),
    *named("pettingzoo", "magent2", "magent2.environments.battle_v4"),
]
# Their rules hold no chance, so envs that act alike stay alike.
WITHOUT_CHANCE = ()
WITH_SUCCESS = ("myosuite", "metaworld", "gymnasium_robotics")


def write_mnist(folder):
    images = np.random.default_rng(0).integers(128, size=(50, 28, 28), dtype=np.uint8)
    for part in ("train", "t10k"):
        with gzip.open(folder / f"{part}-images-idx3-ubyte.gz", "wb") as file:
            file.write(struct.pack(">IIII", 2051, *images.shape) + images.tobytes())
        with gzip.open(folder / f"{part}-labels-idx1-ubyte.gz", "wb") as file:
            file.write(struct.pack(">II", 2049, 50) + bytes(range(10)) * 5)
    return {"mnist_folder": str(folder)}


def stories(pool, n_steps):
    """All that each env shows and pays while every env takes the same actions: [env, number]."""
    n_envs, seen = len(pool.arrays.done), []
    for t in range(n_steps):
        seen += [team.obs.reshape(n_envs, -1).copy() for team in pool.arrays.teams]
        step(pool, *[t % 2] * len(pool.arrays.teams))
        seen += [team.reward.copy() for team in pool.arrays.teams]
    return np.hstack(seen)


@pytest.mark.slow
@pytest.mark.parametrize(("env_name", "package"), NAMES, ids=[name for name, _ in NAMES])
def test_it_steps_and_its_envs_differ(env_name, package, tmp_path):
    pytest.importorskip(package)
    settings = write_mnist(tmp_path) if "MNIST" in env_name else {}
    n_envs, n_steps = (8, 30) if package == "gymnax" else (2, 30 if package == "ale_py" else 3)
    with opened(env_name, n_envs, **settings) as pool:
        first = pool.arrays.teams[0].obs[:, 0].copy()
        different = len(np.unique(stories(pool, n_steps), axis=0)) > 1
        assert different != any(name in env_name for name in WITHOUT_CHANCE)
    if package == "metaworld":
        assert not np.array_equal(first[0, -3:], first[1, -3:]), "the goals are alike"
    if package == "gymnasium_robotics":
        assert not np.array_equal(first[0, 2:4], first[1, 2:4]), "the goals are alike"


@pytest.mark.parametrize(
    ("name", "env_id"),
    [
        ("finger_turn_hard", "dm_control/finger-turn_hard-v0"),
        ("ball_in_cup_catch", "dm_control/ball_in_cup-catch-v0"),
        ("dm_control/dog-trot", "dm_control/dog-trot-v0"),
        ("myo-obj-hold", "myoHandObjHoldFixed-v0"),
        ("myo-pen-twirl-hard", "myoHandPenTwirlRandom-v0"),
        ("antmaze-large-diverse-v2", "AntMaze_Large_Diverse_GR-v4"),
        ("HalfCheetah-v4", "HalfCheetah-v4"),
        ("mine:push-v2", "push-v2"),
    ],
)
def test_spellings(name, env_id):
    assert recipe(name).id == env_id
