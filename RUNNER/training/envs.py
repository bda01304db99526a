"""This rank's training envs with the teams on them: started afresh, or from a resume state."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import cast

import numpy as np
import torch

from RUNNER.config.run_config import RunConfig
from RUNNER.play.episodes import Episodes
from RUNNER.play.loop import Loop
from RUNNER.play.match import interested_agents, open_pool
from RUNNER.play.teams.team import LocalTeam
from RUNNER.play.teams.team_set import TeamSet
from RUNNER.records.formatting import counted
from RUNNER.records.progress import Progress
from RUNNER.training.device_loop import FALLBACK, DeviceLoop
from RUNNER.training.loop_choice import use_graphs
from UTIL.arrays import Arrays
from UTIL.errors import CompileError, EnvError, GraphError, ResumeError
from UTIL.group import Group
from UTIL.numerics.seeds import Stream, env_seeds, generator
from UTIL.pool import Pool
from UTIL.pool.regrouped import OWN_STATE_BYTES
from UTIL.spaces import Array
from UTIL.state import State
from UTIL.view import View


class TrainingEnvs:
    def __init__(
        self, config: RunConfig, team_set: TeamSet, group: Group, say: Callable[[str], None]
    ) -> None:
        self._config = config
        self._team_set = team_set
        self._group = group
        self._say = say
        self.loop: Loop | None = None  # stays None in an offline run
        self.device_loop: DeviceLoop | None = None  # while it stands in for `loop`
        self._why_afresh: str | None = None  # None if the envs go on where they stopped
        self._reasons: list[str] = []  # the same, of every rank that has one
        # Views of no envs, so that the teams can be saved even if the pool never starts.
        self._views = self._views_of(Arrays.allocate(config.spec, 0))

    def start(self, progress: Progress, saved: State | None, stop: Callable[[], bool]) -> None:
        self._progress = progress
        if not self._config.offline:
            self._open_loop(progress, saved and saved["pool"], stop)
        if saved:
            self._load(saved, progress)

    def move_to_device(self) -> None:
        assert self.loop
        teams, device = cast(list[LocalTeam], self._team_set.teams), self._team_set.devices[0]
        problem = None
        try:
            self.device_loop = DeviceLoop(
                self._config, self.loop, teams, device, self._group, self._say, self._progress
            )
        except (CompileError, GraphError, torch.OutOfMemoryError) as error:
            if self._config.run.device_loop is True:
                raise GraphError(f"device_loop is true, but {error}") from error
            problem = str(error).splitlines()[0].rstrip(".:")
        if problem := next(filter(None, self._group.gather(problem)), None):
            self.device_loop = None
            self._say(f"device_loop: {problem}. {FALLBACK}.")
            use_graphs(self._config, self._team_set, self._say)

    def leave_device(self) -> None:
        assert self.device_loop
        self.device_loop.hand_back()
        self.device_loop = None
        use_graphs(self._config, self._team_set, self._say)

    def close(self) -> None:
        if self.loop:
            self.loop.pool.close()

    def save(self) -> State:
        pairs = zip(self._team_set.teams, self._views, strict=True)
        device_loop = self.device_loop
        return {
            "pool": device_loop.store()
            if device_loop
            else self.loop and self.loop.pool.get_state(),
            "episodes": self.loop and self.loop.episodes.state_dict(),
            "teams": [team.save(view) for team, view in pairs],
        }

    def _open_loop(self, progress: Progress, state: State | None, stop: Callable[[], bool]) -> None:
        config, run = self._config, self._config.run
        pool = None
        if not config.mission.exact_resume:
            self._why_afresh = "The mission's exact_resume is off"
        elif not state:
            self._why_afresh = "The checkpoint could not hold the envs' own state"
        elif config.mission.exact_resume == "auto" and config.spec.unknown_code:
            self._why_afresh = (
                f"`exact_resume: true` would restore {config.spec.unknown_code} by repeating its "
                "recent steps, but that is unsafe if they write files or move hardware"
            )
        else:
            pool = self._restored_pool(state, stop)
        if pool is None:
            env_ids = self._group.share(run.num_threads)
            seeds = env_seeds(config.seed, Stream.TRAINING, env_ids, progress.starts)
            pool = self._new_pool(seeds, stop)
        self._reasons = [why for why in self._group.gather(self._why_afresh) if why]
        progress.starts += bool(self._reasons)
        episodes = Episodes(pool.arrays, interested_agents(config), align=run.align_episode)
        self._views = self._views_of(pool.arrays)
        teams, each = self._team_set.teams, self._team_set.each
        self.loop = Loop(pool, teams, self._views, episodes, self._say, each)
        self.loop.seconds = progress.seconds

    def _new_pool(self, seeds: Array, stop: Callable[[], bool]) -> Pool:
        with ExitStack() as on_error:
            env_ids = self._group.share(self._config.run.num_threads)
            config = replace(self._config, mission=self._config.mission.for_training())
            pool = on_error.enter_context(open_pool(config, env_ids, stop))
            if config.mission.curriculum:
                pool.count_env_steps(self._progress.env_steps, config.run.num_threads)
            pool.reset(seeds)
            on_error.pop_all()
        return pool

    def _restored_pool(self, state: State, stop: Callable[[], bool]) -> Pool | None:
        with ExitStack() as on_error:
            pool = on_error.enter_context(self._new_pool(state["seed"], stop))
            own = state["envs"][:, OWN_STATE_BYTES * bool(self._config.spec.native) :]
            if steps := self._config.mission._steps_to_replay(own):
                self._say(f"Playing {counted(steps, 'step')} again, for an exact resume.")
            try:
                pool.set_state(state)
            except (ResumeError, EnvError) as error:
                self._why_afresh = f"The envs cannot go on where they stopped: {error}"
                return None
            on_error.pop_all()
        return pool

    def _load(self, saved: State, progress: Progress) -> None:
        for team, state, view in zip(
            self._team_set.teams, saved["teams"], self._views, strict=True
        ):
            team.load(state, view)
        if not self.loop:
            return
        if not self._why_afresh:
            self.loop.episodes.load_state_dict(saved["episodes"])
            self.loop.episodes.choose_active()
            self.loop.refresh_views()
        elif progress.frames:
            self.loop.abandon(np.arange(len(self.loop.pool.env_ids)))
        if self._reasons and progress.frames:
            self._say(
                f"{self._reasons[0]}. So the envs start fresh episodes on new seeds, "
                "and the unfinished ones are dropped."
            )

    def _views_of(self, arrays: Arrays) -> list[View]:
        seed, rank = self._config.seed, self._group.rank
        return [
            View.of(
                arrays,
                team,
                generator(seed, Stream.TRAINING, team, rank),
                testing=False,
                greedy=False,
            )
            for team in range(len(self._config.teams))
        ]
