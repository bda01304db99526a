"""Agents cover as many landmarks without colliding: mpe2's simple_spread."""

import numpy as np

from MISSION.compiled.mission import CompiledMission, World, entity_rows
from MISSION.compiled.shapes import points, shapes
from MISSION.sr_tasks.assignment import assigned_offsets
from UTIL.scene import Scene
from UTIL.settings import Count, Fraction, MissionSettings
from UTIL.spaces import ActionSpace, Array, EnvSpec, ObsSpace, TeamSpec
from UTIL.view import Script, View

AGENT_RADIUS = 0.15
COVER_RADIUS = 0.1
DT, DAMPING, THRUST = 0.1, 0.25, 5.0
MOVES = np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]], np.float32)
OWN_WIDTH = 4  # velocity, then position


class ScenarioConfig(MissionSettings):
    n_agent: Count = 3  # Agents, and as many landmarks.
    local_ratio: Fraction = 0.5  # The weight of own collisions in the reward; the rest is coverage.
    MaxEpisodeStep: Count = 25  # Steps in an episode.
    continuous_actions: bool = False  # Five throttles from 0 to 1, in place of one choice of five.
    entity_observations: bool = False  # Lay rows out for the attention encoder, not as mpe2 does.


class Spread(CompiledMission):
    kernel_module = "MISSION.sr_tasks.spread_kernel"

    def spec(self) -> EnvSpec:
        n, moves = self.cfg.n_agent, len(MOVES)
        obs = ObsSpace(6 * n, layout=(6 * n,))
        if self.cfg.entity_observations:
            obs = entity_rows(OWN_WIDTH, (n, 3), (n - 1, 3))
        action = ActionSpace((moves,))
        if self.cfg.continuous_actions:
            action = ActionSpace(low=(0.0,) * moves, high=(1.0,) * moves)
        return EnvSpec(
            teams=(TeamSpec("agent", n, obs, action),),
            state_width=6 * n,
            stat_names=("covered", "collisions"),
            has_wins=False,
        )

    def script(self, spec: EnvSpec, team: int) -> Script:
        return self._coast_onto_landmarks

    def _coast_onto_landmarks(self, view: View) -> Array:
        """Share the landmarks out, and push until coasting would end on one's own."""
        n, width = self.cfg.n_agent, 2 + self.cfg.entity_observations
        landmarks = view.obs[..., OWN_WIDTH : OWN_WIDTH + n * width].reshape(-1, n, n, width)
        coasting = view.obs[..., :2] * (DT / DAMPING)
        miss = assigned_offsets(landmarks[..., -2:]) - coasting
        pushes = miss @ MOVES.T / (THRUST * DT * DT / DAMPING)  # that it takes, in each direction
        if self.cfg.continuous_actions:
            return pushes.clip(0, 1)
        pushes[..., 0] = 0.5  # less than half a push is better left out
        return pushes.argmax(-1, keepdims=True).astype(np.int32)

    def scene(self, world: World) -> Scene:
        agents, marks = world["positions"], world["landmarks"]
        gaps = np.hypot(agents["x"][:, None] - marks["x"], agents["y"][:, None] - marks["y"])
        covered = gaps.min(0) < COVER_RADIUS
        rings, ring = points(marks["x"], marks["y"], 0.002), 1.25 * AGENT_RADIUS
        bodies = points(agents["x"], agents["y"], AGENT_RADIUS)
        return Scene(
            extent=1.4,
            shapes=[
                shapes("agents", "sphere", 0, bodies, AGENT_RADIUS),
                shapes("landmark", "ring", "#e0a040", rings, ring * ~covered),
                shapes("covered", "ring", "#4cb87a", rings, ring * covered),
            ],
            caption=f"{covered.sum()} of {len(marks)} covered",
        )
