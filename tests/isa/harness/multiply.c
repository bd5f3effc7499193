/* A method's packers and kernel, with the outlier pass of a guarded one. */
#include "harness.h"

static ptrdiff_t round_up(ptrdiff_t x, ptrdiff_t unit) { return (x + unit - 1) / unit * unit; }
static int item_of(const acl_method *m) { return m->b_group_bytes / m->b_group; }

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

/* The method's ways back from its own layout, for the first panel. */
static void check_unpacking(const acl_method *m, const acl_source *b, const char *panel)
{
    const int item = item_of(m);
    const ptrdiff_t lines = b->lines < m->nr ? b->lines : m->nr, first = random_between(0, lines - 1);
    const acl_source to = random_matrix(lines - first, b->depth, item, random_between(0, 2));
    m->unpack_b(panel, first, &(acl_target){(char *)to.data, to.lines, to.depth, to.line_stride, to.depth_stride, to.flip});
    int32_t squares[ACL_MAX_NR];
    if (item == 1)
        m->square_b(panel, b->depth, squares);
    for (ptrdiff_t line = first; line < lines; line++) {
        int32_t square = 0;
        for (ptrdiff_t d = 0; d < b->depth; d++) {
            const int32_t value = element(b, line, d, item, 1);
            REQUIRE(element(&to, line - first, d, item, 1) == value, "%s unpacks (%td, %td)", m->name, line, d);
            square += value * value;
        }
        REQUIRE(item != 1 || squares[line] == square, "%s squares line %td", m->name, line);
    }
}

/* In place whenever the contract allows that, so that a read beyond a row crashes. */
static void supply_a(const acl_method *m, const acl_source *a, acl_strip *s)
{
    const int item = item_of(m), width = m->reads_rows ? 1 : m->mr;
    if (m->reads_rows && a->depth_stride == item && !a->flip && random_bits() % 4) {
        s->a = a->data, s->a_stride = a->line_stride;
        return;
    }
    s->a_stride = round_up(width * round_up(s->depth, m->a_group) / m->a_group * m->a_group_bytes, 64);
    s->a = packed(m->pack_a, a, width, s->a_stride, item, m->a_is_signed);
}

static void *first_terms(void *values, ptrdiff_t count, int item)
{
    for (ptrdiff_t i = 0; item == 4 && i < count; i++) ((float *)values)[i] = (float)random_between(-999, 999);
    return values;
}

static void give_stray_hints(acl_strip *s)
{
    if (random_bits() & 1)
        s->ahead = (const char *)(uintptr_t)random_bits(), s->ahead_size = random_between(0, 9999);
    if (random_bits() & 1)
        s->out = (const char *)(uintptr_t)random_bits(), s->out_stride = 4 * random_between(-99, 99);
}

static void multiply_guarded(const acl_method *m, acl_split_fn *split, const acl_strip *s, ptrdiff_t depth)
{
    int64_t *const starts = scratch_array(8 * (s->panels + 1));
    starts[0] = 0;
    for (ptrdiff_t p = 0; p < s->panels; p++)
        starts[p + 1] = starts[p] + split((char *)s->b + p * s->b_stride, depth, NULL);
    acl_outlier *const outliers = scratch_array(starts[s->panels] * sizeof *outliers);
    for (ptrdiff_t p = 0; p < s->panels; p++) split((char *)s->b + p * s->b_stride, depth, outliers + starts[p]);
    m->multiply_with_outliers(s, outliers, starts, 0);
}

/* With both operands in place or packed, and no `acc` yet. */
static acl_strip strip_of(const acl_method *m, const acl_method *owner, const acl_source a, const acl_source b)
{
    const int item = item_of(m);
    const ptrdiff_t padded_depth = round_up(a.depth, m->b_group), width = round_up(b.lines, m->nr);
    acl_strip s = {
        .method = m, .b_stride = round_up(m->nr * padded_depth * item, 64) + 64 * random_between(0, 1),
        .rows = a.lines, .panels = width / m->nr, .depth = m->reads_rows ? a.depth : padded_depth,
        .acc_stride = width + (m->is_direct ? 3 : 16) * random_between(0, 1),
    };
    supply_a(m, &a, &s);
    s.b = packed(owner->pack_b, &b, m->nr, s.b_stride, item, 1);
    give_stray_hints(&s);
    return s;
}

