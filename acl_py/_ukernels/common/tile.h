/* The loop nest of a kernel that keeps a tile of sums in registers and has one multiply-accumulate step.
 * Its file includes its primitives, defines the names below, includes tile_on_panels.h or tile_on_rows.h, and then
 * defines the primitives declared here.
 *
 *   vsum            the type of a register of sums
 *   MR, NR, GROUP   the rows of a full tile, the columns of a panel of B, and the depth of a step
 *   ITEM            bytes per element: 1, or 4 for float
 */
#ifndef ACL_TILE_H
#define ACL_TILE_H

#include "b_panels.h"
#include "tile_stage.h"

enum {
    GROUP_BYTES = GROUP * ITEM,
    STEP_BYTES = NR * GROUP_BYTES, /* of one panel of B */
    PANEL_VECTORS = STEP_BYTES / ACL_VECTOR_BYTES,
    COLS_PER_SUM = NR / PANEL_VECTORS, /* This many columns share a register of sums. */
    MOST_PANELS = 8,
    CACHE_LINE = 64,
    DISTANCE = 1024,       /* of a prefetch of B, in bytes */
    DISTANCE_OF_ALL = 8192 /* the same, over all the panels of a tile that reads B from memory */
};

/* Adds the products of the vector of B at `b` and one row of the step of A at `a`. */
ACL_INLINE vsum multiply_step(vsum sum, const char *a, const int row, const char *b);
/* Columns LANES * index onwards of one row, out of the registers that hold that row. */
ACL_INLINE vsum finished_columns(const vsum *sums, const int row, const int index);
/* How many panels of B a tile of this height spans: 1, 2, 4 or 8. Fewer rows take more panels, to
 * keep enough independent sums in flight. */
ACL_INLINE int panels_per_tile(const int rows);

typedef vsum tile_sums[2 * MR][MOST_PANELS * PANEL_VECTORS];

/* A strip as it is worked through: `a`, `acc`, `out` and `ahead` move on, and `rows` counts down. */
typedef struct {
    acl_strip s;
    ptrdiff_t ahead_step;
    const uint32_t *tails;  /* of rows that are read in place: a word of what each has beyond its whole steps */
    const acl_merge *merge; /* This is set only if the tiles go through a stage. */
} tile_walk;

/* What becomes of a tile's sums: they are stored as they are, or merged in their registers by one of two stages.
 * It is a constant in each copy of the code. */
typedef enum { STORED, REQUANTIZED, DEQUANTIZED } tile_ending;

ACL_INLINE tile_walk start_walk(const acl_strip *s)
{
    const ptrdiff_t tiles = (s->rows + MR / 2) / MR * (s->panels + panels_per_tile(MR) - 1) / panels_per_tile(MR);
    tile_walk walk = {*s, ahead_step(s, tiles * (s->depth / GROUP))};
    if (!walk.ahead_step)
        walk.s.ahead = s->b; /* a prefetch of nothing at all would miss the TLB each time */
    return walk;
}

ACL_INLINE void walk_down(acl_strip *s, int rows, ptrdiff_t a_bytes)
{
    s->rows -= rows, s->a += a_bytes, s->acc = (char *)s->acc + 4 * rows * s->acc_stride;
    s->out = s->out ? s->out + rows * s->out_stride : NULL;
    s->row_start = s->row_start ? s->row_start + rows : NULL;
}

ACL_INLINE ptrdiff_t rows_merged(const tile_walk *walk) { return walk->merge->rows - walk->s.rows; }

/* Where a tile's column lies in a row of sums, in bytes. The tile's panels are `spacing` panels apart. */
ACL_INLINE ptrdiff_t column_place(ptrdiff_t panel, ptrdiff_t spacing, const int col)
{
    return 4 * ((panel + col / NR * spacing) * NR + col % NR);
}

/* Puts each column's term in the lanes that sum that column. A register holds LANES columns of one row; or with smmla,
 * two columns of two rows; or with the widening NEON kernel, four parts of one sum, and the first gets the term. */
ACL_INLINE vuint sums_from_terms(const char *terms)
{
    typedef uint64_t vpairs __attribute__((vector_size(ACL_VECTOR_BYTES)));
    uint64_t words = 0;
    if (COLS_PER_SUM > 2)
        return load_uint(terms);
    memcpy(&words, terms, COLS_PER_SUM == 2 ? 8 : 4);
    return (vuint)(COLS_PER_SUM == 2 ? (vpairs){0} + words : (vpairs){words});
}

#define FOR_SUMS(rows, panels)                                      \
    ACL_UNROLL for (int row = 0; row < (rows); row += ROWS_PER_SUM) \
        ACL_UNROLL for (int v = 0; v < (panels) * PANEL_VECTORS; v++)

