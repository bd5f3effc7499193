/* Weights in blocks: vpmaddubsw for those of up to 6 bits, which cannot saturate it, and vpmaddwd for the others. */
enum { ROWS = 2, WIDENS_BYTES = 1 };
#include "avx2_blocks.h"

#include "../common/block_pairs.h"

ACL_INLINE vushort dot_bytes(vint weights, vint a)
{
    return (vushort)_mm256_maddubs_epi16((__m256i)weights, (__m256i)a);
}

ACL_INLINE vint dot_shorts(vint x, vint y) { return (vint)_mm256_madd_epi16((__m256i)x, (__m256i)y); }
ACL_INLINE vint add_halves(vushort sums) { return dot_shorts((vint)sums, splat_int(0x00010001)); }

ACL_INLINE void sum_products(piece_sums sums, const piece_weights *w, const row_piece *const a[ROWS], const int rows,
                             const piece_shape shape)
{
    const int steps = steps_of(shape);
    if (!is_widened(shape.bits)) {
        sum_pairs(sums, w, a, rows, shape);
        return;
    }
    ACL_UNROLL for (int step = 0; step < steps; step++) {
        const vint values = splat_word(a[0]->values + 4 * (step % 2 * steps / 2 + step / 2));
        ACL_UNROLL for (int v = 0; v < VECTORS; v++) {
            const vint sum = step ? sums[0][v] : splat_int(a[0]->start);
            sums[0][v] = sum + dot_shorts(values, weights_of(w, step, v, shape));
            KEEP_IN_ORDER(sums[0][v]);
        }
    }
}

ACL_DEFINE_BLOCK_METHOD(acl_avx2_blocks, "avx2-blocks", 70)
