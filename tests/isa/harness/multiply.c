/* A method's packers and kernel, with the outlier pass of a guarded one. */
#include "harness.h"

static ptrdiff_t round_up(ptrdiff_t x, ptrdiff_t unit) { return (x + unit - 1) / unit * unit; }

static char *packed(acl_pack_fn *pack, const acl_source *source, int width, ptrdiff_t stride, int item, int is_signed)
{
    const ptrdiff_t lines = round_up(source->lines, width);
    char *const panels = scratch_array(lines / width * stride);
    int32_t *const sums = item == 1 && random_bits() % 4 ? scratch_array(4 * lines) : NULL;
    pack(source, panels, stride, sums);
    for (ptrdiff_t line = 0; sums && line < lines; line++) {
        int32_t sum = 0;
        for (ptrdiff_t d = 0; line < source->lines && d < source->depth; d++)
            sum += element(source, line, d, item, is_signed);
        REQUIRE(sums[line] == sum, "sum of line %td of %td x %td", line, source->lines, source->depth);
    }
    return panels;
}

static void multiply_guarded(const acl_method *m, acl_split_fn *split, const acl_strip *s, ptrdiff_t depth)
{
    int64_t *const starts = scratch_array(8 * (s->panels + 1));
    starts[0] = 0;
    for (ptrdiff_t p = 0; p < s->panels; p++)
        starts[p + 1] = starts[p] + split((char *)s->b + p * s->b_stride, depth, NULL);
    acl_outlier *const outliers = scratch_array(starts[s->panels] * sizeof *outliers);
    for (ptrdiff_t p = 0; p < s->panels; p++) split((char *)s->b + p * s->b_stride, depth, outliers + starts[p]);
    m->multiply(s);
    m->remedy(s, outliers, starts, 0);
}

static void check_product(const acl_method *m, const acl_method *owner, const acl_source a, const acl_source b)
{
    const int item = m->b_size;
    const ptrdiff_t depth = round_up(a.depth, m->b_group), width = round_up(b.lines, m->nr);
    acl_strip s = {
        .b_stride = round_up(m->nr * depth * item, 64) + 64 * random_between(0, 1), .rows = a.lines,
        .panels = width / m->nr, .depth = depth, .acc_stride = width + 16 * random_between(0, 1),
        .accumulate = random_between(0, 1),
    };
    s.a = packed(m->pack_a, &a, m->mr, m->mr * round_up(depth, m->a_group) * m->a_size, item, m->a_is_signed);
    s.b = packed(owner->pack_b, &b, m->nr, s.b_stride, item, 1);
    const ptrdiff_t count = m->mr * s.acc_stride;
    uint32_t *const acc = s.acc = scratch_array(4 * count), *const before = scratch_array(4 * count);
    for (ptrdiff_t i = 0; item == 4 && i < count; i++) ((float *)acc)[i] = (float)random_between(-999, 999);
    memcpy(before, acc, 4 * count);
    if (owner->split)
        multiply_guarded(m, owner->split, &s, a.depth);
    else
        m->multiply(&s);
    for (ptrdiff_t i = 0; i < a.lines * s.acc_stride; i++) {
        const ptrdiff_t row = i / s.acc_stride, col = i % s.acc_stride;
        int64_t sum = 0;
        for (ptrdiff_t d = 0; col < b.lines && d < a.depth; d++)
            sum += element(&a, row, d, item, m->a_is_signed) * element(&b, col, d, item, 1);
        const int keeps = s.accumulate || col >= width;
        const int right = item == 4 ? ((float *)acc)[i] == (float)sum + (keeps ? ((float *)before)[i] : 0)
                                    : acc[i] == (uint32_t)sum + (keeps ? before[i] : 0);
        REQUIRE(right, "%s at (%td, %td) of %td x %td x %td", m->name, row, col, a.lines, b.lines, a.depth);
    }
    release_arrays();
}

static void check_random(const acl_method *m, const acl_method *owner, ptrdiff_t rows, ptrdiff_t cols, ptrdiff_t depth)
{
    const acl_source a = random_matrix(rows, depth, m->b_size, random_between(0, 2));
    check_product(m, owner, a, random_matrix(cols, depth, m->b_size, random_between(0, 2)));
}

static void check_extremes(const acl_method *m, const acl_method *owner)
{
    for (int corner = 0; corner < 4; corner++) {
        const ptrdiff_t depth = corner == 0 ? 32768 : 1041;
        const acl_source a = random_matrix(m->mr, depth, 1, DEPTH_ADJACENT);
        const acl_source b = random_matrix(m->nr, depth, 1, LINES_ADJACENT);
        const uint8_t largest = m->a_is_signed ? 0x80 : 0xFF;
        fill_matrix(&a, corner & 1 ? 0x7F : largest);
        fill_matrix(&b, corner & 2 ? 0x7F : 0x80);
        check_product(m, owner, a, b);
    }
}

void check_method(const acl_method *m, const acl_method *owner)
{
    /* Every height against every count of panels that leads to another sequence of tiles. */
    for (int rows = 1; rows <= m->mr; rows++)
        for (int panels = 1; panels <= 17; panels++)
            check_random(m, owner, rows, panels * m->nr - random_between(0, m->nr - 1), random_between(1, 70));
    for (int depth = 1; depth <= 70; depth++) check_random(m, owner, m->mr, 2 * m->nr, depth);
    check_random(m, owner, m->mr, 3 * m->nr + 1, 1500);
    if (m->b_size == 1)
        check_extremes(m, owner);
}
