"""The actor and critic networks: what they read, their layers, and one or many for a team."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn

from ALGORITHM.common.nn.communication import TransformerBlock, who_hears
from ALGORITHM.common.nn.concentration import FocusEncoder, forecast_errors
from ALGORITHM.common.nn.distributions import ActionDistribution
from ALGORITHM.common.nn.encoders import make_encoder
from ALGORITHM.common.nn.network_settings import BY_ENTITY, EncoderKind
from ALGORITHM.common.nn.networks import (
    GRU,
    DenseEncoder,
    Encoder,
    has_hooks,
    mlp,
    orthogonal_init,
    with_norms,
)
from ALGORITHM.common.nn.normalisers import Normaliser, moments
from ALGORITHM.common.nn.own_network import OwnNetwork
from ALGORITHM.common.nn.rows import join_rows, split_rows
from ALGORITHM.common.on_policy.rollout import Numbers, Observations, Rollout
from ALGORITHM.common.on_policy.settings import ActorCriticSettings
from UTIL.errors import HookError
from UTIL.group import Group
from UTIL.spaces import ActionSpace, ObsSpace, TeamSpec

POLICY_GAIN = 0.01  # so that the first policy is close to uniform
THREAT_COEF = 0.1
LEAST_STD = 1e-3  # of a spread that depends on the state


def stock_encoder(space: ObsSpace, cfg: Any, kind: EncoderKind | None = None) -> Encoder:
    """The layers that the settings describe: rows [..., space.width] to [..., encoder.width]."""
    encoder = make_encoder(
        space, kind or cfg.encoder, cfg.hidden, cfg.activation, cfg.normalise_obs
    )
    return _finished(encoder, cfg)


def _finished(encoder: Encoder, cfg: Any) -> Encoder:
    orthogonal_init(encoder)
    if getattr(cfg, "layer_norm", False):
        encoder.layers = with_norms(encoder.layers)
    return encoder


def _head(cfg: ActorCriticSettings, inputs: int, outputs: int, gain: float) -> nn.Module:
    last = nn.Linear(inputs, outputs)
    orthogonal_init(last, gain)
    if not cfg.head_layer:
        return last
    hidden = mlp(inputs, [inputs], activation=cfg.activation)
    orthogonal_init(hidden)
    return nn.Sequential(*hidden, nn.LayerNorm(inputs), last)


@dataclass(frozen=True)
class InputRows:
    """A network's row: the agent's observation, a central critic's context, the agent's number.

    The context is the global state or, where there is none, who is present and what each observes.
    """

    team: TeamSpec
    agent_ids: bool
    keeps_entities: bool  # the number then follows the agent's own features, not the whole row
    central: bool = False
    state_width: int = 0

    @cached_property
    def ids_at(self) -> int | None:
        """Where the one-hot goes, unless that is after all the features."""
        entities = self.team.obs.entities
        inside = self.agent_ids and self.keeps_entities and not self.central
        return entities.own if entities and inside else None

    @cached_property
    def space(self) -> ObsSpace:
        own, n = self.team.obs, self.team.n_agents
        n_ids = n * self.agent_ids
        if self.central and self.state_width:
            return ObsSpace(own.features + self.state_width + n_ids, own.images)
        if self.central:
            return ObsSpace(own.features + n + n * own.features + n_ids, (1 + n) * own.images)
        if not n_ids:
            return own
        entities = None
        if own.entities and self.ids_at is not None:
            entities = replace(own.entities, own=own.entities.own + n_ids)
        parts = own.parts and (*own.parts, ("agent_id", n_ids))
        return replace(own, features=own.features + n_ids, entities=entities, parts=parts)

    def __call__(self, inputs: Observations | Rollout) -> Tensor:
        if not (self.central or self.agent_ids):
            return inputs.obs
        features, pixels = split_rows(inputs.obs, self.team.obs)
        at = features.shape[-1] if self.ids_at is None else self.ids_at
        parts = [features[..., :at]]
        if self.central:
            assert isinstance(inputs, Rollout)
            agents = features.shape[:-1]
            parts.append(inputs._context.to(features.dtype).expand(*agents, -1))
            if self.team.obs.images:
                pixels = torch.cat([pixels, inputs._context_pixels.expand(*agents, -1)], -1)
        if self.agent_ids:
            parts.append(self._one_hot(inputs.agents).to(features.dtype))
        return join_rows(torch.cat([*parts, features[..., at:]], -1), pixels)

    def central_moments(self, rollout: Rollout, group: Group) -> tuple[Tensor, Tensor, Tensor]:
        """Those of the rows' features, with each context read once, and not for every agent."""
        valid, features = rollout.valid, split_rows(rollout.obs, self.team.obs)[0]
        parts = [(features, valid), (rollout._context, valid.sum(-1))]
        if self.agent_ids:
            parts.append((self._one_hot(rollout.agents).float(), valid))
        found = (moments(part, times, group) for part, times in parts if part.shape[-1])
        counts, means, variances = zip(*found, strict=True)
        return counts[0], torch.cat(means), torch.cat(variances)

    def _one_hot(self, agents: Tensor) -> Tensor:
        return agents[..., None] == torch.arange(self.team.n_agents, device=agents.device)


