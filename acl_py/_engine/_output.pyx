"""The last pass over a strip of raw sums: zero points, bias, the output stage and the store.

With packed values a and b, the true result is
    sum(a * b) - a_zero * col_sum - b_zero * (row_sum - K * a_zero) + bias.
Wrapping 32-bit arithmetic gives it exactly whenever it fits int32, whatever its terms do.
"""

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

from acl_py._ukernels._contract cimport (
    ACL_MERGE_OVERREAD,
    ACL_STAGE_DEQUANTIZE,
    ACL_STAGE_FLOAT,
    ACL_STAGE_GEMMLOWP,
    ACL_STAGE_INT32,
    ACL_STAGE_RUY,
)
from acl_py._engine._product cimport (
    A_ZERO,
    B_ZERO,
    BIAS,
    COL_BIAS,
    COL_SCALE,
    MULTIPLIER,
    OUT,
    ROW_SCALE,
    SHIFT,
    element_at,
    int_at,
)
from acl_py.runtime._integers cimport round_up


cdef extern from *:
    bint add_overflows "__builtin_add_overflow"(int64_t, int64_t, int64_t*) noexcept nogil


# The vectors in scratch. A stage uses scales or shifts, never both.
cdef enum:
    TERMS, SUMS, ZEROS, FACTORS, ADDENDS, LEFT_SHIFTS, NARROWED, STAGED, VECTORS


cdef inline Py_ssize_t _padded(Py_ssize_t cols) noexcept nogil:
    return round_up(cols, 16) + ACL_MERGE_OVERREAD


cdef Py_ssize_t output_scratch_size(Py_ssize_t cols) noexcept nogil:
    return VECTORS * 4 * _padded(cols)


cdef inline int32_t* _vector(const Output* output, int which) noexcept nogil:
    return output.vectors + which * _padded(output.capacity)


cdef int32_t* _load_columns(const Output* output, int which, int operand, int32_t addend) noexcept nogil:
    """Copy the low 32 bits of a parameter's values for the selected columns."""
    cdef int32_t* to = _vector(output, which)
    cdef const char* first = element_at(output.views, operand, 0, output.first_col)
    cdef Py_ssize_t stride = output.views.of[operand].col_stride, cols = output.merge.cols, col
    cdef int32_t value = (<int32_t*>first)[0] + addend
    if stride == 0:
        for col in range(cols):
            to[col] = value
    elif stride == 4:
        for col in range(cols):
            to[col] = (<int32_t*>first)[col] + addend
    else:
        for col in range(cols):
            to[col] = (<int32_t*>(first + col * stride))[0] + addend
    return to


cdef void _select_offsets(Output* output) noexcept nogil:
    cdef acl_merge* merge = &output.merge
    cdef const int64_t* sums = output.col_sums
    cdef Py_ssize_t cols = merge.cols, col
    cdef uint32_t* terms = <uint32_t*>_load_columns(output, TERMS, BIAS, 0)
    cdef uint32_t* narrow_sums = <uint32_t*>_vector(output, SUMS)
    cdef uint32_t a_zero = int_at(output.views, A_ZERO, 0, 0) + output.a_shift
    if output.views.of[<int>A_ZERO].row_stride:
        for col in range(cols):
            narrow_sums[col] = <uint32_t>sums[col]
        merge.col_sum = <int32_t*>narrow_sums
    elif a_zero:
        for col in range(cols):
            terms[col] -= a_zero * <uint32_t>sums[col]
    if output.views.of[<int>B_ZERO].col_stride or int_at(output.views, B_ZERO, 0, 0) + output.b_shift:
        merge.col_zero = _load_columns(output, ZEROS, B_ZERO, output.b_shift)


cdef void _select_shifts(Output* output) noexcept nogil:
    cdef int32_t* multipliers = _load_columns(output, FACTORS, MULTIPLIER, 0)
    cdef int32_t* right = _load_columns(output, ADDENDS, SHIFT, 0)
    cdef int32_t* left = _vector(output, LEFT_SHIFTS)
    cdef int32_t shift, any_left = 0
    cdef Py_ssize_t cols = output.merge.cols, col
    for col in range(cols):
        shift = right[col]
        multipliers[col] &= -<int32_t>(shift <= 31)
        right[col] = min(max(shift, 0), 31)
        left[col] = -max(min(shift, 0), -31)
        any_left |= left[col]
    for col in range(cols, cols + ACL_MERGE_OVERREAD):
        multipliers[col] = right[col] = left[col] = 0
    output.merge.multiplier, output.merge.right_shift = multipliers, right
    output.merge.left_shift = left if any_left else NULL


