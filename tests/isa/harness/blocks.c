/* The kernels for weights in blocks, and their rounding of rows, in every kind of layout. */
#include "blocks.h"

#include <math.h>

#include "harness.h"

typedef struct {
    acl_block_layout layout;
    const char *panel;
    int col;
} column;

static float half_at(const char *from)
{
    uint16_t bits;
    memcpy(&bits, from, 2);
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    return (bits >> 15 ? -1.0f : 1.0f) * (exponent ? ldexpf(1024 + fraction, exponent - 25) : ldexpf(fraction, -24));
}

/* Takes the column's item from the next part of its panel. */
static const char *take(column *c, int size)
{
    c->panel += size * ACL_BLOCK_COLS;
    return c->panel - size * (ACL_BLOCK_COLS - c->col);
}

static float take_real(column *c)
{
    return c->layout.float_size == 2 ? half_at(take(c, 2)) : *(const float *)take(c, 4);
}

/* `a` has a row's integers, padded with zeros, and `a_scales` the scale of each run. */
static float expected_sum(column c, const int *a, const float *a_scales, ptrdiff_t depth, float sum)
{
    const acl_block_layout l = c.layout;
    for (ptrdiff_t d = 0; d < depth;) {
        const float group_scale = take_real(&c), group_offset = l.has_offsets ? take_real(&c) : 0;
        const int zero = l.zero_point + (l.has_zeros ? *(const int8_t *)take(&c, 1) : 0);
        for (int piece = 0; piece < l.group / l.piece; piece++) {
            const float scale = group_scale * (l.has_factors ? *(const int8_t *)take(&c, 1) : 1);
            const float offset = group_offset * (l.has_factors && l.has_offsets ? *(const int8_t *)take(&c, 1) : 1);
            const uint8_t *step = NULL;
            int exact = 0, total = 0;
            for (int i = 0; i < l.piece; i++, d++) {
                if (i % (l.bits == 4 ? 8 : 4) == 0)
                    step = (const uint8_t *)take(&c, 4);
                const int weight = l.bits > 4 ? step[i % 4] : i % 8 < 4 ? step[i % 4] % 16 : step[i % 4] / 16;
                exact += a[d] * (weight - zero), total += a[d];
            }
            sum = fmaf(fmaf(offset, total, fmaf(exact, scale, 0)), a_scales[(d - 1) / ACL_BLOCK_RUN], sum);
        }
    }
    return sum;
}

static float random_real(void) { return ldexpf(random_between(-99999, 99999), random_between(-30, 0)); }

/* Keeps the random bytes, but for floats that are not finite and weights that are too large. */
static void fill_group(char *group, const acl_block_layout *layout, int is_extreme)
{
    const acl_block_places at = acl_block_places_of(layout);
    const int largest = layout->bits == 4 ? 255 : (1 << layout->bits) - 1;
    for (int i = 0; i < at.zeros / layout->float_size; i++)
        if (layout->float_size == 2)
            group[2 * i + 1] &= ~0x04;
        else
            ((float *)group)[i] = random_real();
    for (char *piece = group + at.pieces; piece < group + at.group_size; piece += at.piece_size)
        for (int i = at.steps; i < at.piece_size; i++) piece[i] = (char)(is_extreme ? largest : piece[i] & largest);
}

