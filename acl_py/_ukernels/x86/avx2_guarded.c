/* The vpmaddubsw loops, for a B that avx2_outliers.c has made safe.
 *
 *                      columns 0-7       columns 8-15        (4 of depth each)
 *   broadcast of a    +----------------+----------------+
 *   (4 of depth)      |  4 rows x 2 accumulators of 8   |    four such tiles to a panel of A
 *                     +----------------+----------------+
 *
 * pairs: vpmaddubsw, vpmaddwd by ones, vpaddd.  quads: two vpmaddubsw joined by vpaddw first.
 */
#include "../common/b_panels.h"
#include "avx2_remedy.h"

enum { TILE_ROWS = 4, ROW_GROUP = 16 };

ACL_DEFINE_PACK(pack_a, .width = MR, .group = B_GROUP, .item = 1)
ACL_DEFINE_PACK(pack_row, .width = 1, .group = ROW_GROUP, .item = 1)
ACL_DEFINE_B_PANELS(b, NR, B_GROUP, 1)

static const int16_t ONES[16] __attribute__((aligned(32))) = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};

/* Both steps are in assembly because compilers reorder the intrinsics until they spill. */
ACL_INLINE void pair_step(__m256i acc[][2], const char *a, const char *b, const int rows)
{
    const __m256i b0 = load256(b), b1 = load256(b + 32), ones = load256(ONES);
    __m256i first, second;
    ACL_UNROLL for (int row = 0; row < rows; row++)
        __asm__ volatile("vpbroadcastd %[a], %[second]\n\t"
                         "vpmaddubsw %[b0], %[second], %[first]\n\t"
                         "vpmaddubsw %[b1], %[second], %[second]\n\t"
                         "vpmaddwd %[ones], %[first], %[first]\n\t"
                         "vpmaddwd %[ones], %[second], %[second]\n\t"
                         "vpaddd %[first], %[c0], %[c0]\n\t"
                         "vpaddd %[second], %[c1], %[c1]"
                         : [c0] "+x"(acc[row][0]), [c1] "+x"(acc[row][1]), [first] "=&x"(first), [second] "=&x"(second)
                         : [a] "m"(*(const char(*)[4])(a + 4 * row)), [b0] "x"(b0), [b1] "x"(b1), [ones] "x"(ones));
}

ACL_INLINE void quad_step(__m256i acc[][2], const char *a, const char *b, const int rows)
{
    const __m256i b0 = load256(b), b1 = load256(b + 32), b2 = load256(b + 64), b3 = load256(b + 96);
    const __m256i ones = load256(ONES);
    __m256i first, second, next;
    ACL_UNROLL for (int row = 0; row < rows; row++)
        __asm__ volatile("vpbroadcastd %[a], %[second]\n\t"
                         "vpbroadcastd %[a_next], %[next]\n\t"
                         "vpmaddubsw %[b0], %[second], %[first]\n\t"
                         "vpmaddubsw %[b2], %[next], %[next]\n\t"
                         "vpaddw %[next], %[first], %[first]\n\t"
                         "vpbroadcastd %[a_next], %[next]\n\t"
                         "vpmaddubsw %[b1], %[second], %[second]\n\t"
                         "vpmaddubsw %[b3], %[next], %[next]\n\t"
                         "vpaddw %[next], %[second], %[second]\n\t"
                         "vpmaddwd %[ones], %[first], %[first]\n\t"
                         "vpmaddwd %[ones], %[second], %[second]\n\t"
                         "vpaddd %[first], %[c0], %[c0]\n\t"
                         "vpaddd %[second], %[c1], %[c1]"
                         : [c0] "+x"(acc[row][0]), [c1] "+x"(acc[row][1]), [first] "=&x"(first),
                           [second] "=&x"(second), [next] "=&x"(next)
                         : [a] "m"(*(const char(*)[4])(a + 4 * row)),
                           [a_next] "m"(*(const char(*)[4])(a + 4 * row + QUAD_BYTES)),
                           [b0] "x"(b0), [b1] "x"(b1), [b2] "x"(b2), [b3] "x"(b3), [ones] "x"(ones));
}

/* The tiles that share a panel of B, `sharers` of them, each prefetch their part of the next one, so that memory is
 * never idle. The remedy takes `vectors` of 8 rows. */
