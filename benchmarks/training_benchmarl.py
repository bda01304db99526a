"""The peer's side: BenchMARL's IPPO on VMAS's spread, with its loggers and tests turned off."""

import io
import tempfile
from collections.abc import Callable
from contextlib import redirect_stderr

import torch
from benchmarl.algorithms import IppoConfig
from benchmarl.environments import VmasTask
from benchmarl.experiment import Experiment, ExperimentConfig
from benchmarl.models.mlp import MlpConfig

UPDATES_A_CALL = 2


def spread(
    n_envs: int, steps: int, epochs: int, minibatches: int, hidden: list[int], threads: int
) -> tuple[Callable[[], None], int]:
    torch.set_num_threads(threads)
    folder = tempfile.TemporaryDirectory()
    config = ExperimentConfig.get_from_yaml()
    config.on_policy_n_envs_per_worker = n_envs
    config.on_policy_collected_frames_per_batch = n_envs * steps
    config.on_policy_n_minibatch_iters = epochs
    config.on_policy_minibatch_size = n_envs * steps // minibatches
    config.prefer_continuous_actions = config.evaluation = config.create_json = False
    config.loggers, config.save_folder = [], folder.name
    task = VmasTask.SIMPLE_SPREAD.get_from_yaml()
    task.config["max_steps"] = 25
    model = MlpConfig(num_cells=hidden, layer_class=torch.nn.Linear, activation_class=torch.nn.Tanh)
    experiment = Experiment(task, IppoConfig.get_from_yaml(), model, seed=0, config=config)
    experiment.close = lambda kept=folder: None  # so that it can go on after each call

    def step() -> None:
        config.max_n_iters = experiment.n_iters_performed + UPDATES_A_CALL
        with redirect_stderr(io.StringIO()):
            experiment.run()

    return step, UPDATES_A_CALL * n_envs * steps
