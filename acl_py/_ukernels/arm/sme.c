/* Arm SME: smopa adds the outer product of 16 rows and 16 columns, 4 of depth at a time, to a tile of ZA.
 *
 *                      z2: a panel of B   z3: the next
 *   z0: rows 0-15     +------------------+--------------+
 *                     |       za0        |     za1      |
 *   z1: rows 16-31    |       za2        |     za3      |
 *                     +------------------+--------------+
 *
 * Apple's cores have no SVE outside streaming mode, and no NEON inside it. So the compiler is told of neither SVE nor
 * SME, and everything from smstart to smstop is one statement of assembly. It uses only SME1. */
#include "../blocks.h"
#include "../matrix_unit.h"
#include "cpu.h"
#include "neon.h"

#include "../common/pack.h"

extern const acl_method acl_sme_dotprod;
extern const acl_block_method acl_i8mm_blocks;

enum { VECTOR_BYTES = 64, TILE_ROWS = 16, MR = 2 * TILE_ROWS, NR = 16, GROUP = 4 };

#define WITH_SME ".arch_extension sme\n"

static int has_usual_vectors(void)
{
    uint64_t bytes;
    __asm__ volatile(WITH_SME "rdsvl %0, 1" : "=r"(bytes));
    return bytes == VECTOR_BYTES;
}

/* A caller may leave its own values in ZA across a call. A thread may also have changed its vector length. */
static int is_unit_free(void)
{
    uint64_t modes;
    __asm__ volatile(WITH_SME "mrs %0, svcr" : "=r"(modes));
    return modes == 0 && has_usual_vectors();
}

/* One panel of A against all of a strip's panels of B. */
typedef struct {
    const char *a, *first; /* `first` is what the sums start from, or NULL */
    char *sums;
    ptrdiff_t rows, first_stride, sums_stride;
} band;

/* Loads or stores `count` rows of two tiles at x9, and moves that on. The right tile is under p1. */
#define MOVE_ROWS(instruction, zeroing, left, right, count, stride)         \
    "   cbz " count ", 9f\n"                                                \
    "   mov w12, 0\n"                                                       \
    "8: " instruction " {" left "h.s[w12, 0]}, p0" zeroing ", [x9]\n"       \
    "   " instruction " {" right "h.s[w12, 0]}, p1" zeroing ", [x9, x13, lsl 2]\n" \
    "   add x9, x9, " stride "\n"                                           \
    "   add w12, w12, 1\n"                                                  \
    "   cmp x12, " count "\n"                                               \
    "   b.lo 8b\n"                                                          \
    "9:\n"
#define MOVE_SUMS(instruction, zeroing, stride)                       \
    MOVE_ROWS(instruction, zeroing, "za0", "za1", "%[upper]", stride) \
    MOVE_ROWS(instruction, zeroing, "za2", "za3", "%[lower]", stride)

/* x9 walks through A, and x10 through B. */
#define UPPER_PRODUCTS                          \
    "ld1b {z0.b}, p0/z, [x9]\n"                 \
    "ld1b {z2.b}, p0/z, [x10]\n"                \
    "ld1b {z3.b}, p1/z, [x10, %[b_stride]]\n"   \
    "smopa za0.s, p0/m, p0/m, z0.b, z2.b\n"     \
    "smopa za1.s, p0/m, p1/m, z0.b, z3.b\n"
#define LOWER_PRODUCTS                          \
    "ld1b {z1.b}, p0/z, [x9, 1, mul vl]\n"      \
    "smopa za2.s, p0/m, p0/m, z1.b, z2.b\n"     \
    "smopa za3.s, p0/m, p1/m, z1.b, z3.b\n"
#define THROUGH_DEPTH(products)  \
    "   mov x9, %[a]\n"          \
    "   mov x10, %[b]\n"         \
    "   mov x11, %[steps]\n"     \
    "7: " products               \
    "   add x9, x9, 128\n"       \
    "   add x10, x10, 64\n"      \
    "   subs x11, x11, 1\n"      \
    "   b.ne 7b\n"

