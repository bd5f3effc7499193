/* The transformer operators' loops for one ISA. Needs vector.h and its primitives. */
#ifndef ACL_TRANSFORMER_LOOPS_H
#define ACL_TRANSFORMER_LOOPS_H

#include "heads.h"
#include "rows.h"
#include "softmax.h"

static const acl_transformer_loops transformer_loops = {
    .find_direction = find_direction,
    .project = project,
    .round_heads = round_heads,
    .widen_mask = widen_mask,
    .weigh_page = weigh_page,
    .add_page = add_page,
    .finish_mixture = finish_mixture,
    .normalize = normalize,
    .gate = gate,
    .turn_pairs = turn_pairs,
};

#endif
