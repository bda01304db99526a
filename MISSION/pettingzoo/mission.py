"""`pettingzoo->MODULE_OR_ID`: any parallel PettingZoo env."""

from typing import Any

import numpy as np
from gymnasium import spaces

from MISSION.adapter.driver import Agent, ByAgent, Driver, Step, obs_and_info
from MISSION.adapter.making import construct, needing_packages
from MISSION.adapter.mission import AdapterSettings, PythonMission
from MISSION.pettingzoo.names import find_maker
from MISSION.pettingzoo.teams import form_teams
from UTIL.errors import ConfigError
from UTIL.spaces import Array, EnvSpec


class ScenarioConfig(AdapterSettings):
    # Each team's agents, by name, prefix or pattern; by default, a team for each name prefix.
    teams: list[Any] | dict[str, Any] | None = None
    use_state: bool = True  # Read the env's state(), if it has one, for central critics.


class PettingZooMission(PythonMission):
    def make_driver(self, env_id: int, spec: EnvSpec | None) -> Driver:
        with needing_packages(self.name):
            env = construct(
                lambda **kw: find_maker(self.name)(**kw), self.cfg.env_kwargs, self.rendering
            )
        if hasattr(env, "agent_iter") or not getattr(env, "possible_agents", None):
            raise ConfigError(f"{self.name} must be a parallel env that lists its possible_agents")
        return ParallelDriver(env, self.cfg)


class ParallelDriver(Driver):
    def __init__(self, env: Any, cfg: ScenarioConfig) -> None:
        super().__init__(env)
        self.teams = form_teams(env.possible_agents, cfg.teams)
        self._use_state = cfg.use_state and hasattr(env, "state")

    def spaces(self, agent: Agent) -> tuple[spaces.Space[Any], spaces.Space[Any]]:
        return self.env.observation_space(agent), self.env.action_space(agent)

    def reset(self, seed: int | None) -> tuple[ByAgent, ByAgent]:
        obs, infos = obs_and_info(self.env.reset(seed=seed))
        self.agents = self.env.agents
        return obs, infos

    def step(self, actions: ByAgent) -> Step:
        outcome: Step = self.env.step(actions)
        self.agents = self.env.agents
        return outcome

    def state(self) -> Array | None:
        try:
            state = self.env.state() if self._use_state else None
        except NotImplementedError:
            return None
        if isinstance(state, dict | tuple) and hasattr(self.env, "state_space"):
            state = spaces.flatten(self.env.state_space, state)
        return None if state is None else _flat(state)


def _flat(state: Any) -> Array:
    if not isinstance(state, dict | tuple):
        return np.ravel(state)
    return np.hstack(
        [_flat(part) for part in (state.values() if isinstance(state, dict) else state)]
    )