cdef void output_select_columns(Output* output, Py_ssize_t first, Py_ssize_t cols, const int64_t* sums) noexcept nogil:
    """Gather what the next strips need. `sums` is read only where A has a zero point."""
    cdef const Product* product = output.product
    cdef acl_merge* merge = &output.merge
    cdef Py_ssize_t col
    output.first_col, output.col_sums = first, sums
    merge.stage, merge.cols, merge.out_size = product.stage, cols, product.out_size
    merge.alpha, merge.beta, merge.float_beta = product.alpha, product.beta, product.float_beta
    merge.zero_point, merge.low, merge.high = product.zero_point, product.low, product.high
    merge.float_low, merge.float_high = product.float_low, product.float_high
    merge.col_term, merge.col_sum, merge.col_zero = _vector(output, TERMS), NULL, NULL
    if product.wide:
        for col in range(cols):
            _vector(output, TERMS)[col] = 0
        if product.stage == ACL_STAGE_DEQUANTIZE:
            merge.stage = ACL_STAGE_FLOAT
    elif product.stage != ACL_STAGE_FLOAT:
        _select_offsets(output)
    if product.stage == ACL_STAGE_GEMMLOWP or product.stage == ACL_STAGE_RUY:
        _select_shifts(output)
    elif product.stage != ACL_STAGE_INT32:
        merge.col_scale = <float*>_load_columns(output, FACTORS, COL_SCALE, 0)
        merge.col_bias = <float*>_load_columns(output, ADDENDS, COL_BIAS, 0)


cdef void _copy_strided(
    char* to, Py_ssize_t to_stride, const char* source, Py_ssize_t stride, Py_ssize_t count, int size
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        if size == 4:
            memcpy(to + i * to_stride, source + i * stride, 4)
        elif size == 2:
            memcpy(to + i * to_stride, source + i * stride, 2)
        else:
            to[i * to_stride] = source[i * stride]


cdef void output_write(
    Output* output, const void* acc, Py_ssize_t stride, Py_ssize_t first_row, Py_ssize_t rows, const int64_t* sums
) noexcept nogil:
    """Write up to MAX_STRIP_ROWS rows. Their `sums` are read only where B has a zero point."""
    cdef int32_t[MAX_STRIP_ROWS] zeros, terms
    cdef float[MAX_STRIP_ROWS] scales
    cdef acl_merge* merge = &output.merge
    cdef Py_ssize_t col_stride = output.views.of[<int>OUT].col_stride, row
    if merge.col_sum or merge.col_zero:
        for row in range(rows):
            zeros[row] = int_at(output.views, A_ZERO, first_row + row, 0) + output.a_shift
            terms[row] = <int32_t>(sums[row] - output.product.k * zeros[row]) if merge.col_zero else 0
    if merge.stage == ACL_STAGE_DEQUANTIZE or merge.stage == ACL_STAGE_FLOAT:
        for row in range(rows):
            scales[row] = (<float*>element_at(output.views, ROW_SCALE, first_row + row, 0))[0]
    merge.acc, merge.acc_stride, merge.rows = acc, stride, rows
    merge.row_zero, merge.row_term, merge.row_scale = zeros, terms, scales
    merge.out = element_at(output.views, OUT, first_row, output.first_col)
    merge.out_stride = output.views.of[<int>OUT].row_stride
    if col_stride == merge.out_size or merge.cols == 1:
        output.loops.merge(merge)
        return

    cdef char* out = merge.out
    merge.out, merge.rows = <char*>_vector(output, STAGED), 1
    for row in range(rows):
        merge.acc = <const int32_t*>acc + row * stride
        merge.row_zero, merge.row_term, merge.row_scale = zeros + row, terms + row, scales + row
        if merge.beta or merge.float_beta:
            _copy_strided(merge.out, 4, out + row * merge.out_stride, col_stride, merge.cols, 4)
        output.loops.merge(merge)
        _copy_strided(out + row * merge.out_stride, col_stride, merge.out, merge.out_size, merge.cols, merge.out_size)


cdef bint output_write_wide(Output* output, int64_t* acc, Py_ssize_t row, int64_t row_sum) noexcept nogil:
    """Write one row of int64 sums. Returns whether every value fitted."""
    cdef const Product* product = output.product
    cdef Views views = output.views[0]
    cdef int32_t* narrowed = _vector(output, NARROWED)
    cdef Py_ssize_t first = output.first_col, cols = output.merge.cols, col
    cdef int64_t a_zero = int_at(&views, A_ZERO, row, 0) + output.a_shift, b_shift = output.b_shift, old = 0
    cdef int64_t row_term = row_sum - product.k * a_zero
    cdef bint overflowed = False, long_bias = product.bias_size == 8
    cdef const char* bias
    for col in range(cols):
        bias = element_at(&views, BIAS, 0, first + col)
        overflowed |= add_overflows(
            acc[col] - (a_zero * output.col_sums[col] if a_zero else 0)
            - row_term * (int_at(&views, B_ZERO, 0, first + col) + b_shift),
            (<int64_t*>bias)[0] if long_bias else (<int32_t*>bias)[0],
            acc + col,
        )
    if product.out_size == 8:
        for col in range(cols):
            if product.beta:
                memcpy(&old, element_at(&views, OUT, row, first + col), 8)
                acc[col] = <int64_t>(<uint64_t>acc[col] + <uint64_t>old)
            memcpy(element_at(&views, OUT, row, first + col), acc + col, 8)
        return not overflowed or product.beta
    if product.stage == ACL_STAGE_DEQUANTIZE:
        for col in range(cols):
            (<float*>narrowed)[col] = <float>acc[col]
    else:
        for col in range(cols):
            narrowed[col] = <int32_t>acc[col]
            overflowed |= narrowed[col] != acc[col]
    output_write(output, narrowed, 0, row, 1, NULL)
    return not overflowed