static void check_product(const acl_method *m, const acl_method *owner, const acl_source a, const acl_source b)
{
    const int item = item_of(m);
    const ptrdiff_t width = round_up(b.lines, m->nr);
    acl_strip s = strip_of(m, owner, a, b);
    check_unpacking(owner, &b, s.b);
    s.accumulate = random_between(0, 1);
    if (m->is_direct && !s.accumulate && random_bits() & 1)
        s.start = first_terms(scratch_array(4 * width), width, item);
    if (m->is_direct && m->reads_rows && item == 1 && random_bits() & 1)
        s.row_start = (int32_t *)first_terms(caller_array(4 * a.lines), a.lines, item);
    /* A direct method may be writing the caller's own result. */
    const ptrdiff_t checked = (a.lines - 1) * s.acc_stride + width, count = m->is_direct ? checked : m->mr * s.acc_stride;
    uint32_t *const acc = s.acc = first_terms((m->is_direct ? caller_array : scratch_array)(4 * count), count, item);
    const uint32_t *const before = memcpy(scratch_array(4 * count), acc, 4 * count);
    acl_unit_state saved;
    if (m->enter)
        m->enter(&saved);
    if (owner->split)
        multiply_guarded(m, owner->split, &s, a.depth);
    else
        m->multiply(&s);
    if (m->leave)
        m->leave(&saved);
    int32_t *const rows = elements(&a, item, m->a_is_signed), *const cols = elements(&b, item, 1);
    for (ptrdiff_t i = 0; i < checked; i++) {
        const ptrdiff_t row = i / s.acc_stride, col = i % s.acc_stride;
        int64_t sum = s.row_start && col < width ? s.row_start[row] : 0;
        for (ptrdiff_t d = 0; col < b.lines && d < a.depth; d++) sum += rows[row * a.depth + d] * cols[col * a.depth + d];
        union { uint32_t bits; float real; } first = {0};
        if (s.accumulate || col >= width)
            first.bits = before[i];
        else if (s.start)
            first.bits = ((const uint32_t *)s.start)[col];
        const int right = item == 4 ? ((float *)acc)[i] == (float)sum + first.real : acc[i] == (uint32_t)sum + first.bits;
        REQUIRE(right, "%s at (%td, %td) of %td x %td x %td", m->name, row, col, a.lines, b.lines, a.depth);
    }
    free(rows), free(cols);
    release_arrays();
}

void check_random(const acl_method *m, const acl_method *owner, ptrdiff_t rows, ptrdiff_t cols, ptrdiff_t depth)
{
    const matrix_layout layout = m->reads_rows && random_bits() & 1 ? DEPTH_ADJACENT : random_between(0, 2);
    const acl_source a = random_matrix(rows, depth, item_of(m), layout);
    check_product(m, owner, a, random_matrix(cols, depth, item_of(m), random_between(0, 2)));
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
    const int is_unit = m->mr == ACL_MAX_MR, most_rows = m->is_direct ? (is_unit ? 2 : 4) * m->mr + 3 : m->mr;
    for (int rows = 1; rows <= most_rows; rows++)
        for (int panels = 1; panels <= (rows <= 2 * m->mr && !is_unit ? 17 : 5); panels++)
            check_random(m, owner, rows, panels * m->nr - random_between(0, m->nr - 1), random_between(1, 40));
    for (int depth = 1; depth <= 140; depth++) check_random(m, owner, m->mr, m->nr + 1, depth);
    check_random(m, owner, m->mr, 3 * m->nr + 1, 1500);
    if (item_of(m) == 1)
        check_extremes(m, owner);
}

static void check_merged_product(const acl_method *m, const acl_loops *loops, ptrdiff_t rows, ptrdiff_t cols)
{
    const ptrdiff_t depth = random_between(1, 40);
    const acl_source a = random_matrix(rows, depth, 1, DEPTH_ADJACENT), b = random_matrix(cols, depth, 1, LINES_ADJACENT);
    int32_t *const x = elements(&a, 1, m->a_is_signed), *const y = elements(&b, 1, 1);
    int32_t *const sums = calloc(rows * cols, sizeof *sums);
    for (ptrdiff_t i = 0; i < rows * cols; i++)
        for (ptrdiff_t d = 0; d < depth; d++) sums[i] += x[i / cols * depth + d] * y[i % cols * depth + d];
    acl_strip s = strip_of(m, m, a, b);
    s.acc = scratch_array(4 * (rows * s.acc_stride + ACL_MERGE_OVERREAD));
    check_merged_strip(loops, &s, sums, cols);
    free(x), free(y), free(sums);
}

void check_merged_tiles(const acl_method *m, const acl_loops *loops)
{
    for (int rows = 1; rows <= 4 * m->mr + 3; rows++)
        for (int panels = 1; panels <= 9; panels++) {
            check_merged_product(m, loops, rows, panels * m->nr);
            check_merged_product(m, loops, rows, panels * m->nr - random_between(1, m->nr - 1));
        }
}
