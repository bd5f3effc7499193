/* Plain C for any little-endian CPU. The odd tiles expose callers that assume a tile shape. */
#include "../blocks.h"
#include "../common/b_panels.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "acl_py needs a little-endian CPU"
#endif

enum { MR = 3, NR = 5, GROUP = 16, FLOAT_MR = 3, FLOAT_NR = 12, FLOAT_GROUP = 4, CHUNK = 512 };

ACL_DEFINE_PACK(pack_a, .width = MR, .group = GROUP, .item = 1)
ACL_DEFINE_B_PANELS(b, NR, GROUP, 1)
ACL_DEFINE_PACK(pack_float_a, .width = FLOAT_MR, .group = FLOAT_GROUP, .item = 4)
ACL_DEFINE_B_PANELS(float_b, FLOAT_NR, 1, 4)

/* Compilers vectorise long dot products of 16-bit values well, so the lines are spread out first. */
ACL_INLINE void spread(int16_t lines[][CHUNK], const char *panel, ptrdiff_t depth, const int width, const int is_signed)
{
    for (ptrdiff_t d = 0; d < depth; d += GROUP)
        for (int line = 0; line < width; line++)
            for (int i = 0; i < GROUP; i++) {
                const char value = panel[d * width + line * GROUP + i];
                lines[line][d + i] = is_signed ? (int8_t)value : (uint8_t)value;
            }
}

static void multiply(const acl_strip *s)
{
    int16_t a[MR][CHUNK], b[NR][CHUNK];
    for (ptrdiff_t first = 0; first < s->depth; first += CHUNK) {
        const ptrdiff_t depth = acl_min(CHUNK, s->depth - first);
        spread(a, s->a + first * MR, depth, MR, 0);
        for (ptrdiff_t panel = 0; panel < s->panels; panel++) {
            spread(b, s->b + panel * s->b_stride + first * NR, depth, NR, 1);
            for (ptrdiff_t row = 0; row < s->rows; row++) {
                uint32_t *acc = (uint32_t *)s->acc + row * s->acc_stride + panel * NR;
                int32_t sums[NR] = {0};
                for (ptrdiff_t d = 0; d < depth; d++)
                    ACL_UNROLL for (int col = 0; col < NR; col++) sums[col] += a[row][d] * b[col][d];
                for (int col = 0; col < NR; col++)
                    acc[col] = (uint32_t)sums[col] + (s->accumulate || first ? acc[col] : 0);
            }
        }
    }
}

static void multiply_float(const acl_strip *s)
{
    typedef float floats __attribute__((vector_size(16), aligned(4)));
    enum { VECTORS = FLOAT_NR / 4 };
    for (ptrdiff_t panel = 0; panel < s->panels; panel++) {
        const floats *b = (const floats *)(s->b + panel * s->b_stride);
        floats sums[FLOAT_MR][VECTORS] = {{{0}}};
        for (ptrdiff_t d = 0; d < s->depth; d++, b += VECTORS) {
            const float *a = (const float *)s->a + (d & -FLOAT_GROUP) * FLOAT_MR + (d & (FLOAT_GROUP - 1));
            ACL_UNROLL for (int row = 0; row < FLOAT_MR; row++)
                ACL_UNROLL for (int v = 0; v < VECTORS; v++) sums[row][v] += a[row * FLOAT_GROUP] * b[v];
        }
        ACL_UNROLL for (int row = 0; row < FLOAT_MR; row++) {
            floats *acc = (floats *)((float *)s->acc + row * s->acc_stride + panel * FLOAT_NR);
            ACL_UNROLL for (int v = 0; v < VECTORS; v++) acc[v] = s->accumulate ? acc[v] + sums[row][v] : sums[row][v];
        }
    }
}

static const acl_method integer = {
    .name = "portable", ACL_B_PANELS(b, NR, GROUP, 1),
    .mr = MR, .a_group = GROUP, .a_group_bytes = GROUP, .pack_a = pack_a, .multiply = multiply,
    .depth_align = 16, .tile_panels = 1, .streamed_panels = 1, .multiply_adds_per_ns = 30,
};

static const acl_method floating = {
    .name = "portable-float", ACL_B_PANELS(float_b, FLOAT_NR, 1, 4),
    .mr = FLOAT_MR, .a_group = FLOAT_GROUP, .a_group_bytes = 4 * FLOAT_GROUP, .pack_a = pack_float_a,
    .multiply = multiply_float, .depth_align = 16, .tile_panels = 1, .streamed_panels = 1, .multiply_adds_per_ns = 15,
};

extern const acl_loops acl_loops_portable;

extern const acl_block_method acl_portable_blocks;

const acl_isa acl_isa_portable = {
    .name = "portable", .integer = &integer, .floating = &floating, .loops = &acl_loops_portable,
    .blocks = &acl_portable_blocks.method,
};
