/* The loop nest of a kernel that keeps a tile of sums in registers and has one multiply-accumulate
 * step. Its file includes vector.h, defines the names below, includes this, and then defines the
 * primitives declared here.
 *
 *   vsum            the type of a register of sums
 *   MR, NR, GROUP   a panel of A, a panel of B, and the depth of a step
 *   ITEM            bytes per element: 1, or 4 for float
 *   A_IS_SIGNED     as in acl_method
 *   TILE_ROWS       rows that the registers hold at once; it is even and divides MR
 *   ROWS_PER_SUM    rows that share a register
 */
#ifndef ACL_TILE_H
#define ACL_TILE_H

#include "pack.h"

enum {
    GROUP_BYTES = GROUP * ITEM,
    STEP_BYTES = NR * GROUP_BYTES, /* of one panel of B */
    PANEL_VECTORS = STEP_BYTES / ACL_VECTOR_BYTES,
    MOST_PANELS = 8,
    CACHE_LINE = 64,
    PREFETCH_BYTES = 1024
};

/* Adds the products of the vector of B at `b` and one row of the step of A at `a`. */
ACL_INLINE vsum multiply_step(vsum sum, const char *a, const int row, const char *b);
/* Columns LANES * index onwards of one row, out of the registers that hold that row. */
ACL_INLINE vsum finished_columns(const vsum *sums, const int row, const int index);
/* How many panels of B a tile of this height spans: 1, 2, 4 or 8. Fewer rows take more panels, to
 * keep enough independent sums in flight. */
ACL_INLINE int panels_per_tile(const int rows);

typedef vsum tile_sums[TILE_ROWS][MOST_PANELS * PANEL_VECTORS];

ACL_INLINE void store_tile(const acl_strip *s, ptrdiff_t panel, tile_sums sums, const int rows, const int panels)
{
    /* With a branch instead of this mask, clang 14 sees a plain copy and keeps the sums in memory for it. */
    const uint32_t keep = s->accumulate ? UINT32_MAX : 0;
    int32_t *out = (int32_t *)s->acc + panel * NR;
    ACL_UNROLL for (int row = 0; row < rows; row++, out += s->acc_stride)
        ACL_UNROLL for (int v = 0; v < panels * NR / LANES; v++) {
            const vuint x = (vuint)finished_columns(sums[row - row % ROWS_PER_SUM], row, v);
            const vuint old = load_uint(out + v * LANES) & keep;
            store_int(out + v * LANES, ITEM == 4 ? (vint)((vfloat)x + (vfloat)old) : (vint)(x + old));
        }
}

/* One step an iteration: unrolled, gcc moves the sums from register to register until they spill. */
ACL_INLINE void multiply_tile(const acl_strip *s, ptrdiff_t panel, const int mr, const int rows, const int panels)
{
    const char *a = s->a, *b = s->b + panel * s->b_stride, *const end = b + s->depth * ITEM * NR;
    tile_sums sums;
    ACL_UNROLL for (int row = 0; row < rows; row += ROWS_PER_SUM)
        ACL_UNROLL for (int v = 0; v < panels * PANEL_VECTORS; v++) sums[row][v] = (vsum){0};
    do {
        __asm__("" : "+r"(b)); /* or gcc gives each prefetch a counter of its own */
        ACL_UNROLL for (int p = 0; p < panels; p++)
            ACL_UNROLL for (int line = 0; line < STEP_BYTES; line += CACHE_LINE)
                __builtin_prefetch(b + p * s->b_stride + line + PREFETCH_BYTES);
        ACL_UNROLL for (int row = 0; row < rows; row += ROWS_PER_SUM) {
            ACL_UNROLL for (int v = 0; v < panels * PANEL_VECTORS; v++) {
                const char *columns = b + v / PANEL_VECTORS * s->b_stride + v % PANEL_VECTORS * ACL_VECTOR_BYTES;
                sums[row][v] = multiply_step(sums[row][v], a, row, columns);
            }
#ifndef __clang__
            /* Where each row loads a whole vector, gcc would load them all first and spill. */
            if (GROUP_BYTES > 4)
                __asm__ volatile("");
#endif
        }
        a += mr * GROUP_BYTES;
        b += STEP_BYTES;
    } while (b != end);
    store_tile(s, panel, sums, rows, panels);
}

ACL_INLINE void multiply_rows(const acl_strip s, const int mr, const int rows)
{
    const int panels = panels_per_tile(rows);
    ptrdiff_t panel = 0;
    for (; panel + panels <= s.panels; panel += panels) multiply_tile(&s, panel, mr, rows, panels);
    if (panels > 4 && panel + 4 <= s.panels)
        multiply_tile(&s, panel, mr, rows, 4), panel += 4;
    if (panels > 2 && panel + 2 <= s.panels)
        multiply_tile(&s, panel, mr, rows, 2), panel += 2;
    if (panels > 1 && panel < s.panels)
        multiply_tile(&s, panel, mr, rows, 1);
}

/* Heights are rounded up to even ones, to bound the size of the code. */
static void multiply(const acl_strip *strip)
{
    for (acl_strip s = *strip; s.rows > 0; s.rows -= TILE_ROWS) {
        if (TILE_ROWS > 2 && s.rows <= 2)
            multiply_rows(s, MR, 2);
        else if (TILE_ROWS > 4 && s.rows <= 4)
            multiply_rows(s, MR, 4);
        else if (TILE_ROWS > 6 && s.rows <= 6)
            multiply_rows(s, MR, 6);
        else if (TILE_ROWS > 8 && s.rows <= 8)
            multiply_rows(s, MR, 8);
        else
            multiply_rows(s, MR, TILE_ROWS);
        s.a += TILE_ROWS * GROUP_BYTES;
        s.acc = (int32_t *)s.acc + TILE_ROWS * s.acc_stride;
    }
}

static void multiply_thin(const acl_strip *s) { multiply_rows(*s, ROWS_PER_SUM, ROWS_PER_SUM); }

/* A lone row is laid out the same whatever its group, and the packer moves 16 bytes at a time. */
enum { THIN_GROUP = ROWS_PER_SUM == 1 ? 16 / ITEM : GROUP };

ACL_DEFINE_PACK(pack_a, .width = MR, .group = GROUP, .item = ITEM, .is_signed = A_IS_SIGNED)
ACL_DEFINE_PACK(pack_thin, .width = ROWS_PER_SUM, .group = THIN_GROUP, .item = ITEM, .is_signed = A_IS_SIGNED)
ACL_DEFINE_PACK(pack_b, .width = NR, .group = GROUP, .item = ITEM, .is_signed = 1)

#define TILE_FIELDS \
    .nr = NR, .b_group = GROUP, .a_size = ITEM, .b_size = ITEM, .a_is_signed = A_IS_SIGNED, .pack_b = pack_b
#define THIN_FIELDS .mr = ROWS_PER_SUM, .a_group = THIN_GROUP, .pack_a = pack_thin, .multiply = multiply_thin
#define FULL_FIELDS .mr = MR, .a_group = GROUP, .pack_a = pack_a, .multiply = multiply, .thin = &thin

#define ACL_DEFINE_TILE_METHOD(symbol, label)                                 \
    static const acl_method thin = {.name = label, TILE_FIELDS, THIN_FIELDS}; \
    const acl_method symbol = {.name = label, TILE_FIELDS, FULL_FIELDS};

#endif
