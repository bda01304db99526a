"""Return estimators: pure functions of numpy arrays or of tensors, all [time, ...].

    next_value  the value of where step t led: of the final observation, at a time limit
    discount    gamma, or 0 where step t terminated
    continues   bool: step t + 1 belongs to the same trajectory. The last step's is not read.
    waiting     bool: another's turn, which returns pass over. Its other arguments are 0 there.

Every number must be finite, also in rows that the caller will mask out.
"""

from typing import Any, TypeVar

from torch import Tensor

from ALGORITHM.common.learning.scan import scan_back
from ALGORITHM.engine import on_host
from UTIL.spaces import Array

X = TypeVar("X", Array, Tensor)


def discounted_sums(terms: X, decay: X) -> X:
    """`sums[t] = terms[t] + decay[t] * sums[t + 1]`, with nothing after the last step."""
    sums = terms * 1
    if not _scan_compiled(sums, decay):
        for t in reversed(range(len(terms) - 1)):
            sums[t] += decay[t] * sums[t + 1]
    return sums


def _scan_compiled(sums: Any, decay: Any) -> bool:
    """The same loop, if both are plain floats of one shape and type in the host's memory."""
    tensors: list[Any] = [x for x in (sums, decay) if isinstance(x, Tensor)]
    if any(x.requires_grad or not on_host(x) for x in tensors):
        return False
    out, factors = (x.numpy() if isinstance(x, Tensor) else x for x in (sums, decay))
    alike = out.shape == factors.shape and out.dtype == factors.dtype
    if not (alike and out.size and out.dtype.char in "fd" and out.flags.c_contiguous):
        return False
    scan_back(out.reshape(len(out), -1), factors.reshape(len(out), -1))
    return True


def gae(
    reward: X,
    value: X,
    next_value: X,
    discount: X,
    continues: X,
    lam: float,
    waiting: X | bool = False,
) -> X:
    """Generalised advantage estimates (Schulman et al., 2016).

    Arguments and result are arrays or tensors [time, ...]. `next_value` is the value of where each
    step led, `discount` is gamma or 0 at a termination, and `continues` is true where the next step
    belongs to the same trajectory. Returns pass over steps that are `waiting`.

        r = rollout
        advantages = gae(r.rewards, r.values, r.next_values, r.discounts, r.continues, 0.95)
    """
    errors = reward + discount * next_value - value
    return discounted_sums(errors, lam * discount * continues + waiting)


def td_lambda(reward: X, next_value: X, discount: X, continues: X, lam: float) -> X:
    """Lambda-returns: one-step targets at `lam` 0, and whole returns at 1.

    Arguments and result are [time, ...], as in `gae`.
    """
    decay = lam * discount * continues
    decay[-1] *= 0
    return discounted_sums(reward + (discount - decay) * next_value, decay)


def vtrace(
    reward: X,
    value: X,
    next_value: X,
    discount: X,
    continues: X,
    ratio: X,
    lam: float = 1.0,
    max_rho: float = 1.0,
    max_c: float = 1.0,
    waiting: X | bool = False,
) -> tuple[X, X]:
    """Value targets and policy-gradient advantages (Espeholt et al., 2018).

    `ratio` is each action's probability under the learner over that under the policy that took it.

    The other arguments and both results are [time, ...], as in `gae`.
    """
    rho = ratio.clip(None, max_rho)
    decay = lam * discount * continues
    errors = reward + discount * next_value - value
    corrections = discounted_sums(rho * errors, decay * ratio.clip(None, max_c) + waiting)
    errors[:-1] += decay[:-1] * corrections[1:]
    return value + corrections, rho * errors