ACL_INLINE void tile(const acl_strip *s, ptrdiff_t panel, ptrdiff_t first_row, panel_remedy *remedy, const int rows,
                     const int quads, const int sharers, const int vectors)
{
    const char *a = s->a + 4 * first_row, *b = s->b + panel * s->b_stride, *const end = b + s->depth * NR;
    const char *const whole_end = b + (s->depth & -(2 * DEPTH_STEP)) * NR;
    const char *ahead =
        b + (sharers == 1 ? PREFETCH_DISTANCE : s->b_stride + first_row / TILE_ROWS * s->depth * NR / sharers);
    __m256i acc[TILE_ROWS][2];
    ACL_UNROLL for (int row = 0; row < rows; row++) acc[row][0] = acc[row][1] = _mm256_setzero_si256();
    if (s->out)
        ACL_UNROLL for (int row = 0; row < rows; row++)
            __builtin_prefetch(s->out + (first_row + row) * s->out_stride + 4 * panel * NR, 1);
    for (; b != whole_end; a += 4 * QUAD_BYTES, b += 4 * QUAD_BYTES, ahead += 4 / sharers * 64)
        ACL_UNROLL for (int i = 0; i < 4; i++) {
            if (i % sharers == 0)
                __builtin_prefetch(ahead + i / sharers * 64);
            if (!quads)
                pair_step(acc, a + i * QUAD_BYTES, b + i * QUAD_BYTES, rows);
            else if (i % 2 == 0)
                quad_step(acc, a + i * QUAD_BYTES, b + i * QUAD_BYTES, rows);
            if (i == 0 && remedy->list.next != remedy->list.end)
                remedy_in_panel(remedy, vectors);
        }
    for (; b != end; a += QUAD_BYTES, b += QUAD_BYTES) pair_step(acc, a, b, rows);
    store_pairs((int32_t *)s->acc + first_row * s->acc_stride + panel * NR, s->acc_stride, acc, rows, s->accumulate);
}

ACL_INLINE void multiply_panels(const acl_strip s, const strip_outliers *o, const int quads, const int vectors)
{
    for (ptrdiff_t panel = 0; panel < s.panels; panel++) {
        __m256i sums[NR][2];
        panel_remedy remedy = start_panel_remedy(&s, o, panel, sums, vectors);
        const int has_outliers = remedy.list.next != remedy.list.end;
        for (ptrdiff_t row = 0; row < s.rows; row += TILE_ROWS)
            switch (s.rows - row) {
            case 1: tile(&s, panel, row, &remedy, 1, quads, 1, vectors); break;
            case 2: tile(&s, panel, row, &remedy, 2, quads, 1, vectors); break;
            case 3: tile(&s, panel, row, &remedy, 3, quads, 1, vectors); break;
            default:
                if (vectors == 2 && s.rows == MR)
                    tile(&s, panel, row, &remedy, TILE_ROWS, quads, 4, vectors);
                else if (vectors == 2 || s.rows == MR / 2)
                    tile(&s, panel, row, &remedy, TILE_ROWS, quads, 2, vectors);
                else
                    tile(&s, panel, row, &remedy, TILE_ROWS, quads, 1, vectors);
            }
        if (has_outliers)
            finish_panel_remedy(&remedy, (int32_t *)s.acc + panel * NR, s.acc_stride, vectors);
    }
}

ACL_INLINE void multiply(const acl_strip s, const strip_outliers *o, const int quads)
{
    s.rows <= MR / 2 ? multiply_panels(s, o, quads, 1) : multiply_panels(s, o, quads, 2);
}

/* Left to themselves, compilers move the sums from register to register until they spill. */
ACL_INLINE void add_in_place(__m256i *sum, __m256i x) { __asm__ volatile("vpaddd %1, %0, %0" : "+x"(*sum) : "x"(x)); }

/* One quad of depth of a single row, or two, against panels that are `stride` apart. */
ACL_INLINE void row_step(__m256i acc[][2], const char *a, const char *b, ptrdiff_t stride, const int panels,
                         const int is_two)
{
    const __m256i first = broadcast32(a), second = is_two ? broadcast32(a + B_GROUP) : first;
    ACL_UNROLL for (int p = 0; p < panels; p++, b += stride) {
        ACL_UNROLL for (int quad = 0; quad <= is_two; quad++)
            __builtin_prefetch(b + quad * QUAD_BYTES + PREFETCH_DISTANCE);
        ACL_UNROLL for (int v = 0; v < 2; v++) {
            __m256i sums = _mm256_maddubs_epi16(first, load256(b + 32 * v));
            if (is_two)
                sums = _mm256_add_epi16(sums, _mm256_maddubs_epi16(second, load256(b + QUAD_BYTES + 32 * v)));
            add_in_place(&acc[p][v], _mm256_madd_epi16(sums, load256(ONES)));
        }
    }
}

