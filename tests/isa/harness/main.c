/* Checks every ISA that this processor can run, and prints a line for each: its name, then the
 * methods that passed. Exits with 1 at the first wrong result. */
#include "harness.h"
#include "self_check.h"

static void check_family(const acl_method *owner)
{
    for (const acl_method *method = owner; method; method = method->thin) check_method(method, owner);
    printf(" %s", owner->name);
}

int main(void)
{
    setvbuf(stdout, NULL, _IONBF, 0);
#ifdef __x86_64__
    check_detection();
#endif
    for (const acl_registry_entry *entry = acl_registry; entry->name; entry++) {
        const acl_isa *const isa = entry->isa;
        if (!isa || isa->features & ~acl_cpu_features())
            continue;
        printf("%s", isa->name);
        check_family(isa->integer);
        for (const acl_method *const *guarded = isa->guarded; guarded && *guarded; guarded++) check_family(*guarded);
        check_family(isa->floating);
        check_copy(isa->loops);
        check_gemv(isa->loops);
        check_merge(isa->loops);
        check_quantize(isa->loops);
        check_sift(isa->loops);
        REQUIRE(!acl_self_check(isa), "the self-check of its %s", acl_self_check(isa));
        printf("\n");
    }
    return 0;
}
