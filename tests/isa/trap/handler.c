/* Catches SIGILL, decodes the instruction, and goes on after it. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include "trap.h"

void fault(const char *why)
{
    dprintf(2, "trap handler: %s\n", why);
    abort();
}

static int64_t general_register(const mcontext_t *machine, int number)
{
    static const int LOW[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI};
    return machine->gregs[number < 8 ? LOW[number] : REG_R8 + number - 8];
}

static int bits(int byte, int lowest, int count) { return byte >> lowest & ((1 << count) - 1); }

/* `code` is at the ModRM byte. Returns the end of the instruction. */
static const uint8_t *decode_address(const uint8_t *code, int high_index, int high_base, const mcontext_t *machine,
                                     instruction *op)
{
    enum { INDEX_BYTE_FOLLOWS = 4, NO_INDEX = 4, NO_BASE = 5 };
    const int mode = bits(*code, 6, 2);
    int base = bits(*code++, 0, 3);
    op->has_index_byte = base == INDEX_BYTE_FOLLOWS;
    if (op->has_index_byte) {
        const int index = high_index + bits(*code, 3, 3);
        op->index = index == NO_INDEX ? 0 : general_register(machine, index) * (1 << bits(*code, 6, 2));
        base = bits(*code++, 0, 3);
    }
    const int lacks_base = mode == 0 && base == NO_BASE;
    int32_t displacement = 0;
    if (mode == 1) {
        displacement = (int8_t)*code++;
    } else if (mode == 2 || lacks_base) {
        memcpy(&displacement, code, 4);
        code += 4;
    }
    if (!lacks_base)
        op->base = (char *)general_register(machine, high_base + base) + displacement;
    else
        op->base = (op->has_index_byte ? (char *)0 : (char *)code) + displacement;
    return code;
}

/* Returns the end of the instruction, or NULL if it is not of the kind. VEX holds its register bits inverted. */
static const uint8_t *decode(const mcontext_t *machine, instruction *op)
{
    enum { VEX_3 = 0xC4, MAP_0F38 = 2, REGISTER_MODE = 3 };
    const uint8_t *const code = (const uint8_t *)machine->gregs[REG_RIP];
    if (code[0] != VEX_3 || bits(code[1], 0, 5) != MAP_0F38 || bits(code[2], 7, 1))
        return NULL;
    const int high_reg = 8 * !bits(code[1], 7, 1), high_index = 8 * !bits(code[1], 6, 1);
    const int high_rm = 8 * !bits(code[1], 5, 1);
    *op = (instruction){
        .opcode = code[3], .prefix = bits(code[2], 0, 2), .is_256_bits = bits(code[2], 2, 1),
        .reg = high_reg + bits(code[4], 3, 3), .vvvv = 15 - bits(code[2], 3, 4), .rm = high_rm + bits(code[4], 0, 3),
        .has_memory = bits(code[4], 6, 2) != REGISTER_MODE,
    };
    return op->has_memory ? decode_address(code + 4, high_index, high_rm, machine, op) : code + 5;
}

static int run_one(mcontext_t *machine)
{
    instruction op;
    const uint8_t *const end = decode(machine, &op);
    if (!end || !(run_tile_instruction(&op) || run_vector_instruction(&op, (char *)machine->fpregs)))
        return 0;
    machine->gregs[REG_RIP] = (greg_t)end;
    return 1;
}

/* A signal costs far more than an instruction, so it serves all that follow on from each other. */
static void on_illegal_instruction(int number, siginfo_t *info, void *context)
{
    mcontext_t *const machine = &((ucontext_t *)context)->uc_mcontext;
    if (!run_one(machine))
        fault("an instruction that it does not know");
    while (run_one(machine))
        continue;
}

__attribute__((constructor)) static void install(void)
{
    sigaction(SIGILL, &(struct sigaction){.sa_sigaction = on_illegal_instruction, .sa_flags = SA_SIGINFO}, NULL);
}
