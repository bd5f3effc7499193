/* The part of the contract that is for weights with a scale for each block of depth.
 *
 * Depth is cut into pieces, each of which has one exact integer sum. For every piece in turn,
 *     t   = fma(offset, sum of a, fma(sum of a * (w - zero point), scale, 0))
 *     acc = fma(t, scale of a, acc)
 *
 * Every ISA reads one layout of B, which _block_layout.py writes. A panel is a series of groups:
 *     group:   scale, [offset], [zero], piece, piece...
 *     piece:   [factor of scale], [factor of offset], step, step...
 * Each of these but a piece has one item for each column of the panel. A step's item is 4 bytes: 4 weights, or with
 * 4 bits, 4 weights in the low halves and the next 4 in the high halves. Weights are unsigned. */
#ifndef ACL_BLOCKS_H
#define ACL_BLOCKS_H

#include "ukernel.h"

#define ACL_BLOCK_COLS 32
/* This many floats of a row of A share a scale. */
#define ACL_BLOCK_RUN 32

typedef struct {
    int bits;         /* that a weight needs, 4 to 8; more than 4 take a byte */
    int piece, group; /* depths: 16 or 32, and that times a power of two */
    int float_size;   /* of a scale or an offset: 2 or 4 */
    int zero_point;
    int has_zeros; /* int8, which are added to the zero point */
    int has_offsets;
    int has_factors; /* int8, by which a piece multiplies its group's float16 scale and offset */
} acl_block_layout;

/* An ISA's `blocks` is the start of one of these. A copy of it becomes the method for one layout. */
typedef struct acl_block_method {
    acl_method method;
    void (*complete)(struct acl_block_method *copy);
    acl_block_layout layout;
} acl_block_method;

static inline acl_block_method acl_block_method_for(const acl_isa *isa, acl_block_layout layout)
{
    acl_block_method copy = *(const acl_block_method *)isa->blocks;
    copy.layout = layout;
    copy.complete(&copy);
    return copy;
}

/* Where each part starts within its group or its piece, and their sizes, in bytes. */
typedef struct {
    int offsets, zeros, pieces, group_size;
    int offset_factors, steps, piece_size;
} acl_block_places;

static inline acl_block_places acl_block_places_of(const acl_block_layout *layout)
{
    acl_block_places at;
    at.offset_factors = layout->has_factors * ACL_BLOCK_COLS;
    at.steps = at.offset_factors * (1 + layout->has_offsets);
    at.piece_size = at.steps + layout->piece / (layout->bits == 4 ? 2 : 1) * ACL_BLOCK_COLS;
    at.offsets = layout->float_size * ACL_BLOCK_COLS;
    at.zeros = at.offsets * (1 + layout->has_offsets);
    at.pieces = at.zeros + layout->has_zeros * ACL_BLOCK_COLS;
    at.group_size = at.pieces + layout->group / layout->piece * at.piece_size;
    return at;
}

#endif
