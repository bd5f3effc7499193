/* The micro-kernel contract. Nothing behind it allocates, spawns, keeps state or knows Python.
 *
 * A "line" is a row of A or a column of B; "depth" runs along K. Strides are in bytes unless a
 * field says otherwise. The caller's arrays may be unaligned and may end at an unmapped page.
 * Panels, sums, accumulators and the merge's column vectors are the library's own scratch: they
 * are padded as described and followed by ACL_SLACK readable bytes. */
#ifndef ACL_UKERNEL_H
#define ACL_UKERNEL_H

#include <stddef.h>
#include <stdint.h>

#define ACL_SLACK 256
/* The most lines in a panel of A, and of B, for a method that has packers. */
#define ACL_MAX_MR 32
#define ACL_MAX_NR 16
/* The merge may read this many elements past the last column of its scratch inputs. */
#define ACL_MERGE_OVERREAD 32
/* The deepest small product, unless its depth is adjacent in both operands. */
#define ACL_SMALL_DEPTH 64

/* A strided block of an operand. `flip` (0 or 0x80) is xored into 8-bit elements as they are read,
 * which turns int8 into uint8 or back and moves the zero point by 128. */
typedef struct {
    const char *data;
    ptrdiff_t lines, depth, line_stride, depth_stride;
    uint8_t flip;
} acl_source;

/* Writes ceil(lines / width) panels, each laid out [depth / group][width][group] and zero-padded; or, for a
 * method that reads rows, the rows themselves, padded to 64 bytes. They are `stride` apart.
 * `sums`, unless NULL, receives the sum of each packed line, a panel's padding lines included. */
typedef void acl_pack_fn(const acl_source *source, char *panels, ptrdiff_t stride, int32_t *sums);

/* Where unpacked elements go. `flip` is xored into 8-bit ones as they are written. */
typedef struct {
    char *data;
    ptrdiff_t lines, depth, line_stride, depth_stride;
    uint8_t flip;
} acl_target;

/* Copies lines out of one panel of B, from `first_line` on. `panel` may point at any aligned depth. */
typedef void acl_unpack_fn(const char *panel, ptrdiff_t first_line, const acl_target *to);

/* Each line's sum of squares, padding lines included, for one 8-bit panel of B. The sums must fit. */
typedef void acl_square_fn(const char *panel, ptrdiff_t depth, int32_t *squares);

/* What a thread had in a matrix unit before it began to use a method. */
typedef struct {
    uint64_t words[16];
} acl_unit_state;

struct acl_method;
struct acl_merge;
struct acl_loops;

/* A few rows of A against consecutive panels of B. */
typedef struct {
    const struct acl_method *method;
    const char *a, *b;
    ptrdiff_t a_stride;   /* from one panel of A to the next, or one row if the method reads rows */
    ptrdiff_t b_stride;   /* from one panel of B to the next */
    ptrdiff_t rows;       /* 1 to mr, unless the method is direct; `acc` has room for mr, which may get anything */
    ptrdiff_t panels;
    ptrdiff_t depth;      /* positive, and a multiple of b_group unless the method reads rows */
    void *acc;            /* int32 (wrapping) or float, row-major, panels * nr columns */
    ptrdiff_t acc_stride; /* in elements */
    int accumulate;       /* add to `acc` instead of overwriting it */
    const void *start;    /* NULL or, for a direct method and instead of `accumulate`, each column's first term */
    const int32_t *row_start; /* NULL or, for a direct 8-bit method that reads rows, a term for each row */

    /* Hints, which may point anywhere. */
    const char *ahead;    /* bytes that are read soon */
    ptrdiff_t ahead_size;
    const char *out;      /* where these sums end up, at four bytes each, or NULL */
    ptrdiff_t out_stride;
} acl_strip;

typedef void acl_multiply_fn(const acl_strip *strip);

/* Gives the results of `multiply` followed by `loops->merge`, which share one `acc`. The strip neither starts from nor
 * adds to anything, and the stage is Dequantize, or ONNX's Requantize to bytes. Where it can, it applies the stage to
 * each tile while that is in registers. */
typedef void acl_fused_fn(const acl_strip *strip, const struct acl_merge *merge, const struct acl_loops *loops);

/* An element taken out of a panel of B because it could saturate a 16-bit sum. */
typedef struct {
    int16_t value;
    uint16_t quad; /* its depth is 4 * quad + lane */
    uint8_t lane, column;
} acl_outlier;

#define ACL_OUTLIER_MAX_DEPTH (4 * 65536)

/* Counts a packed panel's outliers. With `outliers`, also moves them there, in order of quad / 2,
 * and leaves zeros in the panel. */
typedef ptrdiff_t acl_split_fn(char *panel, ptrdiff_t depth, acl_outlier *outliers);

