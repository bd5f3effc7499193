# What each step of a product costs one core, in nanoseconds. The values, and what each one means, are in
# _fitted_rates.py. How fast a kernel multiplies is not here, but in its Method.

cdef struct Rates:
    double start_batch, start_part, start_pass
    double panel_row, direct_row, ragged_row
    double pack_a_byte, pack_b_byte, transpose_byte, gather_element, round_float
    double reread_a_byte, read_b_byte
    double store_output, merge_output, join_sum
    double small_batch, small_step, small_chunk, small_spaced_row, small_a_byte, small_b_byte
    double in_place_byte, in_place_line, in_place_vector_element
    double keep_hit, pack_ahead_byte
