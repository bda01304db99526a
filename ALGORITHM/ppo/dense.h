/* The arithmetic of dense layers, on tiles of samples that stay in cache.
 *
 * A tile is feature-major: row f holds feature f of up to TILE samples, and rows are PITCH floats
 * apart. Vectors run along the samples, so layers may have any width and torch's weights are read
 * as they lie. `n`, the number of samples, is always a multiple of STRIP.
 */
#include <stddef.h>

/* Unlike the missions, a learner need only repeat itself on one machine, so it may fuse. */
#if defined(__clang__)
#pragma clang fp contract(fast)
#elif defined(__GNUC__)
#pragma GCC optimize("fp-contract=fast")
#endif

enum {
    LANES = 8,
    STRIP = 2 * LANES,
    TILE = 256,
    PITCH = TILE + STRIP, /* no power of two, or a column would fill a few cache sets only */
};
enum { LINEAR, RELU, TANH };

typedef struct {
    int inputs, outputs, activation;
    const float *weight, *bias; /* [outputs][inputs] and [outputs] */
    float *weight_gradient, *bias_gradient;
    float *in, *out; /* tiles */
} Layer;

typedef float vec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef float half_vec __attribute__((vector_size(2 * LANES)));

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 8")

/* ROWS rows of out = bias + a x. Six rows by two vectors fill AVX2's registers. */
INLINE void product_rows(const int ROWS, const float *a, ptrdiff_t a_row, ptrdiff_t a_column,
                         const float *bias, const float *x, int depth, float *out) {
    vec left[6], right[6];
    UNROLLED for (int r = 0; r < ROWS; r++) left[r] = right[r] = (vec){0} + (bias ? bias[r] : 0);
    for (int k = 0; k < depth; k++, x += PITCH, a += a_column) {
        vec x_left = *(const vec *)x, x_right = *(const vec *)(x + LANES);
        UNROLLED for (int r = 0; r < ROWS; r++) {
            left[r] += a[r * a_row] * x_left;
            right[r] += a[r * a_row] * x_right;
        }
    }
    UNROLLED for (int r = 0; r < ROWS; r++) {
        *(vec *)(out + r * PITCH) = left[r];
        *(vec *)(out + r * PITCH + LANES) = right[r];
    }
}

/* out[r] = bias[r] + the sum over k of a[r * a_row + k * a_column] * x[k]. bias may be NULL. */
INLINE void product(const float *a, ptrdiff_t a_row, ptrdiff_t a_column, const float *bias,
                    const float *x, int depth, float *out, int rows, int n) {
#define BLOCKS(ROWS)                                                                               \
    for (; r + ROWS <= rows; r += ROWS)                                                            \
    product_rows(ROWS, a + r * a_row, a_row, a_column, bias ? bias + r : NULL, x + s, depth,       \
                 out + r * PITCH + s)
    for (int s = 0; s < n; s += STRIP) {
        int r = 0;
        BLOCKS(6);
        BLOCKS(4);
        BLOCKS(2);
        BLOCKS(1);
    }
#undef BLOCKS
}

INLINE float total(const vec *v) {
    union {
        vec whole;
        half_vec halves[2];
    } parts = {*v};
    half_vec h = parts.halves[0] + parts.halves[1];
    return (h[0] + h[2]) + (h[1] + h[3]);
}

/* gradient[r][c] += delta[r] . x[c], for a block of ROWS by COLUMNS. */
INLINE void dots(const int ROWS, const int COLUMNS, const float *delta, const float *x, int n,
                 float *gradient, int inputs) {
    vec sums[4][3] = {{{0}}};
    for (int s = 0; s < n; s += LANES) {
        vec column[3];
        UNROLLED for (int c = 0; c < COLUMNS; c++) column[c] = *(const vec *)(x + c * PITCH + s);
        UNROLLED for (int r = 0; r < ROWS; r++) {
            vec row = *(const vec *)(delta + r * PITCH + s);
            UNROLLED for (int c = 0; c < COLUMNS; c++) sums[r][c] += row * column[c];
        }
    }
    UNROLLED for (int r = 0; r < ROWS; r++)
        UNROLLED for (int c = 0; c < COLUMNS; c++) gradient[r * inputs + c] += total(&sums[r][c]);
}

