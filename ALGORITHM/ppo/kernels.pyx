"""An MLP actor-critic in float32: acting, values, the loss with its gradient, and Adam.

`torch_path.py` states the same arithmetic plainly. Shapes are the caller's to get right.
"""

import numpy as np

from libc.math cimport INFINITY, M_PI, expf, fabsf, logf, sqrt, sqrtf
from libc.stdint cimport uint8_t

from ALGORITHM.ppo.mlp cimport PITCH, TILE, Mlp
from ALGORITHM.ppo.relay cimport Relay

cdef enum:  # as in LOSS_NAMES
    POLICY_LOSS, VALUE_LOSS, ENTROPY, KL, CLIP_FRACTION

cdef float HALF_LOG_2PI = 0.5 * logf(2 * M_PI)


cdef inline Py_ssize_t tiles(Py_ssize_t n) noexcept nogil:
    return (n + TILE - 1) // TILE


cdef class Samples:
    """The arrays of a `Batch`, for threads that do not hold the GIL."""

    cdef const float[:, ::1] obs, context, actions
    cdef const uint8_t[:, ::1] mask
    cdef const float[::1] log_prob, advantage, target

    def __init__(self, batch):
        self.obs, self.context = batch.obs.numpy(), batch.context.numpy()
        self.mask, self.actions = batch.mask.numpy().view(np.uint8), batch.actions.numpy()
        self.log_prob, self.advantage = batch.log_prob.numpy(), batch.advantage.numpy()
        self.target = batch.target.numpy()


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

    cdef void add_gradient(
        self, Samples batch, const Py_ssize_t *rows, int n, float weight, double *totals
    ) noexcept nogil:
        """Of `weight` times the summed squared error of one tile."""
        cdef int s
        cdef float error
        self.evaluate(batch.obs, batch.context, rows, n)
        for s in range(n):
            error = self.head.out[s] - batch.target[rows[s]]
            totals[VALUE_LOSS] += error * error
            self.delta[s] = 2 * weight * error
        self.backward(n)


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

    cdef void add_gradient(
        self,
        Samples batch,
        const Py_ssize_t *rows,
        int n,
        float clip,
        float entropy_coef,
        float weight,
        double *totals,
    ) noexcept nogil:
        """Of `weight` times one tile's summed clipped loss, less the entropy bonus."""
        cdef const float *action
        cdef Py_ssize_t row
        cdef int s
        cdef float change, slope
        self.gather(0, &batch.obs[0, 0], batch.obs.shape[1], rows, n, 1)
        self.forward(n)
        for s in range(n):
            row = rows[s]
            action = &batch.actions[row, 0]
            self.softmax(self.head.out + s, &batch.mask[row, 0] if batch.mask.shape[1] else NULL)
            change = self.log_prob(self.head.out + s, action) - batch.log_prob[row]
            slope = clipped_loss(change, batch.advantage[row], clip, totals)
            totals[ENTROPY] += self.differentiate(s, action, weight * slope, weight * entropy_coef)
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


cdef class Gradients(Relay):
    """One update's loss. Each share has kernels of its own, and a row of `totals`."""

    cdef Samples batch
    cdef object actors, critics  # [share][tower]; they own what `kernels` points to
    cdef size_t[:, :, ::1] kernels
    cdef double[:, ::1] totals
    cdef double clip, value_coef, entropy_coef
    # Of the minibatch in hand.
    cdef const Py_ssize_t[::1] rows, bounds
    cdef double weight

    def __init__(self, actors, critics, batch, objective, totals):
        super().__init__(len(actors))
        self.actors, self.critics = actors, critics
        addresses = [[list(map(id, share)) for share in role] for role in (actors, critics)]
        self.kernels = np.array(addresses, np.uintp)
        self.batch, self.totals = Samples(batch), totals
        self.clip, self.value_coef, self.entropy_coef = objective

    def add(self, list pieces, double weight):
        """`pieces` holds the row numbers of each share's each tower, share by share."""
        cdef int used = len(pieces) // self.kernels.shape[2]
        self.rows, self.weight = np.concatenate(pieces), weight
        self.bounds = np.cumsum([0, *map(len, pieces)])
        with nogil:
            self.run(used)

    cdef void work(self, int share) noexcept nogil:
        cdef Py_ssize_t tower, first, end, n_towers = self.kernels.shape[2]
        cdef double *totals = &self.totals[share, 0]
        cdef const Py_ssize_t *rows
        cdef int n
        for tower in range(n_towers):
            first = self.bounds[share * n_towers + tower]
            end = self.bounds[share * n_towers + tower + 1]
            while first < end:
                rows, n = &self.rows[first], min(TILE, end - first)
                (<Actor><void *>self.kernels[0, share, tower]).add_gradient(
                    self.batch, rows, n, self.clip, self.entropy_coef, self.weight, totals
                )
                (<Critic><void *>self.kernels[1, share, tower]).add_gradient(
                    self.batch, rows, n, self.weight * self.value_coef, totals
                )
                first += n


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
