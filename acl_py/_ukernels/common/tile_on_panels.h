/* tile.h for a kernel that loads several rows of A at once, and so wants them packed. Its file also defines:
 *
 *   A_IS_SIGNED     as in acl_method
 *   ROWS_PER_SUM    rows that share a register
 */
enum { READS_ROWS = 0 };

#include "tile.h"

/* Heights are rounded up to even ones, to bound the size of the code. */
static void multiply(const acl_strip *strip)
{
    for (tile_walk walk = {*strip}; walk.s.rows > 0; walk_down(&walk.s, MR, walk.s.a_stride)) {
        if (walk.s.rows <= 2)
            multiply_rows(&walk, MR, 2, STORED);
        else if (MR > 4 && walk.s.rows <= 4)
            multiply_rows(&walk, MR, 4, STORED);
        else if (MR > 6 && walk.s.rows <= 6)
            multiply_rows(&walk, MR, 6, STORED);
        else
            multiply_rows(&walk, MR, MR, STORED);
    }
}

static void multiply_thin(const acl_strip *strip)
{
    for (tile_walk walk = {*strip}; walk.s.rows > 0; walk_down(&walk.s, ROWS_PER_SUM, walk.s.a_stride))
        multiply_rows(&walk, ROWS_PER_SUM, ROWS_PER_SUM, STORED);
}

ACL_INLINE void merge_panels(tile_walk *given, const tile_ending ending)
{
    /* These are copies that the stores cannot alias. */
    tile_walk walk = *given;
    const acl_merge merge = *given->merge;
    walk.merge = &merge;
    for (; walk.s.rows >= MR; walk_down(&walk.s, MR, walk.s.a_stride)) multiply_rows(&walk, MR, MR, ending);
    given->s = walk.s;
}

/* A function for each ending, so that each has the registers to itself. */
static __attribute__((noinline, unused)) void requantize_panels(tile_walk *walk) { merge_panels(walk, REQUANTIZED); }
static __attribute__((noinline, unused)) void dequantize_panels(tile_walk *walk) { merge_panels(walk, DEQUANTIZED); }

ACL_INLINE void merge_full_tiles(tile_walk *walk, int gives_bytes)
{
    (gives_bytes ? requantize_panels : dequantize_panels)(walk);
}

/* A lone row is laid out the same whatever its group, and the packer moves 16 bytes at a time. */
enum { THIN_GROUP = ROWS_PER_SUM == 1 ? 16 / ITEM : GROUP };

ACL_DEFINE_PACK(pack_a, .width = MR, .group = GROUP, .item = ITEM, .is_signed = A_IS_SIGNED)
ACL_DEFINE_PACK(pack_thin, .width = ROWS_PER_SUM, .group = THIN_GROUP, .item = ITEM, .is_signed = A_IS_SIGNED)

#define ACL_DEFINE_TILE_METHOD(symbol, label, rate)                                                                \
    static const acl_method thin = {.name = label, TILE_FIELDS, TILE_A(ROWS_PER_SUM, THIN_GROUP),                  \
                                    .a_is_signed = A_IS_SIGNED, .pack_a = pack_thin, .multiply = multiply_thin,    \
                                    .multiply_adds_per_ns = rate};                                                 \
    const acl_method symbol = {.name = label, TILE_FIELDS, TILE_A(MR, GROUP), .a_is_signed = A_IS_SIGNED,          \
                               .pack_a = pack_a, TILE_KERNELS, .thin = &thin, .multiply_adds_per_ns = rate};
