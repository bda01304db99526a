"""Holds a mission to the contract of `Fold`, by playing it in several ways that must agree."""

import copy
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass

import numpy as np

from MISSION.rules import Rules
from RUNNER.studies.verify import in_python, values
from RUNNER.studies.verify.trial import Trial
from UTIL.errors import ResumeError
from UTIL.fold import Mission
from UTIL.pool.watch import Breach, Watch
from UTIL.spaces import EnvSpec
from UTIL.view import View

ENVS = range(8)
FEWEST_STEPS, ENOUGH_EPISODES = 100, 24
PROMISES = {
    "values": "Values are finite and within their spaces",
    "masks": "Masks leave a legal action",
    "endings": "Every life ends as terminated or truncated",
    "finals": "Final observations and states are written",
    "seed": "A seed repeats",
    "fold": "An env does not depend on the others in its fold",
    "pauses": "Paused envs stay put",
    "saving": "Saving and restoring changes nothing",
    "python": "Compiled, the rules give what they give in Python",
}


@dataclass(frozen=True)
class Finding:
    topic: str
    holds: bool | None  # None where it could not be checked
    detail: str = ""

    def __str__(self) -> str:
        mark = {True: "ok", False: "FAILED", None: "unchecked"}[self.holds]
        return f"{mark:<10} {PROMISES[self.topic]}{': ' * bool(self.detail)}{self.detail}."


def verify(mission: Mission, most_steps: int) -> tuple[str, list[Finding]]:
    """What was played, in words, and a finding for each promise."""
    with ExitStack() as stack:
        return _Inquiry(mission, mission.spec(), stack).run(most_steps)


class _Inquiry:
    def __init__(self, mission: Mission, spec: EnvSpec, stack: ExitStack) -> None:
        self._mission, self._spec, self._stack = mission, spec, stack
        self._breaches: list[Breach] = []
        self._unchecked: dict[str, str] = {}
        self._steps = self._episodes = 0

    def run(self, most_steps: int) -> tuple[str, list[Finding]]:
        first = self._first_trial(most_steps)
        if not self._episodes:
            reason = f"no episode ended in {self._steps:,} steps; raise --steps"
            self._unchecked |= dict.fromkeys(("endings", "finals"), reason)
        if not any(team.masked for team in self._spec.teams):
            self._unchecked["masks"] = "it has no masks"
        self._compare("seed", "made and reset again", self._again, first)
        if any(breach.topic == "seed" for breach in self._breaches):
            reason = "that takes a seed that repeats"
            self._unchecked |= dict.fromkeys(("fold", "saving", "pauses"), reason)
            self._with_pauses()
        else:
            self._compare("fold", "alone in a fold", self._alone, first)
            self._compare("pauses", "paused now and then", self._with_pauses, first)
            self._compare("saving", "saved and restored", self._restored, first)
        topics = list(PROMISES)
        if not (isinstance(self._mission, Rules) and getattr(self._mission.cfg, "compile", True)):
            topics.remove("python")
        elif text := in_python.first_difference(self._trial(), self._mission, self._steps):
            self._breaches.append(Breach("python", text))
        found = {breach.topic: breach.text for breach in reversed(self._breaches)}
        findings = [
            Finding(topic, False, found[topic])
            if topic in found
            else Finding(
                topic, topic not in self._unchecked or None, self._unchecked.get(topic, "")
            )
            for topic in topics
        ]
        played = (
            f"{self._steps:,} steps of {len(ENVS)} envs, in which {self._episodes:,} episodes ended"
        )
        return played, findings

    def _first_trial(self, most_steps: int) -> Trial:
        mission, spec = copy.copy(self._mission), self._spec
        values.watch_declared_spaces(mission, spec, self._breaches)
        trial = self._trial(mission=mission)
        arrays, finals = trial.arrays, values.FinalObservations()
        watch = Watch(spec, arrays, ENVS)
        scripts = {side: self._mission.script(spec, side) for side in range(len(spec.teams))}
        rng = np.random.default_rng(0)
        while self._steps < most_steps:
            self._breaches += values.wrong_values(spec, arrays)
            for side, script in scripts.items():
                view = View.of(arrays, side, rng, testing=True, greedy=True)
                if script and self._steps < FEWEST_STEPS:
                    self._breaches += values.wrong_script(script, spec.teams[side], view)
            if self._steps >= FEWEST_STEPS and self._episodes >= ENOUGH_EPISODES:
                break
            trial.step(watch.step)
            finals.see(watch.before, arrays)
            self._steps, self._episodes = self._steps + 1, self._episodes + int(arrays.done.sum())
        self._breaches += [*watch.breaches, *finals.breaches()]
        return trial

    def _compare(
        self, topic: str, how: str, play: Callable[[], Trial | None], first: Trial
    ) -> None:
        if (trial := play()) and (difference := trial.difference(first)):
            self._breaches.append(Breach(topic, f"{how}, {difference}"))

    def _again(self) -> Trial:
        """Tests reset the same envs again and again."""
        trial = self._played(self._trial(), min(self._steps, FEWEST_STEPS))
        trial.reset()
        return self._played(trial, self._steps)

    def _alone(self) -> Trial:
        return self._played(self._trial(ENVS[3:4]), self._steps)

    def _with_pauses(self) -> Trial:
        trial, rng = self._trial(), np.random.default_rng(0)
        watch = Watch(self._spec, trial.arrays, ENVS)
        for _ in range(self._steps):
            # As in a test, an env waits once its episode is over; and sometimes in mid-episode.
            trial.arrays.active[:] = (rng.random(len(ENVS)) < 0.8) & ~trial.arrays.done
            trial.arrays.active[0] = True
            trial.step(watch.step)
        self._breaches += watch.breaches
        return trial

    def _restored(self) -> Trial | None:
        trial = self._trial()
        for share in (0.31, 0.36, 0.33):
            self._played(trial, max(1, int(share * self._steps)))
            if not self._mission.exact_resume or (state := trial.fold.get_state()) is None:
                self._unchecked["saving"] = (
                    "it saves no state, so a resumed run starts new episodes"
                )
                return None
            trial, saved = self._trial(), trial
            try:
                trial.go_on_from(saved, state)
            except (ResumeError, NotImplementedError) as error:
                self._breaches.append(Breach("saving", f"set_state raised {error!r}"))
                return None
        return trial

    def _trial(self, env_ids: range = ENVS, mission: Mission | None = None) -> Trial:
        trial = Trial(mission or self._mission, self._spec, env_ids)
        self._stack.enter_context(closing(trial.fold))
        return trial

    def _played(self, trial: Trial, steps: int) -> Trial:
        for _ in range(steps):
            trial.step()
        return trial
