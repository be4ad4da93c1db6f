/* Computes LANES rows at once. With one lane this is plain C99; more need the vectors of GCC or Clang. */

#include <math.h>
#include <stddef.h>
#include <stdint.h>

$sizes

#if LANES == 1
typedef float real;
#define LANE(x, i) (x)
#define SPLAT(x) (x)
#define CALLED
#else
typedef float real __attribute__((vector_size(4 * LANES)));
#define LANE(x, i) (x)[i]
#define SPLAT(x) ((x) - (real){0})
#define CALLED __attribute__((noinline)) /* halves the time to compile */
#endif

#define EACH_LANE(name, arguments, value) \
    CALLED static real name arguments { for (int i = 0; i < LANES; i++) LANE(a, i) = value; return a; }

/* x within +-bound, even if it is NaN. Comparing bits keeps loops over it vectorised under any flags. */
static inline float clipped(float x, float bound)
{
    union { float value; int32_t bits; } result = {x}, most = {bound};
    const int32_t size = result.bits & INT32_MAX;
    result.bits = (result.bits & INT32_MIN) | (size < most.bits ? size : most.bits);
    return result.value;
}

/* exp(x) for x clipped to +-30, to float precision. Unlike expf, loops over it vectorise. */
static inline float clipped_exp(float x)
{
    x = clipped(x, 30);
    const int32_t doublings = (int32_t)(x * 1.44269504f + 127.5f) - 127;
    const float r = x - 0.693147181f * (float)doublings;
    const union { int32_t bits; float value; } power = {(doublings + 127) << 23};
    const float s = r * r;
    return power.value * (1 + r + s * (1 / 2.f + r * (1 / 6.f) + s * (1 / 24.f + r * (1 / 120.f) + s * (1 / 720.f))));
}

/* sin(x + shift * pi), likewise. Whole half turns are taken off in double precision. Adding 0 * x, here
   and below, brings back a NaN that the clipping has lost. */
static inline float shifted_sin(float x, double shift)
{
    const double halves = clipped(x, 1e9f) * 0.3183098861837907 + shift;
    const int32_t whole = (int32_t)(halves + 1000000000.5) - 1000000000;
    const float r = (float)(halves - whole) * 3.14159265f * (float)(1 - 2 * (whole & 1)), s = r * r;
    const float tail = 1 / 5040.f - s * (1 / 362880.f - s * (1 / 39916800.f));
    return r - r * s * (1 / 6.f - s * (1 / 120.f - s * tail)) + 0 * x;
}

static inline float quick_tanh(float x) { return 1 - 2 / (1 + clipped_exp(2 * x)) + 0 * x; }
static inline float quick_silu(float x) { return x / (1 + clipped_exp(-x)); }

EACH_LANE(real_sin, (real a), shifted_sin(LANE(a, i), 0.0))
EACH_LANE(real_cos, (real a), shifted_sin(LANE(a, i), 0.5))
EACH_LANE(real_exp, (real a), expf(LANE(a, i)))
EACH_LANE(real_log, (real a), logf(LANE(a, i)))
EACH_LANE(real_sqrt, (real a), sqrtf(LANE(a, i)))
EACH_LANE(real_tanh, (real a), quick_tanh(LANE(a, i)))
EACH_LANE(real_sign, (real a), (float)((LANE(a, i) > 0) - (LANE(a, i) < 0)))
EACH_LANE(real_min, (real a, real b), LANE(b, i) < LANE(a, i) ? LANE(b, i) : LANE(a, i))
EACH_LANE(real_max, (real a, real b), LANE(b, i) > LANE(a, i) ? LANE(b, i) : LANE(a, i))

$traced

/* y = W x + b. The weights come in panels of PANEL outputs: their biases, then their weights for each input.
   After its first `full` rows W is upper triangular, and the zeros are left out. Returns the next weights. */
