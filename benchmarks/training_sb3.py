"""The peer's side: Stable-Baselines3's PPO on CartPole, with RL Baselines3 Zoo's tuned settings.

Arguments: target return, env steps between tests, episodes a test, torch's threads, seed.
"""

import json
import sys

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import EvalCallback, StopTrainingOnRewardThreshold
from stable_baselines3.common.env_util import make_vec_env

N_ENVS, BUDGET = 8, 100_000


def main() -> None:
    target = float(sys.argv[1])
    interval, episodes, threads, seed = map(int, sys.argv[2:])
    torch.set_num_threads(threads)
    model = PPO(
        "MlpPolicy",
        make_vec_env("CartPole-v1", N_ENVS, seed),
        learning_rate=lambda left: 1e-3 * left,
        clip_range=lambda left: 0.2 * left,
        n_steps=32,
        batch_size=256,
        n_epochs=20,
        gamma=0.98,
        gae_lambda=0.8,
        seed=seed,
        device="cpu",
    )
    tests = EvalCallback(
        make_vec_env("CartPole-v1", episodes, seed + 1000),
        callback_on_new_best=StopTrainingOnRewardThreshold(target),
        n_eval_episodes=episodes,
        eval_freq=interval // N_ENVS,
        verbose=0,
    )
    model.learn(BUDGET, tests)
    print(json.dumps({"stopped_by": "target_return" if tests.best_mean_reward >= target else None}))


if __name__ == "__main__":
    main()