static void check_one(const acl_isa *isa, acl_block_layout layout, int rows, int is_extreme)
{
    enum { MOST_DEPTH = 192 };
    const acl_block_method made = acl_block_method_for(isa, layout);
    const ptrdiff_t groups = random_between(1, MOST_DEPTH / layout.group), panels = rows > 9 ? 1 : random_between(1, 5);
    const ptrdiff_t depth = groups * layout.group - random_between(0, layout.piece - 1), cols = panels * ACL_BLOCK_COLS;
    const ptrdiff_t runs = (depth + ACL_BLOCK_RUN - 1) / ACL_BLOCK_RUN, a_stride = runs * made.method.a_group_bytes;
    const ptrdiff_t group_size = made.method.b_group_bytes * ACL_BLOCK_COLS, b_stride = groups * group_size;
    const int accumulate = random_bits() & 1;
    char *const x = caller_array(4 * rows * depth), *const a = scratch_array(rows * a_stride);
    char *const b = scratch_array(panels * b_stride);
    float *const acc = scratch_array(4 * rows * cols), *const wanted = scratch_array(4 * rows * cols);
    for (ptrdiff_t group = 0; group < panels * groups; group++) fill_group(b + group * group_size, &layout, is_extreme);
    for (int row = 0; row < rows; row++) {
        float real[MOST_DEPTH] = {0}, scales[MOST_DEPTH / ACL_BLOCK_RUN];
        int rounded[MOST_DEPTH];
        for (ptrdiff_t d = 0; d < depth; d++) real[d] = is_extreme ? row % 3 - 1 : random_between(-9999, 9999) * 0.37f;
        memcpy(x + 4 * row * depth, real, 4 * depth);
        for (ptrdiff_t run = 0; run < runs; run++) {
            const ptrdiff_t first = run * ACL_BLOCK_RUN, end = first + ACL_BLOCK_RUN;
            float peak = 0x1p-119f;
            for (ptrdiff_t d = first; d < end; d++) peak = fmaxf(peak, fabsf(real[d]));
            for (ptrdiff_t d = first; d < end; d++) rounded[d] = (int)rintf(real[d] * (127 / peak));
            scales[run] = peak / 127;
        }
        for (ptrdiff_t col = 0, i = row * cols; col < cols; col++, i++) {
            const column c = {layout, b + col / ACL_BLOCK_COLS * b_stride, col % ACL_BLOCK_COLS};
            acc[i] = random_real();
            wanted[i] = expected_sum(c, rounded, scales, depth, accumulate ? acc[i] : 0);
        }
    }
    const acl_rows given = {.real = x, .real_stride = 4 * depth, .rows = rows, .depth = depth, .quantized = a,
                            .quantized_stride = a_stride, .method = &made.method};
    REQUIRE(made.method.round_rows(&given), "finite rows");
    made.method.multiply(&(acl_strip){.method = &made.method, .a = a, .a_stride = a_stride, .b = b, .b_stride = b_stride,
                                      .rows = rows, .panels = panels, .depth = depth, .acc = acc, .acc_stride = cols,
                                      .accumulate = accumulate});
    REQUIRE(memcmp(acc, wanted, 4 * rows * cols) == 0, "%s, %d bits, pieces of %d, %d x %td x %td", made.method.name,
            layout.bits, layout.piece, rows, cols, depth);
    memcpy(x + 4 * random_between(0, rows * depth - 1), &(float){is_extreme ? -INFINITY : NAN}, 4);
    REQUIRE(!made.method.round_rows(&given), "rows that are not finite");
    release_arrays();
}

void check_blocks(const acl_isa *isa)
{
    /* Float size, zeros, offsets, factors. */
    static const int TERMS[][4] = {{2, 0, 0, 0}, {2, 0, 0, 1}, {2, 0, 1, 0}, {2, 0, 1, 1}, {2, 1, 0, 0}, {4, 1, 1, 0}};
    for (int bits = 4; bits <= 8; bits++)
        for (int piece = 16; piece <= 32; piece *= 2)
            for (const int (*t)[4] = TERMS; t < TERMS + 6; t++)
                for (int round = 0; round < 3; round++) {
                    const acl_block_layout layout = {bits, piece, piece << random_between(0, 2), (*t)[0],
                                                     random_between(0, (1 << bits) - 1), (*t)[1], (*t)[2], (*t)[3]};
                    const int most = random_bits() % 8 ? 7 : isa->blocks->mr;
                    check_one(isa, layout, round ? random_between(3, most) : 1, round == 2);
                }
}
