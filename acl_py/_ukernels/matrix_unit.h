/* The part of the contract that is for matrix units.
 *
 * An ISA with a matrix unit is an ordinary ISA of vector kernels, with two more methods beside it. They read the same
 * panels of B as its `integer` method, so a matrix is packed once, and each product may take either. */
#ifndef ACL_MATRIX_UNIT_H
#define ACL_MATRIX_UNIT_H

#include "ukernel.h"

/* A bit of acl_cpu_features() on every architecture. An ISA that needs it is the start of an acl_matrix_isa. */
enum { ACL_MATRIX_UNIT = 1 << 16 };

typedef struct {
    acl_isa isa;
    const acl_method *for_uint8, *for_int8; /* by the type of A; they may be one method */
    /* Must succeed once in the process before either method runs. Returns NULL, or why the unit cannot be used. */
    const char *(*acquire)(void);
    /* Smaller products would not repay starting the unit. */
    int fewest_rows, least_depth, fewest_multiply_adds;
    int is_shared; /* one unit serves a cluster of cores */
    /* Only ACL_PY_ISA chooses such an ISA. Any other must win a race against its vector method, unless it is named. */
    int is_opt_in;
} acl_matrix_isa;

static inline const acl_matrix_isa *acl_matrix_isa_of(const acl_isa *isa)
{
    return isa->features & ACL_MATRIX_UNIT ? (const acl_matrix_isa *)isa : NULL;
}

/* Defines pack_b, unpack_b and square_b as those of a vector method in another file. */
#define ACL_BORROW_B_PANELS(owner)                                                                 \
    static void pack_b(const acl_source *source, char *panels, ptrdiff_t stride, int32_t *sums)    \
    {                                                                                              \
        owner.pack_b(source, panels, stride, sums);                                                \
    }                                                                                              \
    static void unpack_b(const char *panel, ptrdiff_t first_line, const acl_target *to)            \
    {                                                                                              \
        owner.unpack_b(panel, first_line, to);                                                     \
    }                                                                                              \
    static void square_b(const char *panel, ptrdiff_t depth, int32_t *squares)                     \
    {                                                                                              \
        owner.square_b(panel, depth, squares);                                                     \
    }

/* What the methods of both units have in common: 2 x 2 square tiles of 16, and B in panels of [depth / 4][16][4]. */
#define ACL_UNIT_METHOD_FIELDS                                                                          \
    .mr = 32, .nr = 16, .b_group = 4, .b_group_bytes = 4, .tile_panels = 2, .streamed_panels = 2,       \
    .is_direct = 1, .pack_b = pack_b, .unpack_b = unpack_b, .square_b = square_b

#endif
