/* tile.h for a kernel that broadcasts four bytes of one row of A at a time, and so can read A where it lies.
 * MR is 6, and 8-bit A is unsigned. Its file also defines:
 *
 *   HAS_TALL_TILES  whether the registers hold 12 rows of half the panels
 */
enum { READS_ROWS = 1, ROWS_PER_SUM = 1, STREAM_DEPTH = 4 * GROUP, STREAM_BYTES = 1 << 20 };

#include "tile.h"

/* The last 1 to 3 bytes of each row. What fills up their words meets B's padding of zeros. */
static __attribute__((noinline)) void gather_tails(uint32_t *words, const char *rows, ptrdiff_t stride, ptrdiff_t depth,
                                                   int height)
{
    const ptrdiff_t count = depth % GROUP;
    const uint8_t *a = (const uint8_t *)rows + depth - count;
    for (int row = 0; row < height; row++, a += stride) words[row] = a[0] | a[count / 2] << 8 | a[count - 1] << 16;
}

ACL_INLINE void walk_rows(tile_walk *given, ptrdiff_t times, const int height, const tile_ending ending)
{
    /* These are copies that the stores cannot alias. */
    tile_walk walk = *given;
    const acl_merge merge = ending == STORED ? (acl_merge){0} : *given->merge;
    uint32_t tails[2 * MR];
    walk.merge = &merge;
    for (walk.tails = tails; times; times--) {
        if (walk.s.depth % GROUP)
            gather_tails(tails, walk.s.a, walk.s.a_stride, walk.s.depth, height);
        multiply_rows(&walk, height, height, ending);
        walk_down(&walk.s, height, height * walk.s.a_stride);
    }
    given->s = walk.s;
}

/* A function for each height and ending, so that each has the registers to itself. */
#define DEFINE_WALK(name, height, ending)                                                \
    static __attribute__((noinline, unused)) void name(tile_walk *walk, ptrdiff_t times) \
    {                                                                                    \
        walk_rows(walk, times, height, ending);                                          \
    }

DEFINE_WALK(multiply_1, 1, STORED)
DEFINE_WALK(multiply_2, 2, STORED)
DEFINE_WALK(multiply_3, 3, STORED)
DEFINE_WALK(multiply_4, 4, STORED)
DEFINE_WALK(multiply_5, 5, STORED)
DEFINE_WALK(multiply_6, 6, STORED)
DEFINE_WALK(multiply_8, 8, STORED)
DEFINE_WALK(multiply_12, 12, STORED)
DEFINE_WALK(requantize_6, 6, REQUANTIZED)
DEFINE_WALK(requantize_12, 12, REQUANTIZED)
DEFINE_WALK(dequantize_6, 6, DEQUANTIZED)
DEFINE_WALK(dequantize_12, 12, DEQUANTIZED)

/* One row and a B in L2, with neighbouring steps in registers of their own. Ice Lake reads one stream slowly, and
 * Zen 5 many. */
static __attribute__((noinline, unused)) void multiply_in_two_streams(const acl_strip *strip)
{
    enum { STEPS = STREAM_DEPTH / GROUP / PANEL_VECTORS };
    const acl_strip s = *strip;
    const ptrdiff_t spacing = s.panels / 2;
    for (ptrdiff_t panel = 0; panel < spacing; panel++) {
        const char *b = s.b + panel * s.b_stride;
        tile_sums sums;
        start_tile(&s, panel, spacing, sums, 1, 2, STORED);
        ACL_UNROLL for (int step = 1; step < STEPS; step++)
            ACL_UNROLL for (int v = 0; v < 2 * PANEL_VECTORS; v++) sums[step][v] = (vsum){0};
        for (const char *a = s.a; a < s.a + s.depth * ITEM; a += STEPS * GROUP_BYTES, b += STEPS * STEP_BYTES)
            ACL_UNROLL for (int step = 0; step < STEPS; step++)
                tile_step(sums + step, a + step * GROUP_BYTES, 0, b + step * STEP_BYTES, spacing * s.b_stride, 1, 2);
        ACL_UNROLL for (int step = 1; step < STEPS; step++)
            ACL_UNROLL for (int v = 0; v < 2 * PANEL_VECTORS; v++)
                sums[0][v] = (vsum)((vuint)sums[0][v] + (vuint)sums[step][v]);
        store_tile(&s, panel, spacing, sums, 1, 2);
    }
}

/* A tile of one or two rows would wait for B, so those join the six before them. */
ACL_INLINE ptrdiff_t full_tiles_in(ptrdiff_t rows) { return rows % 6 ? (rows - 3) / 6 : rows / 6; }

static void multiply(const acl_strip *strip)
{
    static void (*const by_height[])(tile_walk *, ptrdiff_t) = {
        NULL, multiply_1, multiply_2, multiply_3, multiply_4, multiply_5,
    };
    if (ITEM == 1 && strip->rows == 1 && strip->depth % STREAM_DEPTH == 0 && strip->depth >= 8 * STREAM_DEPTH &&
        strip->panels % 2 == 0 && strip->panels * strip->b_stride <= STREAM_BYTES) {
        multiply_in_two_streams(strip);
        return;
    }
    tile_walk walk = start_walk(strip);
    if (HAS_TALL_TILES && strip->panels <= 2 && strip->rows >= 12)
        multiply_12(&walk, strip->rows / 12);
    if (full_tiles_in(walk.s.rows))
        multiply_6(&walk, full_tiles_in(walk.s.rows));
    if (HAS_TALL_TILES && walk.s.rows == 8)
        multiply_8(&walk, 1);
    if (walk.s.rows > 6)
        multiply_4(&walk, 1);
    if (walk.s.rows)
        by_height[walk.s.rows](&walk, 1);
}

ACL_INLINE void merge_full_tiles(tile_walk *walk, int gives_bytes)
{
    if (HAS_TALL_TILES && walk->s.panels <= 2 && walk->s.rows >= 12)
        (gives_bytes ? requantize_12 : dequantize_12)(walk, walk->s.rows / 12);
    if (full_tiles_in(walk->s.rows))
        (gives_bytes ? requantize_6 : dequantize_6)(walk, full_tiles_in(walk->s.rows));
}

#include "copy_rows.h"

#define ACL_DEFINE_TILE_METHOD(symbol, label, rate)                                                              \
    const acl_method symbol = {.name = label, TILE_FIELDS, TILE_A(MR, 1), .reads_rows = 1, .pack_a = pack_a,    \
                               TILE_KERNELS, .multiply_adds_per_ns = rate};