/* Does all that `multiply` does, and adds the outliers' products, for a strip that starts at depth `first_depth` of B.
 * Panel p's outliers are outliers[starts[p]] up to outliers[starts[p + 1]]. */
typedef void acl_guarded_fn(const acl_strip *strip, const acl_outlier *outliers, const int64_t *starts,
                            ptrdiff_t first_depth);

/* Rows of adjacent floats, and where their rounded values go. `depth` is positive. */
typedef struct {
    const char *real;
    ptrdiff_t real_stride, rows, depth;
    char *quantized;
    ptrdiff_t quantized_stride;
    float *scale;                    /* one for each row, from quantize_rows */
    int32_t *zero_point;
    const struct acl_method *method; /* for round_rows */
} acl_rows;

/* One way to multiply. Packed B is int8 (or float); packed A is whatever the instructions want. */
typedef struct acl_method {
    const char *name;
    int mr, nr;                       /* lines in a panel of A, of B */
    int a_group, b_group;             /* elements of a line that stay adjacent: powers of two */
    int a_group_bytes, b_group_bytes; /* what a line takes for each group */
    int depth_align;                  /* blocks of K start at multiples of this power of two, and of the groups */
    int tile_panels;                  /* of B, that the kernel takes at once when it has mr rows or more */
    int streamed_panels;              /* the same with fewer rows, or one; both are powers of two */
    int multiply_adds_per_ns;         /* on one core; bench/fit_rates.py measures it */
    int a_is_signed;
    int reads_rows; /* A is plain rows, so the caller's own will do if they have the right sign */
    int is_direct;  /* takes any number of rows and writes no others, so `acc` may be the result itself */
    acl_pack_fn *pack_a, *pack_b;
    acl_unpack_fn *unpack_b;
    acl_square_fn *square_b;
    acl_multiply_fn *multiply;
    acl_fused_fn *multiply_fused; /* optional, for a direct method */
    /* Optional. A thread calls `multiply` only between these two, and runs no code but acl_py's in between. */
    void (*enter)(acl_unit_state *saved);
    void (*leave)(const acl_unit_state *saved);
    /* Only for a method that multiplies floats by rounding them in its own way, and so has float sums.
     * Makes rows of A. Returns 0 on NaN or infinity. */
    int (*round_rows)(const acl_rows *rows);
    const struct acl_method *thin; /* optional: reads the same B, and serves when M <= thin->mr */

    /* Only for a guarded method, which is exact once `split` has been through B and its outliers are added back. */
    acl_split_fn *split;
    acl_guarded_fn *multiply_with_outliers;
    double max_outlier_share; /* of B's elements; beyond it the next method is faster */
} acl_method;

typedef enum {
    ACL_STAGE_INTEGER,    /* alpha * x + beta * out, wrapping; as int64, x or x + out */
    ACL_STAGE_ONNX,       /* the four roundings of Requantize */
    ACL_STAGE_GEMMLOWP,
    ACL_STAGE_RUY,
    ACL_STAGE_TWICE_UP,
    ACL_STAGE_DEQUANTIZE, /* float(x) * (row_scale * col_scale) + col_bias, clamped */
    ACL_STAGE_FLOAT       /* the same from float accumulators, plus float_beta * out */
} acl_stage_kind;

/* A smooth activation: with t = min(|x|, limit), it is max(x, 0) - t * p(t), for the polynomial p in
 * column round(t * (slope + t * bend)). The highest power comes first. */
#define ACL_CURVE_TERMS 5
typedef struct {
    float limit, slope, bend;
    float coefficients[ACL_CURVE_TERMS][16];
} acl_curve;

/* What becomes of each sum, apart from the parameters that vary by row or column. */
typedef struct {
    acl_stage_kind kind;
    int out_size;
    int32_t alpha, beta;
    int is_checked; /* with alpha and beta 1: report where adding to `out` wraps */
    int32_t zero_point, low, high;
    float float_beta, float_low, float_high;
    int terms;              /* after the float bias, row_factor * col_factor is added this many times, fused */
    const acl_curve *curve; /* NULL, or what takes the place of the float clamp */
} acl_stage;

/* The last pass over a strip. For the integer accumulators, with wrapping arithmetic,
 *     x = acc + col_term - row_zero * col_sum - row_term * col_zero,
 * where a NULL col_sum or col_zero drops its term. `out` is read only when a beta is not 0. */
typedef struct acl_merge {
    acl_stage stage;
    ptrdiff_t rows, cols;
    const void *acc;
    ptrdiff_t acc_stride; /* in elements */
    char *out;            /* a row's elements are adjacent */
    ptrdiff_t out_stride;
    const int32_t *col_term, *col_sum, *col_zero, *row_zero, *row_term;
    const int32_t *multiplier, *right_shift; /* 0 to 2^31 - 1, and 0 to 31 */
    const int32_t *left_shift;               /* 0 to 31, or NULL */
    const float *row_scale, *col_scale, *col_bias;
    const float *row_factors;    /* [rows][terms] */
    const char *col_factors;     /* floats, a line for each term */
    ptrdiff_t col_factor_stride;
} acl_merge;

