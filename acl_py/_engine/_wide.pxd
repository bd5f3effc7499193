# Sums that may not fit int32: a strip of int64 values in scratch. Each function returns whether every value fitted.
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from acl_py._engine._product cimport A_ZERO, B_ZERO, BIAS, Product, Tile, View, Views, element_at, int_at
from acl_py._engine._rules cimport row_term
from acl_py._ukernels._contract cimport acl_stage


cdef extern from *:
    bint add_overflows "__builtin_add_overflow"(int64_t, int64_t, int64_t*) noexcept nogil


cdef inline int64_t* _row_of(const Tile* sums, Py_ssize_t row) noexcept nogil:
    return <int64_t*>(sums.data + row * sums.stride)


cdef inline bint complete_sums(
    const Product* product, const Views* views, const Tile* sums, const int64_t* row_sums, const int64_t* col_sums,
    int a_shift, int b_shift
) noexcept nogil:
    """Apply the zero points and the bias."""
    cdef View zero = views.of[<int>B_ZERO], bias = views.of[<int>BIAS]
    cdef const char* zeros = element_at(views, B_ZERO, 0, sums.first_col)
    cdef const char* biases = element_at(views, BIAS, 0, sums.first_col)
    cdef bint has_b_zero = zero.col_stride or (<int32_t*>zeros)[0] + b_shift, overflowed = False
    cdef bint is_long = product.bias_size == 8
    cdef Py_ssize_t cols = sums.cols, row, col
    cdef int64_t a_zero, term
    cdef int64_t* values
    for row in range(sums.rows):
        values, a_zero = _row_of(sums, row), int_at(views, A_ZERO, sums.first_row + row, 0) + a_shift
        for col in range(cols if a_zero else 0):
            values[col] -= a_zero * col_sums[col]
        if has_b_zero:
            term = row_term(row_sums[row], product.k, a_zero)
            for col in range(cols):
                values[col] -= term * ((<int32_t*>(zeros + col * zero.col_stride))[0] + b_shift)
        for col in range(cols if bias.col_stride or (<int32_t*>biases)[0] or is_long else 0):
            term = (<int64_t*>(biases + col * bias.col_stride))[0] if is_long else (
                (<int32_t*>(biases + col * bias.col_stride))[0])
            overflowed |= add_overflows(values[col], term, values + col)
    return not overflowed or (product.stage.beta and not product.stage.is_checked)


cdef inline bint narrow_sums(const Tile* sums, bint to_floats) noexcept nogil:
    """To float32 or int32, at the start of each row."""
    cdef Py_ssize_t cols = sums.cols, row, col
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
    """As int32 or int64, in contiguous rows, added to what is there if the stage accumulates."""
    cdef Py_ssize_t cols = sums.cols, row, col
    cdef bint adds = stage.beta, wrapped = False
    cdef const int64_t* values
    cdef int64_t total, old_long = 0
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
