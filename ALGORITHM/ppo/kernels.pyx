"""An MLP actor-critic in float32: acting, values, the loss with its gradient, and Adam.

`torch_path.py` states the same arithmetic plainly. Shapes are the caller's to get right.
"""

import numpy as np

from libc.math cimport INFINITY, M_PI, expf, fabsf, logf, sqrt, sqrtf
from libc.stdint cimport uint8_t

from ALGORITHM.ppo.mlp cimport PITCH, TILE, Mlp

cdef enum:  # as in LOSS_NAMES
    POLICY_LOSS, VALUE_LOSS, ENTROPY, KL, CLIP_FRACTION

cdef float HALF_LOG_2PI = 0.5 * logf(2 * M_PI)


cdef inline Py_ssize_t tiles(Py_ssize_t n) noexcept nogil:
    return (n + TILE - 1) // TILE


cdef class Critic(Mlp):
    """Its inputs are a row of `obs`, then that row's env's row of `context`."""

    cdef void evaluate(
        self, const float[:, ::1] obs, const float[:, ::1] context, const Py_ssize_t *index, int n
    ) noexcept nogil:
        cdef int n_agents = obs.shape[0] // context.shape[0]
        self.gather(0, &obs[0, 0], obs.shape[1], index, n, 1)
        if context.shape[1]:
            self.gather(obs.shape[1], &context[0, 0], context.shape[1], index, n, n_agents)
        self.forward(n)

    def values(
        self,
        const Py_ssize_t[::1] index,
        const float[:, ::1] obs,
        const float[:, ::1] context,
        float[::1] out,
    ):
        cdef const Py_ssize_t *rows
        cdef Py_ssize_t tile
        cdef int n, s
        with nogil:
            for tile in range(tiles(index.shape[0])):
                rows, n = &index[tile * TILE], min(TILE, index.shape[0] - tile * TILE)
                self.evaluate(obs, context, rows, n)
                for s in range(n):
                    out[rows[s]] = self.head.out[s]

    def add_gradient(
        self,
        const Py_ssize_t[::1] index,
        const float[:, ::1] obs,
        const float[:, ::1] context,
        const float[::1] target,
        float weight,
        double[::1] totals,
    ):
        """Of `weight` times the summed squared error."""
        cdef const Py_ssize_t *rows
        cdef Py_ssize_t tile
        cdef int n, s
        cdef float error
        cdef double squares = 0
        with nogil:
            for tile in range(tiles(index.shape[0])):
                rows, n = &index[tile * TILE], min(TILE, index.shape[0] - tile * TILE)
                self.evaluate(obs, context, rows, n)
                for s in range(n):
                    error = self.head.out[s] - target[rows[s]]
                    squares += error * error
                    self.delta[s] = 2 * weight * error
                self.backward(n)
        totals[VALUE_LOSS] += squares