static const float *dense(const float *w, int inputs, int outputs, int full, const real *x, real *restrict y)
{
    for (int first = 0; first < outputs; first += PANEL) {
        real sums[PANEL];
#pragma GCC unroll 16
        for (int o = 0; o < PANEL; o++) sums[o] = SPLAT(w[o]);
        w += PANEL;
        for (int k = first > full ? first - full : 0; k < inputs; k++, w += PANEL)
#pragma GCC unroll 16
            for (int o = 0; o < PANEL; o++) sums[o] += w[o] * x[k];
#pragma GCC unroll 16
        for (int o = 0; o < PANEL; o++) y[first + o] = sums[o];
    }
    return w;
}

static void activate(int silu, int count, real *x)
{
    for (float *v = (float *)x; v < (float *)(x + count); v += PANEL * LANES) {
        if (silu) for (int i = 0; i < PANEL * LANES; i++) v[i] = quick_silu(v[i]);
        else for (int i = 0; i < PANEL * LANES; i++) v[i] = quick_tanh(v[i]);
    }
}

static const struct predictor { int inputs, outputs, silu, layers, widths[MOST_LAYERS]; } predictors[] = {
$predictors
};

/* Hidden layers, then one product for the means and a root of their variance, which goes last into y. */
static const float *predictor(const float *w, const struct predictor *shape, const real *x, real *y)
{
    real buffers[2][WIDEST];
    const real *features = x;
    int count = shape->inputs;
    for (int layer = 0; layer < shape->layers; layer++) {
        real *hidden = buffers[layer % 2];
        w = dense(w, count, shape->widths[layer], WIDEST, features, hidden);
        activate(shape->silu, count = shape->widths[layer], hidden);
        features = hidden;
        if (layer == shape->layers - 1)
            for (int k = 0; k < shape->inputs; k++) hidden[count++] = x[k];
    }
    real *product = buffers[shape->layers % 2], variance = SPLAT(0.0f);
    w = dense(w, count, shape->outputs + count + 1, shape->outputs, features, product);
    for (int o = 0; o < shape->outputs; o++) y[o] = product[o];
    for (int k = 0; k <= count; k++) variance += product[shape->outputs + k] * product[shape->outputs + k];
    y[shape->outputs] = variance;
    return w;
}

/* Writes the mean, std, epistemic std, aleatoric std and novelty into arrays (rows, JOINTS) that lie `stride`
   floats apart. Returns how many of the means and stds are not finite. */
LINKAGE int predict_rows(
    const float *weights, size_t rows, const float *q, const float *qd, const float *qdd, float *out, size_t stride)
{
    int failures = 0;
    for (size_t first = 0; first < rows; first += LANES) {
        real state[3 * JOINTS], x[PREDICTOR_INPUTS], y[PREDICTOR_OUTPUTS], moments[RESULTS * JOINTS];
        for (size_t i = 0; i < LANES; i++) {
            const size_t row = first + i < rows ? first + i : first;
            for (int j = 0; j < JOINTS; j++) {
                LANE(state[j], i) = q[row * JOINTS + j];
                LANE(state[JOINTS + j], i) = qd[row * JOINTS + j];
                LANE(state[2 * JOINTS + j], i) = qdd[row * JOINTS + j];
            }
        }
        before_predictors(weights, state, x);
        const float *w = weights + PARAMETERS;
        for (size_t h = 0, read = 0, written = 0; h < sizeof predictors / sizeof *predictors; h++) {
            w = predictor(w, &predictors[h], x + read, y + written);
            read += predictors[h].inputs;
            written += predictors[h].outputs + 1;
        }
        after_predictors(weights, state, y, moments);
        for (size_t i = 0; i < LANES && first + i < rows; i++)
            for (int k = 0; k < RESULTS; k++)
                for (int j = 0; j < JOINTS; j++) {
                    const union { float value; uint32_t bits; } result = {LANE(moments[k * JOINTS + j], i)};
                    out[k * stride + (first + i) * JOINTS + j] = result.value;
                    failures += k < 2 && (result.bits >> 23 & 255) == 255; /* -ffast-math would drop isfinite */
                }
    }
    return failures;
}
