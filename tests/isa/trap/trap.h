/* A library to preload, which carries out AMX and AVX-VNNI instructions on a processor that refuses them.
 *
 * It follows Intel's manual, and knows only the forms that acl_py has a use for. Any other form, and anything that
 * would fault on real hardware, still ends the process. */
#ifndef TRAP_H
#define TRAP_H

#include <stddef.h>
#include <stdint.h>

typedef enum { PLAIN, PREFIX_66, PREFIX_F3, PREFIX_F2 } prefix;

/* An instruction with a three-byte VEX prefix, in opcode map 0F38. */
typedef struct {
    int opcode;
    prefix prefix;
    int is_256_bits;
    int reg, vvvv, rm; /* its registers; `rm` only if it has no memory operand */
    int has_memory, has_index_byte;
    char *base;      /* base + displacement */
    ptrdiff_t index; /* index * scale */
} instruction;

/* Each returns whether the instruction was one of its own. */
int run_tile_instruction(const instruction *op);
int run_vector_instruction(const instruction *op, char *saved_registers);

int may_use_tiles(void);
_Noreturn void fault(const char *why);

#endif