class AgentNetwork(nn.Module):
    """An encoder, perhaps messages and a GRU, and heads for a policy, a value, or both."""

    def __init__(
        self,
        encoder: Encoder | OwnNetwork,
        cfg: ActorCriticSettings,
        action: ActionSpace | None,
        value: bool,
    ) -> None:
        super().__init__()
        self.encoder, self.gives_values = encoder, value
        self.messages = (
            TransformerBlock(encoder.width, cfg.activation) if cfg.communication else None
        )
        self.reach = cfg.position_features, cfg.neighbours
        self.memory = GRU(encoder.width, cfg.hidden[-1]) if cfg.recurrent else None
        self.width = (self.memory or encoder).width
        self.memory_widths = [getattr(encoder, "memory_width", 0), cfg.recurrent * self.width]
        if action:
            self.action = action
            self.policy_head = _head(
                cfg, self.width, sum(action.choices) + len(action.low), POLICY_GAIN
            )
            if cfg.state_dependent_std:
                self.std_head = nn.Linear(self.width, len(action.low))
                orthogonal_init(self.std_head, POLICY_GAIN)
                before_softplus = cfg.init_std + math.log(-math.expm1(-cfg.init_std))
                nn.init.constant_(self.std_head.bias, before_softplus)
            else:
                self.log_std = nn.Parameter(torch.full((len(action.low),), math.log(cfg.init_std)))
        if value and not isinstance(encoder, FocusEncoder):  # which has one of its own
            self.value_head = _head(cfg, self.width, 1, 1.0)

    def forward(
        self, rows: Tensor, valid: Tensor, resets: Tensor, memory: Tensor
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """Features [time, env, agent, width], the memory after each step, and any forecasts."""
        encoder, states, forecasts = self.encoder, [], None
        if self.memory_widths[0]:
            own_memory, memory = memory.split(self.memory_widths, -1)
            features, *states = encoder(rows, valid, own_memory, resets)
        elif isinstance(encoder, FocusEncoder):
            features, forecasts = encoder.forecast(rows)
        else:
            features = (
                encoder.encode(rows, valid) if isinstance(encoder, OwnNetwork) else encoder(rows)
            )
        features = self._hear(features, rows, valid)
        if self.memory:
            features = self.memory(features, memory, resets, valid)
            states.append(features)
        joined = torch.cat(states, -1) if len(states) > 1 else (states or [features[..., :0]])[0]
        return features, joined, forecasts

    def heads(self, features: Tensor) -> list[Tensor | None]:
        """The policy's outputs and the value, each None if this network has no such head."""
        heads = map(self._modules.get, ("policy_head", "value_head"))
        return [None if head is None else head(features) for head in heads]

    def log_std_at(self, features: Tensor) -> Tensor:
        """Of the continuous actions: [..., n] from [..., width], or [n] if no state changes it."""
        if not hasattr(self, "std_head"):
            return self.log_std
        return (nn.functional.softplus(self.std_head(features)) + LEAST_STD).log()

    def _hear(self, features: Tensor, rows: Tensor, valid: Tensor) -> Tensor:
        if not self.messages:
            return features
        space = getattr(self.encoder, "space", None)
        plain = split_rows(rows, space)[0] if space else rows
        return self.messages(features, features, who_hears(valid, plain, *self.reach))


class Outputs(NamedTuple):
    """Over the inputs' own first axes, [env, agent] or [time, env, agent]."""

    features: Tensor  # [..., width], what the heads read
    memory: Tensor  # [..., memory_width], after each step
    policy: ActionDistribution  # None from a critic
    values: Tensor  # in the critic's units; None from an actor without `share_encoder`


class TeamNetwork(nn.ModuleList):
    """One `AgentNetwork` for the whole team, or one for each agent."""

    def __init__(self, networks: Iterable[AgentNetwork], inputs: InputRows) -> None:
        super().__init__(networks)
        self.inputs = inputs
        first = next(self._each())
        self.width, self.gives_values = first.width, first.gives_values
        self.memory_width = sum(first.memory_widths)
        self.mixes_agents = bool(first.messages) or getattr(first.encoder, "mixes_agents", False)

    @property
    def needs_whole_teams(self) -> bool:
        return self.mixes_agents or len(self) > 1

    def of_agent(self, agent: int) -> "TeamNetwork":
        """That agent's own network, for inputs whose agent axis is 1 long."""
        return TeamNetwork([cast(AgentNetwork, self[agent])], self.inputs)

    def forward(self, inputs: Observations | Rollout, memory: Tensor) -> Outputs:
        one_step = inputs.valid.ndim == 2
        if memory.shape[-1] > self.memory_width:  # the rest is the learner's own
            memory = memory[..., : self.memory_width]
        # A minibatch gathers each tensor when it is asked for, so ask only for those in use.
        steps = (
            self.inputs(inputs),
            inputs.valid,
            inputs.resets if self.memory_width else inputs.valid,
        )
        whole = [*(x[None] if one_step else x for x in steps), memory]
        results = []
        for agent, network in enumerate(self._each()):
            own = whole
            if len(self) > 1:
                own = [*(x[:, :, agent, None] for x in whole[:3]), memory[:, agent, None]]
            features, states, forecasts = network(*own)
            if one_step:
                features, states = features[0], states[0]
                forecasts = None if forecasts is None else forecasts[0]
            results.append((features, states, forecasts, *network.heads(features)))
        features, states, forecasts, logits, values = map(_joined, zip(*results, strict=True))
        if forecasts is not None:
            values = forecasts[..., :1]
            if isinstance(inputs, Rollout) and forecasts.requires_grad:
                inputs._forecasts = forecasts
        policy: Any = None if logits is None else self._policy(logits, features, inputs)
        value: Any = None if values is None else values.squeeze(-1)
        return Outputs(features, states, policy, value)

    def policy(self, features: Tensor, mask: Tensor) -> ActionDistribution:
        """What a shared network's head makes of `features` [..., width] of your own."""
        network = next(self._each())
        logits, log_std = network.policy_head(features), network.log_std_at(features)
        legal = mask if mask.shape[-1] else None
        return ActionDistribution(self.inputs.team.action, logits, log_std, legal)

    def encoder_loss(self, minibatch: Rollout) -> tuple[Tensor | float, Numbers]:
        """What trains the concentration network's scores, once it has run on this minibatch."""
        if "_forecasts" not in minibatch._held:
            return 0.0, {}
        errors = forecast_errors(minibatch._forecasts, minibatch.targets, minibatch._steps_left)
        value_loss, threat_loss = map(minibatch.mean, errors)
        loss = THREAT_COEF * threat_loss + (0 if self.gives_values else value_loss)
        return loss, {"threat_loss": threat_loss}

    def update_statistics(self, rollout: Rollout, group: Group) -> None:
        """Teach the observation normalisers. Every rank makes the same exchanges."""
        networks = list(self._each())
        is_dense = self.inputs.central and type(networks[0].encoder) is DenseEncoder
        # Rows with a context can be as wide as the whole team's, so those go an agent at a time.
        apart = (self.inputs.central and not is_dense) or len(networks) > 1
        for agent in range(rollout.valid.shape[2] if apart else 1):
            own = partial(torch.narrow, dim=2, start=agent, length=1)
            part = rollout._narrowed(own) if apart else rollout
            encoder = networks[agent % len(networks)].encoder
            if not is_dense:
                encoder.update_statistics(self.inputs(part), part.valid, group)
            elif isinstance(encoder.scaler, Normaliser):
                encoder.scaler._merge(*self.inputs.central_moments(part, group))

    def parts_that_may_idle(self, name: str) -> dict[str, nn.Module]:
        """Those that a user's code could leave without a gradient, by their places."""
        parts = self.named_modules(prefix=name)
        return {place: part for place, part in parts if isinstance(part, OwnNetwork | FocusEncoder)}

    def has_users_code(self) -> bool:
        def is_ours(layer: nn.Module) -> bool:
            stock = type(layer).__module__.startswith(("torch.nn.", "ALGORITHM.common.", __name__))
            return stock and not isinstance(layer, OwnNetwork) and not has_hooks(layer)

        return not all(map(is_ours, self.modules()))

    def _each(self) -> Iterator[AgentNetwork]:
        return cast(Iterator[AgentNetwork], iter(self))

    def _policy(
        self, logits: Tensor, features: Tensor, inputs: Observations | Rollout
    ) -> ActionDistribution:
        team = self.inputs.team
        if len(self) > 1:
            by_agent = zip(self._each(), features.unbind(-2), strict=True)
            log_std = torch.stack([network.log_std_at(own) for network, own in by_agent], -2)
        else:
            log_std = next(self._each()).log_std_at(features)
        mask = inputs.mask if team.masked and inputs.mask.shape[-1] else None
        return ActionDistribution(team.action, logits, log_std, mask)


def team_network(learner: Any, hook: str) -> TeamNetwork:
    """A PPO's actor or its critic, around what `make_actor` or `make_critic` gives."""
    cfg, team, is_actor = learner.cfg, learner.setup.spec, hook == "make_actor"
    is_own = bool(cfg.network) or learner.overrides(hook)
    central = cfg.central_critic and not is_actor
    by_entity = is_own or cfg.encoder in BY_ENTITY
    inputs = InputRows(team, cfg.agent_ids, by_entity, central, learner.setup.state_width)

    def agent_network() -> AgentNetwork:
        if is_actor and not is_own and cfg.encoder == "concentration" and cfg.threat_head:
            sizes: Any = inputs.space.entities, cfg.hidden, cfg.activation, cfg.normalise_obs
            encoder: Any = _finished(FocusEncoder(*sizes), cfg)
        else:
            encoder = getattr(learner, hook)(inputs.space)
        if is_own:
            role = "actor" if is_actor else "critic"
            name = hook if learner.overrides(hook) else f"the {role}'s network"
            encoder = OwnNetwork(encoder, inputs.space, team.n_agents, cfg.normalise_obs, name)
            if encoder.mixes_agents and not cfg.share_weights:
                raise HookError(f"{encoder.label} mixes agents, so needs share_weights.")
        action = team.action if is_actor else None
        return AgentNetwork(encoder, cfg, action, value=cfg.share_encoder or not is_actor)

    count = 1 if cfg.share_weights else team.n_agents
    return learner.build(lambda: TeamNetwork([agent_network() for _ in range(count)], inputs))


def _joined(by_agent: Any) -> Any:
    """Along the agent axis, which is the last but one."""
    return by_agent[0] if len(by_agent) == 1 or by_agent[0] is None else torch.cat(by_agent, -2)
