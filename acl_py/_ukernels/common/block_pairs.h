/* The integer sums of block_tile.h, from instructions that add pairs of products in 16 bits. Those hold a whole piece
 * of 4-bit weights, as 16 * 15 * 127 < 2^15, and half as many steps for each further bit. */

/* In each 16-bit lane, the sum of the products of its two bytes. */
ACL_INLINE vushort dot_bytes(vint weights, vint a);
/* In each 32-bit lane, the sum of its two signed 16-bit halves. */
ACL_INLINE vint add_halves(vushort sums);

/* Or gcc does every multiplication first, and spills. */
#if defined(__x86_64__) && (ACL_VECTOR_BYTES == 16 || defined(__AVX__))
#define KEEP_IN_ORDER(sum) __asm__ volatile("" : "+x"(sum))
#else
#define KEEP_IN_ORDER(sum)
#endif

ACL_INLINE void sum_pairs(piece_sums sums, const piece_weights *w, const row_piece *const a[ROWS], const int rows,
                          const piece_shape shape)
{
    const int together = shape.bits == 8 ? 1 : 8 >> (shape.bits - 4), steps = steps_of(shape);
    vushort narrow[ROWS][VECTORS];
    ACL_UNROLL for (int step = 0; step < steps; step++) {
        vint values[ROWS];
        ACL_UNROLL for (int row = 0; row < rows; row++) values[row] = splat_word(a[row]->values + 4 * step);
        ACL_UNROLL for (int v = 0; v < VECTORS; v++) {
            vint weights = weights_of(w, step, v, shape);
            KEEP_IN_ORDER(weights);
            ACL_UNROLL for (int row = 0; row < rows; row++) {
                narrow[row][v] = (step % together ? narrow[row][v] : (vushort){0}) + dot_bytes(weights, values[row]);
                KEEP_IN_ORDER(narrow[row][v]);
            }
        }
        if ((step + 1) % together && step + 1 < steps)
            continue;
        ACL_UNROLL for (int row = 0; row < rows; row++)
            ACL_UNROLL for (int v = 0; v < VECTORS; v++) {
                sums[row][v] = (step < together ? splat_int(a[row]->start) : sums[row][v]) + add_halves(narrow[row][v]);
                KEEP_IN_ORDER(sums[row][v]);
            }
    }
}

/* For an ISA that widens nothing. */
#define ACL_DEFINE_SUMS_FROM_PAIRS                                                                        \
    ACL_INLINE void sum_products(piece_sums sums, const piece_weights *w, const row_piece *const a[ROWS], \
                                 const int rows, const piece_shape shape)                                 \
    {                                                                                                     \
        sum_pairs(sums, w, a, rows, shape);                                                               \
    }
