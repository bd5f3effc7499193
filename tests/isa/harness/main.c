/* Checks the ISAs that are named, if this processor can run them. Prints a line for each: its name, then the
 * methods that passed. Exits with 1 at the first wrong result. */
#include "harness.h"
#include "self_check.h"

/* ISAs borrow parts from each other, and each part is checked once. */
static int is_new(const void *part)
{
    static const void *seen[64];
    int i = 0;
    while (seen[i] && seen[i] != part) i++;
    const int was_seen = seen[i] != NULL;
    seen[i] = part;
    return !was_seen;
}

static void check_family(const acl_method *owner)
{
    if (is_new(owner))
        for (const acl_method *method = owner; method; method = method->thin) check_method(method, owner);
    printf(" %s", owner->name);
}

static void check_loops(const acl_loops *loops)
{
    check_copy(loops);
    check_gemv(loops);
    check_merge(loops);
    check_quantize(loops);
    check_sift(loops);
}

static void check_isa(const acl_isa *isa)
{
    const acl_matrix_isa *const unit = acl_matrix_isa_of(isa);
    printf("%s", isa->name);
    if (unit) {
        check_unit(unit);
        printf(" %s", unit->for_int8->name);
    }
    if (isa->integer->multiply_fused && is_new(&isa->integer->multiply_fused))
        check_merged_tiles(isa->integer, isa->loops);
    check_family(isa->integer);
    for (const acl_method *const *guarded = isa->guarded; guarded && *guarded; guarded++) check_family(*guarded);
    check_family(isa->floating);
    if (is_new(isa->blocks))
        check_blocks(isa);
    if (is_new(isa->loops))
        check_loops(isa->loops);
    REQUIRE(!acl_self_check(isa), "the self-check of its %s", acl_self_check(isa));
    printf("\n");
}

static int is_among(const char *name, char **names)
{
    while (*names && strcmp(*names, name)) names++;
    return *names != NULL;
}

int main(int count, char **arguments)
{
    setvbuf(stdout, NULL, _IONBF, 0);
#ifdef __x86_64__
    check_detection();
#endif
    for (const acl_registry_entry *entry = acl_registry; entry->name; entry++)
        if (entry->isa && !(entry->isa->features & ~acl_cpu_features()) && is_among(entry->name, arguments + 1))
            check_isa(entry->isa);
    return 0;
}
