# Sums that may not fit int32, as a tile of int64 values in scratch. A function that returns a truth value says
# whether every value fitted.
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from acl_py._engine._product cimport A_ZERO, B_ZERO, BIAS, Product, Tile, Views, element_at, int_at
from acl_py._engine._rules cimport row_term
from acl_py._ukernels._contract cimport acl_stage


cdef extern from *:
    bint add_overflows "__builtin_add_overflow"(int64_t, int64_t, int64_t*) noexcept nogil


cdef inline int64_t* _row_of(const Tile* sums, Py_ssize_t row) noexcept nogil:
    return <int64_t*>(sums.data + row * sums.stride)


cdef inline void remove_zero_points(
    const Views* views, const Tile* sums, const int64_t* row_sums, const int64_t* col_sums, Py_ssize_t depth,
    int a_shift, int b_shift
) noexcept nogil:
    """These terms are far too small to overflow."""
    cdef const char* b_zeros = element_at(views, B_ZERO, 0, sums.first_col)
    cdef Py_ssize_t stride = views.of[<int>B_ZERO].col_stride
    cdef bint has_b_zero = stride or (<const int32_t*>b_zeros)[0] + b_shift
    cdef Py_ssize_t cols = sums.cols
    cdef Py_ssize_t row, col
    cdef int64_t a_zero, term
    cdef int64_t* values
    for row in range(sums.rows):
        values = _row_of(sums, row)
        a_zero = int_at(views, A_ZERO, sums.first_row + row, 0) + a_shift
        if a_zero:
            for col in range(cols):
                values[col] -= a_zero * col_sums[col]
        if has_b_zero:
            term = row_term(row_sums[row], depth, a_zero)
            for col in range(cols):
                values[col] -= term * ((<const int32_t*>(b_zeros + col * stride))[0] + b_shift)


cdef inline int64_t _bias_at(const Product* product, const char* place) noexcept nogil:
    return (<const int64_t*>place)[0] if product.bias_size == 8 else (<const int32_t*>place)[0]


cdef inline bint add_bias(const Product* product, const Views* views, const Tile* sums) noexcept nogil:
    cdef const char* biases = element_at(views, BIAS, 0, sums.first_col)
    cdef Py_ssize_t stride = views.of[<int>BIAS].col_stride
    cdef bint may_wrap = product.stage.beta and not product.stage.is_checked
    cdef bint overflowed = False
    cdef Py_ssize_t cols = sums.cols
    cdef Py_ssize_t row, col
    cdef int64_t* values
    if not stride and not _bias_at(product, biases):
        return True
    for row in range(sums.rows):
        values = _row_of(sums, row)
        for col in range(cols):
            overflowed |= add_overflows(values[col], _bias_at(product, biases + col * stride), values + col)
    return may_wrap or not overflowed


cdef inline bint narrow_sums(const Tile* sums, bint to_floats) noexcept nogil:
    """Turn them into float32 or int32 values, at the start of each row."""
    cdef Py_ssize_t cols = sums.cols
    cdef Py_ssize_t row, col
    cdef int64_t* values
    cdef bint fitted = True
    for row in range(sums.rows):
        values = _row_of(sums, row)
        for col in range(cols):
            if to_floats:
                (<float*>values)[col] = <float>values[col]
            else:
                fitted &= <int32_t>values[col] == values[col]
                (<int32_t*>values)[col] = <int32_t>values[col]
    return fitted


cdef inline bint store_sums(const acl_stage* stage, const Tile* sums, char* to, Py_ssize_t stride) noexcept nogil:
    """Store them as int32 or int64, in contiguous rows. If the stage accumulates, add them to what is there."""
    cdef Py_ssize_t cols = sums.cols
    cdef Py_ssize_t row, col
    cdef bint adds = stage.beta
    cdef bint wrapped = False
    cdef const int64_t* values
    cdef int64_t total
    cdef int64_t old_long = 0
    cdef int32_t word = 0
    for row in range(sums.rows):
        values = _row_of(sums, row)
        if stage.out_size == 8:
            for col in range(cols):
                if adds:
                    memcpy(&old_long, to + 8 * col, 8)
                wrapped |= add_overflows(values[col], old_long, &total)
                memcpy(to + 8 * col, &total, 8)
        else:
            for col in range(cols):
                if adds:
                    memcpy(&word, to + 4 * col, 4)
                wrapped |= add_overflows(values[col], word if adds else 0, &total)
                word = <int32_t>total
                wrapped |= word != total
                memcpy(to + 4 * col, &word, 4)
        to += stride
    return not wrapped or (adds and not stage.is_checked)