INLINE void add_gradient_rows(const int ROWS, const Layer *layer, int r, const float *delta,
                              int n) {
    int inputs = layer->inputs, c = 0;
    float *gradient = layer->weight_gradient + (ptrdiff_t)r * inputs;
    delta += r * PITCH;
    for (; c + 3 <= inputs; c += 3)
        dots(ROWS, 3, delta, layer->in + c * PITCH, n, gradient + c, inputs);
    for (; c < inputs; c++) dots(ROWS, 1, delta, layer->in + c * PITCH, n, gradient + c, inputs);
    for (int i = 0; i < ROWS; i++) {
        vec sum = {0};
        for (int s = 0; s < n; s += LANES) sum += *(const vec *)(delta + i * PITCH + s);
        layer->bias_gradient[r + i] += total(&sum);
    }
}

/* A minimax rational fit on [-9, 9], exact to float rounding. NaN stays NaN. */
INLINE float fitted_tanh(float x) {
    x = x > 9.0f ? 9.0f : x;
    x = x < -9.0f ? -9.0f : x;
    float s = x * x;
    float p = ((1.341982495e-8f * s + 2.066126468e-5f) * s + 3.498996202e-3f) * s + 0.1338398038f;
    float q = ((7.804730594e-7f * s + 3.291038580e-4f) * s + 2.589020685e-2f) * s + 0.4671730186f;
    return x * (p * s + 1.0f) / (q * s + 1.0f);
}

INLINE void forward(const Layer *layer, int n) {
    product(layer->weight, layer->inputs, 1, layer->bias, layer->in, layer->inputs, layer->out,
            layer->outputs, n);
    for (int r = 0; r < layer->outputs; r++) {
        float *y = layer->out + r * PITCH;
        if (layer->activation == TANH)
            for (int s = 0; s < n; s++) y[s] = fitted_tanh(y[s]);
        else if (layer->activation == RELU)
            for (int s = 0; s < n; s++) y[s] = y[s] < 0 ? 0 : y[s];
    }
}

/* From the loss's gradient at the layer's output, in `delta`, add to the weights' gradients, and
 * write the gradient at its input to `below` unless that is NULL. */
INLINE void backward(const Layer *layer, float *delta, float *below, int n) {
    int r;
    for (r = 0; r < layer->outputs; r++) {
        const float *restrict y = layer->out + r * PITCH;
        float *restrict d = delta + r * PITCH;
        if (layer->activation == TANH)
            for (int s = 0; s < n; s++) d[s] *= 1.0f - y[s] * y[s];
        else if (layer->activation == RELU)
            for (int s = 0; s < n; s++) d[s] = y[s] > 0 ? d[s] : 0;
    }
    for (r = 0; r + 4 <= layer->outputs; r += 4) add_gradient_rows(4, layer, r, delta, n);
    for (; r < layer->outputs; r++) add_gradient_rows(1, layer, r, delta, n);
    if (below)
        product(layer->weight, 1, layer->inputs, NULL, delta, layer->outputs, below, layer->inputs,
                n);
}

/* On x86 the same code is compiled twice, and the processor picks at run time. */
#if defined(__x86_64__)
#define WIDE static __attribute__((target("avx2,fma")))
#define HAS_WIDE (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#else
#define WIDE static
#define HAS_WIDE 1
#endif

WIDE void forward_wide(const Layer *layer, int n) { forward(layer, n); }

WIDE void backward_wide(const Layer *layer, float *delta, float *below, int n) {
    backward(layer, delta, below, n);
}

static inline void layer_forward(const Layer *layer, int n) {
    if (HAS_WIDE) forward_wide(layer, n);
    else forward(layer, n);
}

static inline void layer_backward(const Layer *layer, float *delta, float *below, int n) {
    if (HAS_WIDE) backward_wide(layer, delta, below, n);
    else backward(layer, delta, below, n);
}
