"""The peer's side: PPO on JaxMARL's spread, with rollout and update in one jitted call."""

import os
from collections.abc import Callable
from itertools import pairwise
from typing import Any

GAMMA, LAMBDA, CLIP = 0.99, 0.95, 0.2


def spread(
    n_envs: int, steps: int, epochs: int, minibatches: int, hidden: list[int], threads: int
) -> tuple[Callable[[], None], int]:
    if threads == 1:
        os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"
    import jax
    import jax.numpy as jnp
    import jaxmarl
    import optax

    env = jaxmarl.make("MPE_simple_spread_v3")
    optimiser = optax.chain(optax.clip_by_global_norm(0.5), optax.adam(1e-3, eps=1e-5))

    def team(by_agent: dict[str, Any]) -> Any:
        return jnp.stack([by_agent[agent] for agent in env.agents], 1)

    def mlp(layers: Any, x: Any) -> Any:
        for weight, bias in layers[:-1]:
            x = jnp.tanh(x @ weight + bias)
        return x @ layers[-1][0] + layers[-1][1]

    def chosen(log_probs: Any, action: Any) -> Any:
        return jnp.take_along_axis(log_probs, action[..., None], -1)[..., 0]

    def play(carry: Any, key: Any) -> Any:
        actor, obs, state = carry
        keys = jax.random.split(key, n_envs + 1)
        log_probs = jax.nn.log_softmax(mlp(actor, obs))
        action = jax.random.categorical(keys[0], log_probs)
        actions = dict(zip(env.agents, action.T, strict=True))
        seen, state, reward, done, _ = jax.vmap(env.step)(keys[1:], state, actions)
        step = obs, action, chosen(log_probs, action), team(reward), team(done)
        return (actor, team(seen), state), step

    def loss(params: Any, obs: Any, action: Any, old: Any, advantage: Any, target: Any) -> Any:
        log_probs = jax.nn.log_softmax(mlp(params[0], obs))
        ratio = jnp.exp(chosen(log_probs, action) - old)
        surrogate = jnp.minimum(ratio * advantage, ratio.clip(1 - CLIP, 1 + CLIP) * advantage)
        entropy = -(jnp.exp(log_probs) * log_probs).sum(-1)
        error = mlp(params[1], obs)[:, 0] - target
        return (0.5 * error**2 - surrogate - 0.01 * entropy).mean()

    def descend(carry: Any, minibatch: Any) -> Any:
        params, moments = carry
        changes, moments = optimiser.update(jax.grad(loss)(params, *minibatch), moments)
        return (optax.apply_updates(params, changes), moments), None

    @jax.jit
    def update(params: Any, moments: Any, obs: Any, state: Any, key: Any) -> Any:
        keys = jax.random.split(key, 1 + steps + epochs)
        (_, obs, state), rollout = jax.lax.scan(play, (params[0], obs, state), keys[1 : 1 + steps])
        seen, action, log_prob, reward, done = rollout
        values = mlp(params[1], jnp.concatenate([seen, obs[None]]))[..., 0]
        discount = GAMMA * ~done
        terms = reward + discount * values[1:] - values[:-1], LAMBDA * discount
        _, advantage = jax.lax.scan(
            lambda later, term: (term[0] + term[1] * later,) * 2, 0 * reward[0], terms, reverse=True
        )
        standard = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        batch = seen, action, log_prob, standard, advantage + values[:-1]
        orders = jax.vmap(lambda k: jax.random.permutation(k, action.size))(keys[1 + steps :])
        index = orders.reshape(epochs * minibatches, -1)
        shuffled = [x.reshape(-1, *x.shape[3:])[index] for x in batch]
        (params, moments), _ = jax.lax.scan(descend, (params, moments), shuffled)
        return params, moments, obs, state, keys[0]

    key = jax.random.PRNGKey(0)
    seen, state = jax.vmap(env.reset)(jax.random.split(key, n_envs))
    obs, init = team(seen), jax.nn.initializers.orthogonal()
    params = [
        [(init(key, shape), jnp.zeros(shape[1])) for shape in pairwise([obs.shape[-1], *hidden, n])]
        for n in (env.action_space(env.agents[0]).n, 1)
    ]
    carry = [params, optimiser.init(params), obs, state, key]

    def step() -> None:
        carry[:] = jax.block_until_ready(update(*carry))

    step()  # its first results may have other types than these, and so compile once more
    return step, n_envs * steps
