/* Compares an ISA's kernels for weights in blocks with the portable ones. No float operation here rounds. */
#include <string.h>

#include "blocks.h"
#include "self_check.h"

extern const acl_isa acl_isa_portable;

enum { ROWS = 5, DEPTH = 64, ROW_BYTES = 256, HALF_ONE = 0x3C00, HALF_OCTAVE = 0x400 };

/* One for each kernel: bits, piece, group, float size, zero point, zeros, offsets, factors. */
static const acl_block_layout LAYOUTS[] = {
    {4, 32, 32, 2, 8, 0, 0, 0},  {5, 32, 32, 2, 16, 0, 0, 0},  {8, 32, 32, 2, 128, 0, 0, 0}, {4, 32, 64, 2, 0, 0, 1, 1},
    {5, 32, 32, 2, 0, 0, 1, 0},  {4, 32, 64, 4, 3, 1, 0, 0},   {8, 32, 32, 4, 128, 1, 1, 0}, {6, 16, 64, 2, 32, 0, 0, 1},
    {8, 16, 16, 2, 128, 0, 0, 0}, {4, 16, 16, 4, 8, 0, 1, 0},  {8, 16, 16, 2, 100, 1, 0, 0},
};

static uint8_t next_byte(uint32_t *state) { return (uint8_t)((*state = *state * 1664525 + 1013904223) >> 24); }

static void fill_group(char *group, const acl_block_layout *layout, uint32_t *state)
{
    const acl_block_places at = acl_block_places_of(layout);
    const int largest = layout->bits == 4 ? 255 : (1 << layout->bits) - 1;
    for (int i = 0; i < at.zeros / layout->float_size; i++) {
        const int octave = next_byte(state) & 1;
        if (layout->float_size == 2)
            ((uint16_t *)group)[i] = (uint16_t)(HALF_ONE + octave * HALF_OCTAVE);
        else
            ((float *)group)[i] = (float)(1 + octave);
    }
    for (int i = at.zeros; i < at.pieces; i++) group[i] = (char)next_byte(state);
    for (char *piece = group + at.pieces; piece < group + at.group_size; piece += at.piece_size) {
        for (int i = 0; i < at.steps; i++) piece[i] = (char)(next_byte(state) % 7 - 3);
        /* The first column has the largest weights. */
        for (int i = 0; i < at.piece_size - at.steps; i++)
            piece[at.steps + i] = (char)(i % (4 * ACL_BLOCK_COLS) < 4 ? largest : next_byte(state) & largest);
    }
}

static void product(const acl_isa *isa, acl_block_layout layout, const float *x, const char *b, int rows, float *out)
{
    static _Alignas(64) char a[ROWS * ROW_BYTES];
    const acl_block_method made = acl_block_method_for(isa, layout);
    made.method.round_rows(&(acl_rows){.real = (const char *)x, .real_stride = 4 * DEPTH, .rows = rows, .depth = DEPTH,
                                       .quantized = a, .quantized_stride = ROW_BYTES, .method = &made.method});
    made.method.multiply(&(acl_strip){.method = &made.method, .a = a, .a_stride = ROW_BYTES, .b = b, .rows = rows,
                                      .panels = 1, .depth = DEPTH, .acc = out, .acc_stride = ACL_BLOCK_COLS});
}

const char *acl_self_check_blocks(const acl_isa *isa)
{
    static _Alignas(64) char b[2 * DEPTH * ACL_BLOCK_COLS];
    static float x[ROWS * DEPTH], expected[ROWS * ACL_BLOCK_COLS], found[ROWS * ACL_BLOCK_COLS];
    uint32_t state = 1;
    for (int i = 0; i < ROWS * DEPTH; i++) x[i] = i <= ACL_BLOCK_RUN || i % 32 == 0 ? 127 : next_byte(&state) % 255 - 127;
    for (const acl_block_layout *layout = LAYOUTS; layout < LAYOUTS + sizeof LAYOUTS / sizeof *LAYOUTS; layout++) {
        for (int group = 0; group < DEPTH / layout->group; group++)
            fill_group(b + group * acl_block_places_of(layout).group_size, layout, &state);
        product(&acl_isa_portable, *layout, x, b, ROWS, expected);
        for (int rows = 1; rows <= ROWS; rows += ROWS - 1) {
            product(isa, *layout, x, b, rows, found);
            for (int i = 0; i < rows * ACL_BLOCK_COLS; i++)
                if (found[i] != expected[i])
                    return "kernel for weights in blocks";
        }
    }
    return NULL;
}
