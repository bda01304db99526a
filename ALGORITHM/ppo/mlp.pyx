"""An MLP that runs forwards and backwards on a tile of samples at a time: see dense.h."""

import numpy as np

from cpython.mem cimport PyMem_Free, PyMem_Malloc


cdef float *address(float[::1] array):
    return &array[0]


cdef inline int padded(int n) noexcept nogil:
    return (n + STRIP - 1) // STRIP * STRIP


cdef class Mlp:
    """Reads the arrays that it is given in place. One thread may use it at a time.

    `parameters` is each layer's weight and bias, flattened; `gradients` matches it, and is added
    to. `scaler` is None, or the inputs' means, their spreads and the limit to clip at.
    """

    def __init__(self, list parameters, list gradients, str activation, scaler):
        self.kept = [parameters, gradients]
        self.depth = len(parameters) // 2
        self.layers = <Layer *>PyMem_Malloc(self.depth * sizeof(Layer))
        if not self.layers:
            raise MemoryError
        self.head = &self.layers[self.depth - 1]
        widths = [len(parameters[0]) // len(parameters[1]), *map(len, parameters[1::2])]
        cdef Layer *layer
        for i in range(self.depth):
            layer = &self.layers[i]
            layer.inputs, layer.outputs = widths[i], widths[i + 1]
            layer.activation = TANH if activation == "tanh" else RELU
            layer.weight, layer.bias = address(parameters[2 * i]), address(parameters[2 * i + 1])
            layer.weight_gradient = address(gradients[2 * i])
            layer.bias_gradient = address(gradients[2 * i + 1])
            layer.source = self.layers[i - 1].out if i else self.new_tile(layer.inputs)
            layer.out = self.new_tile(layer.outputs)
        self.head.activation = LINEAR
        self.delta, self.spare = self.new_tile(max(widths[1:])), self.new_tile(max(widths[1:]))
        self.mean, self.std, self.limit = scaler or (None, None, 0)

    def __dealloc__(self):
        PyMem_Free(self.layers)

    cdef float *new_tile(self, int rows) except NULL:
        """Aligned to a cache line."""
        self.kept.append(np.zeros(rows * PITCH + STRIP, np.float32))
        cdef size_t start = <size_t>address(self.kept[len(self.kept) - 1])
        return <float *>(start + -start % (STRIP * sizeof(float)))

    cdef void gather(
        self, int first, const float *table, int width, const Py_ssize_t *index, int n, int share
    ) noexcept nogil:
        """Fill inputs from `first` on, with rows that each serve `share` row numbers."""
        cdef float *tile = self.layers[0].source + first * PITCH
        cdef const float *rows[TILE]
        cdef const float **strip
        cdef int k, s, f
        for s in range(padded(n)):  # the padding repeats the last sample
            k = min(s, n - 1)
            rows[s] = table + (index[k] if share == 1 else index[k] // share) * width
            prefetch(rows[s])
            prefetch(rows[s] + width - 1)
        for k in range(padded(n) // STRIP):
            strip = rows + k * STRIP
            for f in range(width):
                for s in range(STRIP):
                    tile[f * PITCH + k * STRIP + s] = strip[s][f]

    cdef void forward(self, int n) noexcept nogil:
        cdef int i
        if self.limit:
            self.standardise(n)
        for i in range(self.depth):
            layer_forward(&self.layers[i], padded(n))

    cdef void standardise(self, int n) noexcept nogil:
        cdef float *row
        cdef float x, mean, std, limit = self.limit
        cdef int f, s
        for f in range(self.layers[0].inputs):
            row, mean, std = self.layers[0].source + f * PITCH, self.mean[f], self.std[f]
            for s in range(padded(n)):
                x = (row[s] - mean) / std
                row[s] = limit if x > limit else -limit if x < -limit else x

    cdef void backward(self, int n) noexcept nogil:
        """From the first `n` columns of `delta`."""
        cdef float *delta = self.delta
        cdef float *below = self.spare
        cdef int i, s
        for i in range(self.head.outputs):
            for s in range(n, padded(n)):
                delta[i * PITCH + s] = 0
        for i in range(self.depth - 1, -1, -1):
            layer_backward(&self.layers[i], delta, below if i else NULL, padded(n))
            delta, below = below, delta