cdef class Actor(Mlp):
    """Its outputs are each head's logits, then the continuous values' means."""

    cdef const int[::1] choices
    cdef int n_heads, n_logits, n_values
    cdef const float[::1] log_std
    cdef float[::1] log_std_gradient
    # Of the sample in hand.
    cdef float[::1] probs, log_probs, entropies

    def __init__(self, list parameters, list gradients, str activation, scaler, choices):
        """The last of `parameters`, and of `gradients`, is the log standard deviations'."""
        last = len(parameters) - 1
        super().__init__(parameters[:last], gradients[:last], activation, scaler)
        self.log_std, self.log_std_gradient = parameters[last], gradients[last]
        self.choices = np.array(choices, np.intc)
        self.n_heads, self.n_logits, self.n_values = len(choices), sum(choices), len(self.log_std)
        self.probs, self.log_probs = np.zeros((2, self.n_logits), np.float32)
        self.entropies = np.zeros(self.n_heads, np.float32)

    cdef void softmax(self, const float *logits, const uint8_t *mask) noexcept nogil:
        """Fill `probs`, `log_probs` and `entropies`. Illegal choices get 0 in both arrays."""
        cdef int head, k, first = 0, end
        cdef float top, total, log_total, share, entropy
        for head in range(self.n_heads):
            end, top, total, entropy = first + self.choices[head], -INFINITY, 0, 0
            for k in range(first, end):
                self.log_probs[k] = logits[k * PITCH] if not mask or mask[k] else -INFINITY
                top = max(top, self.log_probs[k])
            for k in range(first, end):
                self.probs[k] = expf(self.log_probs[k] - top)
                total += self.probs[k]
            log_total, share = top + logf(total), 1 / total
            for k in range(first, end):
                self.probs[k] *= share
                self.log_probs[k] = self.log_probs[k] - log_total if not mask or mask[k] else 0
                entropy -= self.probs[k] * self.log_probs[k]
            self.entropies[head], first = entropy, end

    cdef float log_prob(self, const float *outputs, const float *action) noexcept nogil:
        """After `softmax`."""
        cdef int i, first = 0
        cdef float distance, total = 0
        for i in range(self.n_heads):
            total += self.log_probs[first + <int>action[i]]
            first += self.choices[i]
        for i in range(self.n_values):
            distance = self.distance(outputs, action, i)
            total -= distance * distance / 2 + self.log_std[i] + HALF_LOG_2PI
        return total

    cdef float distance(self, const float *outputs, const float *action, int i) noexcept nogil:
        """Of a continuous value from its mean, in standard deviations."""
        cdef float mean = outputs[(self.n_logits + i) * PITCH]
        return (action[self.n_heads + i] - mean) * expf(-self.log_std[i])

    cdef void choose(self, const float *outputs, const float *noise, float *action) noexcept nogil:
        """After `softmax`. Without noise, the likeliest action."""
        cdef int i, first = 0
        for i in range(self.n_heads):
            if noise:
                action[i] = draw(&self.probs[first], self.choices[i], noise[i])
            else:
                action[i] = likeliest(&self.probs[first], self.choices[i])
            first += self.choices[i]
        for i in range(self.n_values):
            action[self.n_heads + i] = outputs[(self.n_logits + i) * PITCH]
            if noise:
                action[self.n_heads + i] += expf(self.log_std[i]) * noise[self.n_heads + i]

    def act(
        self,
        const Py_ssize_t[::1] index,
        const float[:, ::1] obs,
        const uint8_t[:, ::1] mask,
        const float[:, ::1] noise,
        float[:, ::1] actions,
        float[::1] log_prob,
    ):
        cdef const Py_ssize_t *rows
        cdef Py_ssize_t tile, row
        cdef int n, s
        cdef const float *drawn = NULL
        with nogil:
            for tile in range(tiles(index.shape[0])):
                rows, n = &index[tile * TILE], min(TILE, index.shape[0] - tile * TILE)
                self.gather(0, &obs[0, 0], obs.shape[1], rows, n, 1)
                self.forward(n)
                for s in range(n):
                    row = rows[s]
                    self.softmax(self.head.out + s, &mask[row, 0] if mask.shape[1] else NULL)
                    if noise is not None:
                        drawn = &noise[row, 0]
                    self.choose(self.head.out + s, drawn, &actions[row, 0])
                    log_prob[row] = self.log_prob(self.head.out + s, &actions[row, 0])

    def add_gradient(
        self,
        const Py_ssize_t[::1] index,
        const float[:, ::1] obs,
        const uint8_t[:, ::1] mask,
        const float[:, ::1] actions,
        const float[::1] old_log_prob,
        const float[::1] advantage,
        float clip,
        float entropy_coef,
        float weight,
        double[::1] totals,
    ):
        """Of `weight` times the summed clipped loss, less the entropy bonus."""
        cdef const Py_ssize_t *rows
        cdef Py_ssize_t tile, row
        cdef int n, s
        cdef float change, slope
        with nogil:
            for tile in range(tiles(index.shape[0])):
                rows, n = &index[tile * TILE], min(TILE, index.shape[0] - tile * TILE)
                self.gather(0, &obs[0, 0], obs.shape[1], rows, n, 1)
                self.forward(n)
                for s in range(n):
                    row = rows[s]
                    self.softmax(self.head.out + s, &mask[row, 0] if mask.shape[1] else NULL)
                    change = self.log_prob(self.head.out + s, &actions[row, 0]) - old_log_prob[row]
                    slope = clipped_loss(change, advantage[row], clip, &totals[0])
                    totals[ENTROPY] += self.differentiate(
                        s, &actions[row, 0], weight * slope, weight * entropy_coef
                    )
                self.backward(n)

    cdef float differentiate(
        self, int s, const float *action, float slope, float bonus
    ) noexcept nogil:
        """Write the gradient of slope * log_prob - bonus * entropy, and return the entropy."""
        cdef float *delta = self.delta + s
        cdef int i, k, first = 0
        cdef float distance, entropy = 0
        for i in range(self.n_heads):
            for k in range(first, first + self.choices[i]):
                delta[k * PITCH] = self.probs[k] * (
                    bonus * (self.log_probs[k] + self.entropies[i]) - slope
                )
            delta[(first + <int>action[i]) * PITCH] += slope
            entropy += self.entropies[i]
            first += self.choices[i]
        for i in range(self.n_values):
            distance = self.distance(self.head.out + s, action, i)
            delta[(first + i) * PITCH] = slope * distance * expf(-self.log_std[i])
            self.log_std_gradient[i] += slope * (distance * distance - 1) - bonus
            entropy += self.log_std[i] + 0.5 + HALF_LOG_2PI
        return entropy


