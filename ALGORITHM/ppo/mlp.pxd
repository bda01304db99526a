cdef extern from "dense.h" nogil:
    enum: STRIP, TILE, PITCH, LINEAR, RELU, TANH
    ctypedef struct Layer:
        int inputs, outputs, activation
        const float *weight
        const float *bias
        float *weight_gradient
        float *bias_gradient
        float *source "in"
        float *out
    void layer_forward(const Layer *layer, int n)
    void layer_backward(const Layer *layer, float *delta, float *below, int n)
    void prefetch "__builtin_prefetch"(const void *address)


cdef class Mlp:
    cdef Layer *layers
    cdef Layer *head
    cdef int depth
    cdef float *delta  # a tile: the loss's gradient at the outputs
    cdef float *spare
    cdef const float[::1] mean, std
    cdef float limit
    cdef list kept

    cdef float *new_tile(self, int rows) except NULL
    cdef void gather(
        self, int first, const float *table, int width, const Py_ssize_t *index, int n, int share
    ) noexcept nogil
    cdef void forward(self, int n) noexcept nogil
    cdef void standardise(self, int n) noexcept nogil
    cdef void backward(self, int n) noexcept nogil
