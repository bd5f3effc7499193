/* Weights in blocks, with sdot by element: a register of A holds four steps. */
enum { ROWS = 2 };
#include "neon_blocks.h"

ACL_INLINE void sum_products(piece_sums sums, const piece_weights *w, const row_piece *const a[ROWS], const int rows,
                             const piece_shape shape)
{
    const int steps = steps_of(shape);
    ACL_UNROLL for (int step = 0; step < steps; step++)
        ACL_UNROLL for (int row = 0; row < rows; row++)
            ACL_UNROLL for (int v = 0; v < VECTORS; v++) {
                const int8x16_t values = vld1q_s8(a[row]->values + step / 4 * 16);
                const vint sum = step ? sums[row][v] : splat_int(a[row]->start);
                const int8x16_t weights = (int8x16_t)weights_of(w, step, v, shape);
                sums[row][v] = BY_LANE(vdotq_laneq_s32, sum, weights, values, step % 4);
            }
}

ACL_DEFINE_BLOCK_METHOD(acl_dotprod_blocks, "dotprod-blocks", 45)