/* Entering and leaving streaming mode clears every vector register, and sets every flag in FPSR. */
static __attribute__((noinline)) void multiply_on_unit(const band *rows, const acl_strip *s)
{
    const char *b = s->b, *first = rows->first;
    char *sums = rows->sums;
    ptrdiff_t panels = s->panels;
    const ptrdiff_t upper = acl_min(rows->rows, TILE_ROWS);
    __asm__ volatile(
        WITH_SME
        "   mrs x14, fpsr\n"
        "   smstart\n"
        "   ptrue p0.b\n"
        "   ptrue p1.b\n"
        "   mov x13, 16\n"
        /* For each pair of panels. Where the second is missing, p1 turns off all that would touch it. */
        "1: cmp %[panels], 1\n"
        "   b.ne 2f\n"
        "   pfalse p1.b\n"
        "2: zero {za}\n"
        "   cbz %[first], 3f\n"
        "   mov x9, %[first]\n"
        MOVE_SUMS("ld1w", "/z", "%[first_stride]")
        "   add %[first], %[first], 128\n"
        "3: cbz %[lower], 4f\n"
        THROUGH_DEPTH(UPPER_PRODUCTS LOWER_PRODUCTS)
        "   b 5f\n"
        "4:\n"
        THROUGH_DEPTH(UPPER_PRODUCTS)
        "5: mov x9, %[sums]\n"
        MOVE_SUMS("st1w", "", "%[sums_stride]")
        "   add %[sums], %[sums], 128\n"
        "   add %[b], %[b], %[b_stride], lsl 1\n"
        "   subs %[panels], %[panels], 2\n"
        "   b.gt 1b\n"
        "   smstop\n"
        "   msr fpsr, x14\n"
        : [b] "+&r"(b), [first] "+&r"(first), [sums] "+&r"(sums), [panels] "+&r"(panels)
        : [a] "r"(rows->a), [b_stride] "r"(s->b_stride), [steps] "r"(s->depth / GROUP), [upper] "r"(upper),
          [lower] "r"(rows->rows - upper), [first_stride] "r"(rows->first_stride), [sums_stride] "r"(rows->sums_stride)
        : "x9", "x10", "x11", "x12", "x13", "x14", "cc", "memory", "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8",
          "v9", "v10", "v11", "v12", "v13", "v14", "v15", "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v24",
          "v25", "v26", "v27", "v28", "v29", "v30", "v31");
}

/* The same from the same panels, a row at a time, for the rare thread whose unit is not free. */
static void multiply_on_neon(const band *rows, const acl_strip *s)
{
    for (ptrdiff_t panel = 0; panel < s->panels; panel++)
        for (ptrdiff_t row = 0; row < rows->rows; row++) {
            const char *const b = s->b + panel * s->b_stride;
            int32x4_t sums[NR / 4] = {{0}};
            if (rows->first)
                memcpy(sums, rows->first + row * rows->first_stride + panel * sizeof sums, sizeof sums);
            for (ptrdiff_t depth = 0; depth < s->depth; depth += GROUP) {
                const int8x16_t a = (int8x16_t)splat_word(rows->a + MR * depth + GROUP * row);
                ACL_UNROLL for (int v = 0; v < NR / 4; v++)
                    sums[v] = vdotq_s32(sums[v], a, load_bytes(b + NR * depth + 16 * v));
            }
            memcpy(rows->sums + row * rows->sums_stride + panel * sizeof sums, sums, sizeof sums);
        }
}

static void multiply(const acl_strip *s)
{
    void (*const multiply_band)(const band *, const acl_strip *) = is_unit_free() ? multiply_on_unit : multiply_on_neon;
    band rows = {.sums_stride = 4 * s->acc_stride, .first_stride = s->start ? 0 : 4 * s->acc_stride};
    for (ptrdiff_t row = 0; row < s->rows; row += MR) {
        rows.rows = acl_min(s->rows - row, MR);
        rows.a = s->a + row / MR * s->a_stride;
        rows.sums = (char *)s->acc + row * rows.sums_stride;
        rows.first = s->start ? s->start : s->accumulate ? rows.sums : NULL;
        multiply_band(&rows, s);
    }
}

static const char *acquire(void) { return has_usual_vectors() ? NULL : "its vectors are not 512 bits long"; }

ACL_DEFINE_PACK(pack_a, .width = MR, .group = GROUP, .item = 1, .is_signed = 1)
ACL_BORROW_B_PANELS(acl_sme_dotprod)

/* A is packed anyway, which flips its sign for nothing. The rate is a guess: six times that of NEON. */
static const acl_method method = {
    ACL_UNIT_METHOD_FIELDS, .name = "sme", .a_group = GROUP, .a_group_bytes = GROUP, .depth_align = 16,
    .a_is_signed = 1, .pack_a = pack_a, .multiply = multiply, .multiply_adds_per_ns = 1200,
};

const acl_matrix_isa acl_isa_sme = {
    .isa = {.name = "sme", .features = ACL_ARM_DOTPROD | ACL_ARM_I8MM | ACL_MATRIX_UNIT, .integer = &acl_sme_dotprod,
            .floating = &acl_neon_float, .loops = &acl_loops_neon, .blocks = &acl_i8mm_blocks.method},
    .for_uint8 = &method, .for_int8 = &method, .acquire = acquire,
    .fewest_rows = 8, .least_depth = 32, .fewest_multiply_adds = 1 << 19, .is_shared = 1, .is_opt_in = 1,
};
