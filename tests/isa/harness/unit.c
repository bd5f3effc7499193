/* A matrix unit's methods, and their manners towards a caller that uses the unit too. */
#include "harness.h"

/* An assembler that could not build the unit's kernel could not build these checks either. */
#if defined(BUILT_AMX)
/* Palette 1, with one tile of 3 rows and 8 bytes. */
static const char CALLERS[64] = {1, [16] = 8, [48] = 3}, NONE[64];

static void check_beside(const acl_matrix_isa *unit, const char *config)
{
    char after[64];
    __asm__ volatile("ldtilecfg (%0)" : : "r"(config) : "memory");
    check_random(unit->for_uint8, unit->isa.integer, 40, 40, 100);
    __asm__ volatile("sttilecfg (%0)" : : "r"(after) : "memory");
    REQUIRE(memcmp(after, config, 64) == 0, "the caller's tile configuration");
}

static void check_manners(const acl_matrix_isa *unit)
{
    check_beside(unit, CALLERS);
    check_beside(unit, NONE);
}

#elif defined(BUILT_SME)
#ifdef __linux__
#include <sys/prctl.h>
#endif

#define WITH_SME ".arch_extension sme\n"

enum { BYTES = 64, SET_VECTOR_LENGTH = 63 };

/* The caller has left values in ZA, and a place to save them in, as the procedure call standard has it. */
static void check_dormant_za(const acl_matrix_isa *unit)
{
    static _Alignas(16) char before[BYTES][BYTES], after[BYTES][BYTES], spare[BYTES][BYTES];
    _Alignas(16) const uint64_t saving[2] = {(uint64_t)spare, BYTES};
    uint64_t saving_after, modes;
    __asm__ volatile(WITH_SME "smstart za\n msr tpidr2_el0, %0" : : "r"(saving) : "memory");
    for (int row = 0; row < BYTES; row++) {
        for (int i = 0; i < BYTES; i++) before[row][i] = (char)random_bits();
        __asm__ volatile(WITH_SME "mov w12, %w0\n ldr za[w12, 0], [%1]"
                         : : "r"(row), "r"(before[row]) : "x12", "memory");
    }
    for (int round = 0; round < 20; round++) check_random(unit->for_int8, unit->isa.integer, 30 + round, 40, 50);
    __asm__ volatile(WITH_SME "mrs %0, tpidr2_el0\n mrs %1, svcr" : "=r"(saving_after), "=r"(modes));
    REQUIRE(saving_after == (uint64_t)saving && modes == 2, "the caller's ZA is still on");
    for (int row = 0; row < BYTES; row++)
        __asm__ volatile(WITH_SME "mov w12, %w0\n str za[w12, 0], [%1]"
                         : : "r"(row), "r"(after[row]) : "x12", "memory");
    __asm__ volatile(WITH_SME "msr tpidr2_el0, xzr\n smstop za");
    REQUIRE(memcmp(before, after, sizeof after) == 0, "the caller's ZA");
}

static void check_flags_and_modes(const acl_matrix_isa *unit)
{
    uint64_t flags, modes;
    __asm__ volatile("msr fpsr, xzr");
    check_random(unit->for_int8, unit->isa.integer, 40, 40, 100);
    __asm__ volatile(WITH_SME "mrs %0, fpsr\n mrs %1, svcr" : "=r"(flags), "=r"(modes));
    REQUIRE(flags == 0 && modes == 0, "the caller's floating-point flags and modes");
}

static void check_other_vector_lengths(const acl_matrix_isa *unit)
{
#ifdef __linux__
    for (int wanted = 16; wanted <= 256; wanted *= 2) {
        const int bytes = prctl(SET_VECTOR_LENGTH, wanted, 0, 0, 0); /* qemu has them all, but hardware need not */
        REQUIRE(!unit->acquire() == (bytes == BYTES), "declining vectors of %d bytes", bytes);
        check_random(unit->for_int8, unit->isa.integer, 40, 40, 100);
    }
    prctl(SET_VECTOR_LENGTH, BYTES, 0, 0, 0);
#endif
}

static void check_manners(const acl_matrix_isa *unit)
{
    check_flags_and_modes(unit);
    check_dormant_za(unit);
    check_other_vector_lengths(unit);
}

#else
static void check_manners(const acl_matrix_isa *unit) {}
#endif

static void check_unit_method(const acl_method *method, const acl_method *owner)
{
    /* A unit's steps are deep, so these mix every kind of edge with several of them. */
    for (int round = 0; round < 60; round++)
        check_random(method, owner, random_between(1, 70), random_between(1, 70), random_between(1, 200));
    check_method(method, owner);
}

void check_unit(const acl_matrix_isa *unit)
{
    REQUIRE(!unit->acquire(), "%s", unit->acquire());
    check_manners(unit);
    check_unit_method(unit->for_int8, unit->isa.integer);
    if (unit->for_uint8 != unit->for_int8)
        check_unit_method(unit->for_uint8, unit->isa.integer);
}
