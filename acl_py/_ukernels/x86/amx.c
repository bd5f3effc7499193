/* Intel AMX: each instruction multiplies 16 rows by 16 columns, 64 of depth at a time. The rest is AVX-512 VNNI's.
 *
 *                        tmm6: a panel of B   tmm7: the next
 *   tmm4: rows 0-15     +--------------------+----------------+
 *                       |        tmm0        |      tmm1      |
 *   tmm5: rows 16-31    |        tmm2        |      tmm3      |
 *                       +--------------------+----------------+
 *
 * 64 of depth of a VNNI panel are already a tile of B, and a tile of A is loaded from its rows where they lie.
 * This file has no AVX-512 in it, so that its machine code can be tested on any processor with AVX2. */
#include <immintrin.h>

#include "../blocks.h"
#include "../common/inline.h"
#include "../matrix_unit.h"
#include "cpu.h"

extern const acl_method acl_avx512_integer, acl_avx512_float;
extern const acl_block_method acl_avx512_blocks;
extern const acl_loops acl_loops_avx512;

enum { TILE_ROWS = 16, TILE_BYTES = 64, MR = 2 * TILE_ROWS, NR = 16, GROUP = 4, PREFETCHES_PER_STEP = 4 };

/* Not the intrinsics, since gcc 12's do not tell the compiler what memory they touch. */
#define LOAD_WITH(instruction, tile, from, stride) \
    __asm__ volatile(instruction " (%0,%1,1), %%tmm" #tile : : "r"(from), "r"((ptrdiff_t)(stride)) : "memory")
#define LOAD(tile, from, stride) LOAD_WITH("tileloadd", tile, from, stride)
/* B passes by once for each band of rows, and should not push those out of L1. */
#define STREAM(tile, from) LOAD_WITH("tileloaddt1", tile, from, TILE_BYTES)
#define STORE(tile, to, stride) \
    __asm__ volatile("tilestored %%tmm" #tile ", (%0,%1,1)" : : "r"(to), "r"((ptrdiff_t)(stride)) : "memory")
#define ZERO(tile) __asm__ volatile("tilezero %%tmm" #tile : :)
#define ADD_PRODUCT_WITH(instruction, sums, a, b) \
    __asm__ volatile(instruction " %%tmm" #b ", %%tmm" #a ", %%tmm" #sums : :)
#define ADD_PRODUCT(sums, a, b, is_signed)           \
    do {                                             \
        if (is_signed)                               \
            ADD_PRODUCT_WITH("tdpbssd", sums, a, b); \
        else                                         \
            ADD_PRODUCT_WITH("tdpbusd", sums, a, b); \
    } while (0)

/* The shapes of a thread's tiles. Palette 0 means that it has none. */
typedef struct {
    uint8_t palette, start_row, reserved[14];
    uint16_t bytes[16];
    uint8_t rows[16];
} tile_config;

_Static_assert(sizeof(tile_config) <= sizeof(acl_unit_state), "the caller's configuration must fit");

static void read_config(tile_config *config) { __asm__ volatile("sttilecfg %0" : "=m"(*config)); }

/* Asking the processor is much quicker than loading, and cannot be out of date, whatever ran since the last time. */
static void ensure_config(const tile_config *wanted)
{
    tile_config current;
    read_config(&current);
    if (memcmp(&current, wanted, sizeof current))
        __asm__ volatile("ldtilecfg %0" : : "m"(*wanted));
}

/* Some libraries load their configuration once for each thread. If there was none, leaving releases the tiles. */
static void enter(acl_unit_state *saved) { read_config((tile_config *)saved); }
static void leave(const acl_unit_state *saved) { ensure_config((const tile_config *)saved); }

static void shape_tiles(int rows, int step)
{
    const int upper = (int)acl_min(rows, TILE_ROWS), lower = rows - upper, lower_bytes = lower ? TILE_BYTES : 0;
    ensure_config(&(tile_config){
        .palette = 1,
        .rows = {upper, upper, lower, lower, upper, lower, step / GROUP, step / GROUP},
        .bytes = {TILE_BYTES, TILE_BYTES, lower_bytes, lower_bytes, step, lower ? step : 0, TILE_BYTES, TILE_BYTES},
    });
}

/* Up to MR rows of a strip. */
typedef struct {
    const char *a, *first; /* `first` is what the sums start from, or NULL */
    char *sums;
    ptrdiff_t a_stride, first_stride, sums_stride;
    ptrdiff_t step, whole_depth; /* the depth of an instruction, and what whole steps cover */
    ptrdiff_t tail_start;        /* the depth at which one more step starts, if `tail` is not NULL */
    const char *tail;
    const char *ahead;
    ptrdiff_t ahead_step;
} band;

/* A shallower tile for the rest of the depth would take another configuration, and loading one clears the sums. So the
 * last step is a whole one that ends where B does. It reads a copy of A, with zeros for the depth that is done. */
static void copy_tail(char tail[MR][TILE_BYTES], const band *b, int rows, ptrdiff_t depth)
{
    for (int row = 0; row < rows; row++) {
        memset(tail[row], 0, TILE_BYTES);
        copy_short(tail[row] + b->whole_depth - b->tail_start, b->a + row * b->a_stride + b->whole_depth,
                   depth - b->whole_depth);
    }
}

/* Does `action(tile, row, column)` for each tile of sums that is in use. */
#define FOR_EACH_SUM_TILE(action)         \
    do {                                  \
        action(0, 0, 0);                  \
        if (is_wide)                      \
            action(1, 0, NR);             \
        if (is_tall)                      \
            action(2, TILE_ROWS, 0);      \
        if (is_tall && is_wide)           \
            action(3, TILE_ROWS, NR);     \
    } while (0)
#define CLEAR_SUMS(tile, row, column) ZERO(tile)
#define LOAD_SUMS(tile, row, column) LOAD(tile, b->first + row * b->first_stride + 4 * (col + column), b->first_stride)
#define STORE_SUMS(tile, row, column) STORE(tile, b->sums + row * b->sums_stride + 4 * (col + column), b->sums_stride)

/* Tiles are not renamed, so each is loaded just before its first use. */
ACL_INLINE void multiply_step(const char *a, ptrdiff_t a_stride, const char *panel, ptrdiff_t b_stride,
                              const int is_signed, const int is_tall, const int is_wide)
{
    LOAD(4, a, a_stride);
    STREAM(6, panel);
    ADD_PRODUCT(0, 4, 6, is_signed);
    if (is_wide) {
        STREAM(7, panel + b_stride);
        ADD_PRODUCT(1, 4, 7, is_signed);
    }
    if (is_tall) {
        LOAD(5, a + TILE_ROWS * a_stride, a_stride);
        ADD_PRODUCT(2, 5, 6, is_signed);
        if (is_wide)
            ADD_PRODUCT(3, 5, 7, is_signed);
    }
}

/* The band against one panel of B, or two if `is_wide`, from column `col` on. */
ACL_INLINE void multiply_panels(band *b, const acl_strip *s, ptrdiff_t col, const int is_signed, const int is_tall,
                                const int is_wide)
{
    const char *const a = b->a, *const panel = s->b + col / NR * s->b_stride, *ahead = b->ahead;
    const ptrdiff_t a_stride = b->a_stride, b_stride = s->b_stride, step = b->step, whole_depth = b->whole_depth;
    const ptrdiff_t ahead_step = b->ahead_step;
    if (b->first)
        FOR_EACH_SUM_TILE(LOAD_SUMS);
    else
        FOR_EACH_SUM_TILE(CLEAR_SUMS);
    for (ptrdiff_t depth = 0; depth < whole_depth; depth += step) {
        multiply_step(a + depth, a_stride, panel + NR * depth, b_stride, is_signed, is_tall, is_wide);
        if (ahead_step)
            ACL_UNROLL for (int i = 0; i < PREFETCHES_PER_STEP; i++, ahead += ahead_step)
                __builtin_prefetch(ahead, 0, 2);
    }
    if (b->tail)
        multiply_step(b->tail, TILE_BYTES, panel + NR * b->tail_start, b_stride, is_signed, is_tall, is_wide);
    FOR_EACH_SUM_TILE(STORE_SUMS);
    b->ahead = ahead;
}

ACL_INLINE void multiply_band(band *b, const acl_strip *s, const int is_signed, const int is_tall)
{
    ptrdiff_t panel = 0;
    for (; panel + 2 <= s->panels; panel += 2) multiply_panels(b, s, panel * NR, is_signed, is_tall, 1);
    if (panel < s->panels)
        multiply_panels(b, s, panel * NR, is_signed, is_tall, 0);
}

static void add_row_terms(const band *b, const int32_t *terms, int rows, ptrdiff_t cols)
{
    for (int row = 0; row < rows; row++) {
        const __m256i term = _mm256_set1_epi32(terms[row]);
        for (ptrdiff_t col = 0; col < cols; col += 8) {
            __m256i *const sums = (__m256i *)(b->sums + row * b->sums_stride + 4 * col);
            _mm256_storeu_si256(sums, _mm256_add_epi32(_mm256_loadu_si256(sums), term));
        }
    }
}

ACL_INLINE void multiply(const acl_strip *s, const int is_signed)
{
    _Alignas(64) char tail[MR][TILE_BYTES];
    const ptrdiff_t padded_depth = (s->depth + GROUP - 1) & -GROUP, step = acl_min(padded_depth, TILE_BYTES);
    const ptrdiff_t whole_depth = s->depth < step ? 0 : step < TILE_BYTES ? step : s->depth & -TILE_BYTES;
    const ptrdiff_t steps = (s->rows + MR - 1) / MR * ((s->panels + 1) / 2) * (s->depth / TILE_BYTES);
    band b = {
        .a_stride = s->a_stride, .sums_stride = 4 * s->acc_stride, .first_stride = s->start ? 0 : 4 * s->acc_stride,
        .step = step, .whole_depth = whole_depth, .tail_start = padded_depth - step,
        .tail = whole_depth < s->depth ? tail[0] : NULL,
        .ahead = s->ahead, .ahead_step = ahead_step(s, PREFETCHES_PER_STEP * steps),
    };
    for (ptrdiff_t row = 0; row < s->rows; row += MR) {
        const int rows = (int)acl_min(s->rows - row, MR);
        b.a = s->a + row * b.a_stride;
        b.sums = (char *)s->acc + row * b.sums_stride;
        b.first = s->start ? s->start : s->accumulate ? b.sums : NULL;
        shape_tiles(rows, (int)step);
        if (b.tail)
            copy_tail(tail, &b, rows, s->depth);
        if (rows > TILE_ROWS)
            multiply_band(&b, s, is_signed, 1);
        else
            multiply_band(&b, s, is_signed, 0);
        if (s->row_start)
            add_row_terms(&b, s->row_start + row, rows, s->panels * NR);
    }
}

static void multiply_unsigned(const acl_strip *strip) { multiply(strip, 0); }
static void multiply_signed(const acl_strip *strip) { multiply(strip, 1); }

static void pack_unsigned(const acl_source *source, char *rows, ptrdiff_t stride, int32_t *sums)
{
    acl_avx512_integer.pack_a(source, rows, stride, sums);
}

static int32_t signed_sum(const char *row, ptrdiff_t depth)
{
    __m256i pairs = _mm256_setzero_si256();
    ptrdiff_t at = 0;
    for (; at + 32 <= depth; at += 32) {
        const __m256i bytes = _mm256_loadu_si256((const __m256i *)(row + at));
        const __m256i words = _mm256_maddubs_epi16(_mm256_set1_epi8(1), bytes);
        pairs = _mm256_add_epi32(pairs, _mm256_madd_epi16(words, _mm256_set1_epi16(1)));
    }
    int32_t lanes[8], sum = 0;
    memcpy(lanes, &pairs, sizeof lanes);
    for (int lane = 0; lane < 8; lane++) sum += lanes[lane];
    for (; at < depth; at++) sum += (int8_t)row[at];
    return sum;
}

/* VNNI's packer copies rows of either sign, but would sum them as unsigned. */
static void pack_signed(const acl_source *source, char *rows, ptrdiff_t stride, int32_t *sums)
{
    acl_avx512_integer.pack_a(source, rows, stride, NULL);
    if (sums)
        for (ptrdiff_t line = 0; line < source->lines; line++)
            sums[line] = signed_sum(rows + line * stride, source->depth);
}

ACL_BORROW_B_PANELS(acl_avx512_integer)

/* The rate is a guess: twice that of VNNI. */
#define AMX_FIELDS                                                                                                \
    ACL_UNIT_METHOD_FIELDS, .name = "amx", .a_group = 1, .a_group_bytes = 1, .depth_align = TILE_BYTES,           \
    .reads_rows = 1, .enter = enter, .leave = leave, .multiply_adds_per_ns = 700

static const acl_method for_uint8 = {AMX_FIELDS, .pack_a = pack_unsigned, .multiply = multiply_unsigned};
static const acl_method for_int8 = {AMX_FIELDS, .a_is_signed = 1, .pack_a = pack_signed, .multiply = multiply_signed};

const acl_matrix_isa acl_isa_amx = {
    .isa = {.name = "amx", .features = ACL_X86_AVX2_FMA | ACL_X86_AVX512_VNNI | ACL_MATRIX_UNIT,
            .integer = &acl_avx512_integer, .floating = &acl_avx512_float, .loops = &acl_loops_avx512,
            .blocks = &acl_avx512_blocks.method},
    .for_uint8 = &for_uint8, .for_int8 = &for_int8, .acquire = acl_x86_request_tiles,
    .fewest_rows = 6, .least_depth = 32, .fewest_multiply_adds = 1 << 17,
};
