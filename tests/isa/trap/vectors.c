/* AVX-VNNI's vpdpbusd, on the registers that Linux saved for the signal in XSAVE's standard layout. */
#include <string.h>

#include "trap.h"

enum { VPDPBUSD = 0x50, HALF_BYTES = 16, REGISTERS = 16, PRESENT_AT = 512 };

/* Where the low and the high halves of the registers lie, and the bit that says whether they were saved at all. */
static const struct {
    int offset, bit;
} HALVES[2] = {{160, 1 << 1}, {576, 1 << 2}};

static char *half_of(char *saved, int number, int half)
{
    char *const all = saved + HALVES[half].offset;
    if (!(saved[PRESENT_AT] & HALVES[half].bit)) {
        memset(all, 0, REGISTERS * HALF_BYTES);
        saved[PRESENT_AT] |= HALVES[half].bit;
    }
    return all + number * HALF_BYTES;
}

int run_vector_instruction(const instruction *op, char *saved)
{
    if (op->opcode != VPDPBUSD || op->prefix != PREFIX_66 || !op->is_256_bits)
        return 0;
    for (int half = 0; half < 2; half++) {
        uint8_t a[HALF_BYTES];
        int8_t b[HALF_BYTES];
        memcpy(a, half_of(saved, op->vvvv, half), HALF_BYTES);
        memcpy(b, op->has_memory ? op->base + op->index + half * HALF_BYTES : half_of(saved, op->rm, half), HALF_BYTES);
        uint32_t *const sums = (uint32_t *)half_of(saved, op->reg, half);
        for (int i = 0; i < HALF_BYTES; i++) sums[i / 4] += (uint32_t)(a[i] * b[i]);
    }
    return 1;
}