cdef inline float clipped_loss(
    float change, float advantage, float clip, double *totals
) noexcept nogil:
    """Add one sample to the totals, and return its loss's slope in the log-probability."""
    cdef float ratio = expf(change)
    cdef float plain = ratio * advantage
    cdef float clipped = min(max(ratio, 1 - clip), 1 + clip) * advantage
    totals[POLICY_LOSS] -= min(plain, clipped)
    totals[KL] += ratio - 1 - change
    totals[CLIP_FRACTION] += fabsf(ratio - 1) > clip
    return 0 if clipped < plain else -plain


cdef inline int draw(const float *probs, int count, float uniform) noexcept nogil:
    """A choice of probability 0 is never drawn."""
    cdef int k, choice = 0
    cdef float total = 0, so_far = 0
    for k in range(count):
        total += probs[k]
    for k in range(count - 1):
        so_far += probs[k]
        choice += so_far < (1 - uniform) * total
    return choice


cdef inline int likeliest(const float *probs, int count) noexcept nogil:
    cdef int k, best = 0
    for k in range(1, count):
        best = k if probs[k] > probs[best] else best
    return best


def adam_step(
    float[::1] weights,
    float[::1] gradient,
    float[::1] mean,
    float[::1] square,
    float max_norm,
    float clip_eps,
    double beta1,
    double beta2,
    float size,
    float eps,
):
    """As `ALGORITHM.common.optim.Adam.step`."""
    cdef Py_ssize_t i
    cdef double squares = 0
    cdef float shrink = 1, rate1 = 1 - beta1, rate2 = 1 - beta2
    if max_norm:
        for i in range(weights.shape[0]):
            squares += gradient[i] * gradient[i]
        shrink = min(1, max_norm / (sqrt(squares) + clip_eps))
    for i in range(weights.shape[0]):
        gradient[i] *= shrink
        mean[i] += rate1 * (gradient[i] - mean[i])
        square[i] += rate2 * (gradient[i] * gradient[i] - square[i])
    for i in range(weights.shape[0]):
        weights[i] -= size * mean[i] / (sqrtf(square[i]) + eps)