/* Takes `panels` that are `spacing` panels apart. */
ACL_INLINE void row_tile(const acl_strip *s, ptrdiff_t panel, ptrdiff_t spacing, row_remedy *remedy, ptrdiff_t pace,
                         const int panels, const int quads)
{
    const char *a = s->a, *b = s->b + panel * s->b_stride, *const end = b + s->depth * NR;
    const char *const whole_end = b + (s->depth & -(2 * DEPTH_STEP)) * NR;
    const ptrdiff_t stride = spacing * s->b_stride;
    __m256i acc[ROW_STREAMS][2];
    ACL_UNROLL for (int p = 0; p < panels; p++) acc[p][0] = acc[p][1] = _mm256_setzero_si256();
    for (; b != whole_end; a += 4 * B_GROUP, b += 4 * QUAD_BYTES) {
        ACL_UNROLL for (int i = 0; i < 4; i += 1 + quads)
            row_step(acc, a + i * B_GROUP, b + i * QUAD_BYTES, stride, panels, quads);
        if (panels > 1)
            advance_row_remedy(remedy, s, pace);
    }
    for (; b != end; a += B_GROUP, b += QUAD_BYTES) row_step(acc, a, b, stride, panels, 0);
    store_pairs((int32_t *)s->acc + panel * NR, spacing * NR, acc, panels, 1);
}

ACL_INLINE void multiply_row(const acl_strip s, const strip_outliers *o, const int quads)
{
    const ptrdiff_t spacing = s.panels / ROW_STREAMS;
    /* The pace spreads the outliers over the turns of the loop. */
    const ptrdiff_t turns = spacing * (s.depth / (2 * DEPTH_STEP)) + 1;
    const ptrdiff_t count = o->starts ? o->starts[s.panels] - o->starts[0] : 0;
    const ptrdiff_t pace = count / (OUTLIERS_AT_ONCE * turns) + 1;
    row_remedy remedy = start_row_remedy(&s, o);
    /* The remedy may reach a panel before its tile does, so both add. */
    if (!s.accumulate)
        memset(s.acc, 0, s.panels * NR * sizeof(int32_t));
    for (ptrdiff_t panel = 0; panel < spacing; panel++) row_tile(&s, panel, spacing, &remedy, pace, ROW_STREAMS, quads);
    for (ptrdiff_t panel = spacing * ROW_STREAMS; panel < s.panels; panel++) row_tile(&s, panel, 0, NULL, 0, 1, quads);
    while (advance_row_remedy(&remedy, &s, PTRDIFF_MAX)) continue;
}

#define DEFINE_KERNEL(name, body, quads)                                                                        \
    static __attribute__((noinline)) void name(const acl_strip *s, const acl_outlier *all,                      \
                                               const int64_t *starts, ptrdiff_t first_depth)                    \
    {                                                                                                           \
        body(*s, &(strip_outliers){all, starts, first_depth}, quads);                                           \
    }                                                                                                           \
    static void name##_alone(const acl_strip *s) { name(s, NULL, NULL, 0); }
#define KERNEL(name) .multiply = name##_alone, .multiply_with_outliers = name

DEFINE_KERNEL(multiply_pairs, multiply, 0)
DEFINE_KERNEL(multiply_quads, multiply, 1)
DEFINE_KERNEL(multiply_row_pairs, multiply_row, 0)
DEFINE_KERNEL(multiply_row_quads, multiply_row, 1)

#define SHARED ACL_B_PANELS(b, NR, B_GROUP, 1), .depth_align = 16, .tile_panels = 1, .streamed_panels = ROW_STREAMS
#define PAIRS .name = "avx2-pairs", .multiply_adds_per_ns = 115
#define QUADS .name = "avx2-quads", .multiply_adds_per_ns = 140
#define A_GROUP(depth) .a_group = depth, .a_group_bytes = depth
#define ROW SHARED, .mr = 1, A_GROUP(ROW_GROUP), .pack_a = pack_row
#define PANEL SHARED, .mr = MR, A_GROUP(B_GROUP), .pack_a = pack_a

static const acl_method row_pairs = {ROW, PAIRS, KERNEL(multiply_row_pairs)};
static const acl_method row_quads = {ROW, QUADS, KERNEL(multiply_row_quads)};

const acl_method acl_avx2_pairs = {
    PANEL, PAIRS, KERNEL(multiply_pairs), .thin = &row_pairs,
    .split = acl_avx2_split_pairs, .max_outlier_share = 0.03,
};

const acl_method acl_avx2_quads = {
    PANEL, QUADS, KERNEL(multiply_quads), .thin = &row_quads,
    .split = acl_avx2_split_quads, .max_outlier_share = 0.008,
};
