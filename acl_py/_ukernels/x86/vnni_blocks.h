/* The integer sums of block_tile.h through vpdpbusd, whose unsigned operand is the weights. */

ACL_INLINE vint add_dot(vint sum, vint weights, vint a);

ACL_INLINE void sum_products(piece_sums sums, const piece_weights *w, const row_piece *const a[ROWS], const int rows,
                             const piece_shape shape)
{
    const int steps = steps_of(shape);
    ACL_UNROLL for (int step = 0; step < steps; step++)
        ACL_UNROLL for (int v = 0; v < VECTORS; v++)
            ACL_UNROLL for (int row = 0; row < rows; row++) {
                const vint sum = step ? sums[row][v] : splat_int(a[row]->start);
                sums[row][v] = add_dot(sum, weights_of(w, step, v, shape), splat_word(a[row]->values + 4 * step));
            }
}
