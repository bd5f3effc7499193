/* Weights in blocks, with smmla: 2 rows by 2 columns, two steps at a time. A lone row stands in for both. */
enum { ROWS = 2 };
#include "neon_blocks.h"

ACL_INLINE void sum_products(piece_sums sums, const piece_weights *w, const row_piece *const a[ROWS], const int rows,
                             const piece_shape shape)
{
    const int steps = steps_of(shape);
    const row_piece *const upper = a[0], *const lower = a[rows - 1];
    const int32x4_t start = vcombine_s32(vdup_n_s32(upper->start), vdup_n_s32(lower->start));
    ACL_UNROLL for (int v = 0; v < VECTORS; v++) {
        int32x4_t left = start, right = start;
        ACL_UNROLL for (int step = 0; step < steps; step += 2) {
            const int8x16_t values = vcombine_s8(vld1_s8(upper->values + 4 * step), vld1_s8(lower->values + 4 * step));
            const vint first = weights_of(w, step, v, shape), second = weights_of(w, step + 1, v, shape);
            left = vmmlaq_s32(left, values, (int8x16_t)vzip1q_s32(first, second));
            right = vmmlaq_s32(right, values, (int8x16_t)vzip2q_s32(first, second));
        }
        sums[0][v] = (vint)vzip1q_s64((int64x2_t)left, (int64x2_t)right);
        sums[1][v] = (vint)vzip2q_s64((int64x2_t)left, (int64x2_t)right);
    }
}

ACL_DEFINE_BLOCK_METHOD(acl_i8mm_blocks, "i8mm-blocks", 70)