/* Integer sums start from their terms, which saves adding those. Floats must add theirs last, to keep their bits. */
ACL_INLINE void start_tile(const acl_strip *s, ptrdiff_t panel, ptrdiff_t spacing, tile_sums sums, const int rows,
                           const int panels, const tile_ending ending)
{
    const int has_row_terms = READS_ROWS && ITEM == 1 && ending == STORED && s->row_start;
    if (ITEM == 1 && (ending != STORED || s->start)) {
        const char *const terms = s->start;
        FOR_SUMS(rows, panels)
            sums[row][v] = (vsum)sums_from_terms(terms + column_place(panel, spacing, v * COLS_PER_SUM));
        if (has_row_terms)
            FOR_SUMS(rows, panels) sums[row][v] = (vsum)((vuint)sums[row][v] + (uint32_t)s->row_start[row]);
    } else if (has_row_terms) {
        FOR_SUMS(rows, panels) sums[row][v] = (vsum)splat_int(s->row_start[row]);
    } else {
        FOR_SUMS(rows, panels) sums[row][v] = (vsum){0};
    }
}

ACL_INLINE void store_rows(const acl_strip *s, ptrdiff_t panel, ptrdiff_t spacing, tile_sums sums, const int rows,
                           const int panels, const int adds)
{
    const int adds_start = ITEM == 4 && s->start;
    const ptrdiff_t first_stride = adds_start ? 0 : 4 * s->acc_stride;
    const char *first = (const char *)(adds_start ? s->start : s->acc) + 4 * panel * NR;
    char *to = (char *)s->acc + 4 * panel * NR;
    ACL_UNROLL for (int row = 0; row < rows; row++, to += 4 * s->acc_stride, first += first_stride)
        if (READS_ROWS || row < rows - 1 || row < s->rows) /* a panel's height is rounded up to an even one */
            ACL_UNROLL for (int v = 0; v < panels * NR / LANES; v++) {
                const ptrdiff_t at = column_place(0, spacing, v * LANES);
                vuint x = (vuint)finished_columns(sums[row - row % ROWS_PER_SUM], row, v);
                if (adds)
                    x = ITEM == 4 ? (vuint)((vfloat)x + load_float(first + at)) : x + load_uint(first + at);
                store_int(to + at, (vint)x);
#ifdef __clang__
                __asm__ volatile(""); /* or clang 14 sees a plain copy, and keeps the sums in memory for it */
#endif
            }
}

ACL_INLINE void store_tile(const acl_strip *s, ptrdiff_t panel, ptrdiff_t spacing, tile_sums sums, const int rows,
                           const int panels)
{
    if (s->accumulate || (ITEM == 4 && s->start))
        store_rows(s, panel, spacing, sums, rows, panels, 1);
    else
        store_rows(s, panel, spacing, sums, rows, panels, 0);
}

ACL_INLINE void merge_tile(const tile_walk *walk, ptrdiff_t panel, tile_sums sums, const int rows, const int panels,
                           const tile_ending ending)
{
    const int vectors = panels * NR / LANES;
    vuint x[PATCH_ROOM];
    ACL_UNROLL for (int row = 0; row < rows; row++)
        ACL_UNROLL for (int v = 0; v < vectors; v++)
            x[row * vectors + v] = (vuint)finished_columns(sums[row - row % ROWS_PER_SUM], row, v);
    write_tile(x, walk->merge, rows_merged(walk), panel * NR, rows, vectors,
               ending == REQUANTIZED ? ACL_STAGE_ONNX : ACL_STAGE_DEQUANTIZE);
}

ACL_INLINE void tile_step(tile_sums sums, const char *a, ptrdiff_t a_stride, const char *b, ptrdiff_t b_stride,
                          const int rows, const int panels)
{
    ACL_UNROLL for (int row = 0; row < rows; row += ROWS_PER_SUM) {
        ACL_UNROLL for (int v = 0; v < panels * PANEL_VECTORS; v++) {
            const char *columns = b + v / PANEL_VECTORS * b_stride + v % PANEL_VECTORS * ACL_VECTOR_BYTES;
            sums[row][v] = READS_ROWS ? multiply_step(sums[row][v], a + row * a_stride, 0, columns)
                                      : multiply_step(sums[row][v], a, row, columns);
        }
#ifndef __clang__
        /* Where each row loads a whole vector, gcc would load them all first and spill. */
        if (GROUP_BYTES > 4)
            __asm__ volatile("");
#endif
    }
}

