"""The planner's rates: nanoseconds on one core. `python bench/fit_rates.py` fits them to the machine that it runs on.

They lie between a fit on Zen 3 and measurements on Ice Lake, the only source for the direct kernels' rows.
They only rank ways to compute a product, so one set serves every CPU, and a wrong rate never changes a result.
"""

RATES = {
    # Fixed costs.
    "start_batch": 270.0,  # a product on the tiles, or each batch of one
    "start_part": 150.0,  # a thread takes a part of a window
    "start_pass": 3000.0,  # the threads wait for each other, and then begin on another window
    # For each row of A, in each block of columns.
    "panel_row": 25.0,  # with a kernel that takes one panel of A at a time
    "direct_row": 2.0,  # with a kernel that takes any number of rows
    "ragged_row": 5.0,  # the same, where the columns end in part of a panel
    # Bringing operands into the shape that a kernel wants.
    "pack_a_byte": 0.033,
    "pack_b_byte": 0.05,
    "transpose_byte": 0.067,  # instead of those two, for a matrix whose columns are contiguous
    "gather_element": 0.67,  # the same, for one that is contiguous in neither direction
    "round_float": 0.25,  # a Linear's input
    # Reading them.
    "reread_a_byte": 0.01,  # for each block of columns
    "read_b_byte": 0.02,  # for each block of rows
    # For each element of the result.
    "store_output": 0.06,  # the kernel stores it from its registers
    "merge_output": 0.14,  # a merge applies the output stage
    "join_sum": 1.0,  # for each set of sums that the slices of K leave
    # The small route.
    "small_batch": 20.0,
    "small_step": 0.1,  # multiply-adds on a vector of up to 256 bits
    "small_chunk": 0.7,  # 16 columns of a row
    "small_spaced_row": 1.0,  # a row of A that does not follow on from the last
    "small_a_byte": 0.05,
    "small_b_byte": 0.083,
    # The in-place route.
    "in_place_byte": 0.035,  # of the matrix, for each vector
    "in_place_line": 3.0,  # a contiguous stretch of a plain matrix begins, also where B is packed block by block
    "in_place_vector_element": 0.1,
    # Other work.
    "keep_hit": 50.0,  # a search sorts a hit into its result, or adds one to a list that threads share
    "pack_ahead_byte": 0.25,  # acl_py.pack, with the first touch of its memory
}