/* A stretch of adjacent values with one scale and zero point (step 0) or one each (step 1). */
typedef struct {
    char *real;
    char *quantized;
    ptrdiff_t count, step;
    const float *scale;
    const int32_t *zero_point;
    int size, is_signed; /* of the quantized values */
} acl_stretch;

typedef enum {
    ACL_TEST_TIMES,  /* sum * term >= bar */
    ACL_TEST_PLUS,   /* sum + term >= bar */
    ACL_TEST_SQUARED /* sum * |sum| >= bar * term */
} acl_test;

/* int32 sums, to be tested in float32: NaN fails. Each row has a term and each column a bar, or the other way round.
 * ACL_MERGE_OVERREAD more columns may be read. */
typedef struct {
    acl_test test;
    int terms_by_row;
    const char *sums;
    ptrdiff_t stride, row, rows, cols; /* at most 65536 columns */
    const float *terms, *bars;
} acl_sieve;

/* `count` 8-bit products, each a step on from the last: start + (a - a_zero) (b - b_zero), as wrapping int32.
 * The zero points are those of the unsigned values after the flip. */
typedef struct {
    acl_source a, b;
    int32_t a_zero, b_zero;
    ptrdiff_t count, a_step, b_step, out_step;
    const int32_t *start; /* NULL, or a column vector */
    char *out;            /* a row's elements are adjacent */
    ptrdiff_t out_stride;
    char *scratch;        /* (3 * a.lines + 2 * b.lines + 32) * (depth + 1) + ACL_SLACK bytes, up to ACL_SMALL_DEPTH */
} acl_small;

/* One row: times `factors`, then the Hadamard matrix on each `size` values. `to` may be the source. */
typedef struct {
    const char *source;
    float *to;
    const float *factors;
    ptrdiff_t count;
    int size; /* a power of two */
} acl_rotation;

struct acl_depthwise; /* see depthwise.h */

/* Vector loops that do not depend on a tile shape. */
typedef struct acl_loops {
    int lanes; /* of 32 bits in a vector */
    void (*multiply_small)(const acl_small *products);
    int (*merge)(const acl_merge *merge); /* returns 0 if a checked sum wrapped */
    /* Copies elements of 1, 2, 4 or 8 bytes from one layout to another, with no flip. */
    void (*copy)(const acl_source *source, char *to, ptrdiff_t line_stride, ptrdiff_t depth_stride, int size);
    /* sums[line] = sum over depth of matrix[line, depth] * x[depth], reading the matrix in place.
     * One of its strides is the element size. 8-bit elements are unsigned after the flip. */
    void (*integer_gemv)(const acl_source *matrix, const int16_t *x, int32_t *sums);
    void (*float_gemv)(const acl_source *matrix, const float *x, float *sums);
    /* Widens low[i * step] and high[i * step] to cover value i. Returns 0 on NaN or infinity. */
    int (*find_range)(const acl_stretch *values, float *low, float *high);
    int (*quantize)(const acl_stretch *values); /* to 8 bits; returns 0 on NaN or infinity */
    int (*quantize_rows)(const acl_rows *rows); /* to asymmetric uint8; returns 0 unless each range is finite */
    void (*rotate)(const acl_rotation *rotation);
    void (*dequantize)(const acl_stretch *values);
    /* Each line's sum of squares, which must fit. The elements are int8 if there is a flip, and count without it.
     * With `x`, the same pass also does integer_gemv. */
    void (*sum_squares)(const acl_source *matrix, int32_t *squares, const int16_t *x, int32_t *sums);
    /* Moves `row` on to the first in which any sums pass, lists their columns and returns how many; 0 if none has. */
    ptrdiff_t (*sift)(acl_sieve *sieve, uint16_t *found);
    const struct acl_transformer_loops *transformer; /* see transformer.h */
    void (*depthwise)(const struct acl_depthwise *run);
    const struct acl_index_loops *index; /* see index.h */
} acl_loops;

typedef struct {
    const char *name;
    unsigned features;                /* the bits of acl_cpu_features() that it needs */
    const acl_method *integer;        /* exact for any B */
    const acl_method *const *guarded; /* fastest first, ending in NULL; or NULL */
    const acl_method *floating;
    const acl_method *blocks;         /* for weights with a scale for each block */
    const acl_loops *loops;
} acl_isa;

/* Every ISA of this architecture, fastest first, ending in a NULL name. `isa` is NULL where the
 * compiler could not build it. */
typedef struct {
    const char *name;
    const acl_isa *isa;
} acl_registry_entry;

extern const acl_registry_entry acl_registry[];

/* What both the CPU and the operating system support. */
unsigned acl_cpu_features(void);

#endif