/* One step an iteration: unrolled, gcc moves the sums from register to register until they spill. */
ACL_INLINE void multiply_tile(tile_walk *walk, ptrdiff_t panel, ptrdiff_t spacing, const int mr, const int rows,
                              const int panels, const tile_ending ending)
{
    acl_strip *const s = &walk->s;
    const ptrdiff_t b_stride = spacing * s->b_stride;
    const char *a = s->a, *b = s->b + panel * s->b_stride, *ahead = s->ahead;
    const char *const end = b + (size_t)s->depth / GROUP * STEP_BYTES;
    tile_sums sums;
    start_tile(s, panel, spacing, sums, rows, panels, ending);
    if (ending != REQUANTIZED && s->out && spacing == 1)
        for (int row = 0; row < rows; row++)
            ACL_UNROLL for (int at = 0; at < 4 * panels * NR; at += CACHE_LINE)
                __builtin_prefetch(s->out + row * s->out_stride + 4 * panel * NR + at, 1);
    if (READS_ROWS && s->depth % GROUP) {
        const char *tails = (const char *)walk->tails;
        __asm__ volatile("" : "+r"(tails)); /* or gcc holds their broadcasts from tile to tile, and spills B */
        tile_step(sums, tails, 4, end, b_stride, rows, panels);
    }
    for (; b != end; a += (READS_ROWS ? 1 : mr) * GROUP_BYTES, b += STEP_BYTES, ahead += walk->ahead_step) {
        __asm__("" : "+r"(b)); /* or gcc gives each prefetch a counter of its own */
        if (READS_ROWS)
            __builtin_prefetch(ahead, 0, 2);
        if (!READS_ROWS || (rows != MR && rows > 2)) /* with fewer rows, loads are the limit */
            ACL_UNROLL for (int p = 0; p < panels; p++)
                ACL_UNROLL for (int line = 0; line < STEP_BYTES; line += CACHE_LINE)
                    __builtin_prefetch(b + p * b_stride + line + (READS_ROWS ? DISTANCE_OF_ALL / panels : DISTANCE));
        tile_step(sums, a, s->a_stride, b, b_stride, rows, panels);
    }
    if (READS_ROWS)
        s->ahead = ahead;
    if (ending == STORED)
        store_tile(s, panel, spacing, sums, rows, panels);
    else
        merge_tile(walk, panel, sums, rows, panels, ending);
}

/* One row of tiles. */
ACL_INLINE void multiply_rows(tile_walk *walk, const int mr, const int rows, const tile_ending ending)
{
    const int panels = panels_per_tile(rows);
    const ptrdiff_t count = walk->s.panels;
    ptrdiff_t panel = 0;
    if (rows == 1) {
        /* Its B may come from memory. Panels that are far apart each go on into their neighbour, in a long stream. */
        for (; panel < count / panels; panel++)
            multiply_tile(walk, panel, count / panels, mr, rows, panels, ending);
        panel *= panels;
    }
    for (; rows > 1 && panel + panels <= count; panel += panels)
        multiply_tile(walk, panel, 1, mr, rows, panels, ending);
    if (panels > 4 && panel + 4 <= count)
        multiply_tile(walk, panel, 1, mr, rows, 4, ending), panel += 4;
    if (panels > 2 && panel + 2 <= count)
        multiply_tile(walk, panel, 1, mr, rows, 2, ending), panel += 2;
    if (panels > 1 && panel < count)
        multiply_tile(walk, panel, 1, mr, rows, 1, ending);
    if (ending == DEQUANTIZED)
        apply_any_curve(walk->merge, rows_merged(walk), rows);
}

/* tile_on_rows.h and tile_on_panels.h define these. merge_full_tiles stops before the rows that make no full tile. */
static void multiply(const acl_strip *strip);
ACL_INLINE void merge_full_tiles(tile_walk *walk, int gives_bytes);

/* Multiplies the strip's rows from `first` on into scratch and then merges them. It takes a few rows at a time, so
 * that their sums stay in L1. */
ACL_INLINE void multiply_then_merge(const acl_strip *strip, const acl_merge *merge, const acl_loops *loops,
                                    ptrdiff_t first)
{
    while (first < strip->rows) {
        const ptrdiff_t left = strip->rows - first;
        acl_strip some = *strip;
        some.rows = left < 3 * MR ? left : 2 * MR;
        some.a += first / (READS_ROWS ? 1 : MR) * strip->a_stride;
        some.out = strip->out ? strip->out + first * strip->out_stride : NULL;
        multiply(&some);
        merge_some_rows(merge, first, some.rows, loops);
        first += some.rows;
    }
}

static __attribute__((unused)) void multiply_fused(const acl_strip *strip, const acl_merge *merge,
                                                   const acl_loops *loops)
{
    tile_walk walk = start_walk(strip);
    walk.merge = merge;
    walk.s.start = merge->col_term;
    if (suits_tiles(merge))
        merge_full_tiles(&walk, merge->stage.kind == ACL_STAGE_ONNX);
    multiply_then_merge(strip, merge, loops, rows_merged(&walk));
}

ACL_DEFINE_B_PANELS(b, NR, GROUP, ITEM)

#define TILE_FIELDS \
    ACL_B_PANELS(b, NR, GROUP, ITEM), .depth_align = 16, .tile_panels = 4, .streamed_panels = 4, .is_direct = 1
#define TILE_KERNELS .multiply = multiply, .multiply_fused = ITEM == 1 ? multiply_fused : NULL
#define TILE_A(rows, group) .mr = rows, .a_group = group, .a_group_bytes = group * ITEM

#endif
