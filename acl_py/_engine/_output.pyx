"""Finishes a tile of raw sums with the zero points, the bias and the stage, and takes it to C or to the sink.

The merge loop wants each parameter as a contiguous vector. So the columns' parameters are gathered once for each block
of columns, and the rows' once for each tile.
"""

from libc.stdint cimport uint32_t
from libc.string cimport memcpy, memset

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
    View,
    element_at,
    has_even_result_rows,
    int_at,
    row_at,
)
from acl_py._engine._rules cimport gives_floats, is_fixed_point, reads_out, row_term, stage_reads
from acl_py._engine._wide cimport add_bias, narrow_sums, remove_zero_points, store_sums
from acl_py._ukernels._contract cimport (
    ACL_MERGE_OVERREAD,
    ACL_STAGE_DEQUANTIZE,
    ACL_STAGE_FLOAT,
    ACL_STAGE_INTEGER,
    acl_source,
)
from acl_py.runtime._status cimport OK, OVERFLOW


cdef void output_init(
    Output* output, const Product* product, const acl_loops* loops, const Views* views, char* scratch,
    Py_ssize_t rows, Py_ssize_t cols, int thread_id
) noexcept nogil:
    """For tiles of up to `rows` and `cols`, whose sums are over all of K and have no shifts."""
    cdef acl_merge* merge = &output.merge
    output.product = product
    output.views = views
    output.loops = loops
    output.thread_id = thread_id
    output.a_shift = output.b_shift = 0
    output.depth = product.k
    output.is_swapped = product.is_swapped

    output.staged_rows = rows
    output.column_room = padded(cols)
    output.row_room = padded(rows)
    output.column_vectors = <int32_t*>scratch
    output.row_vectors = output.column_vectors + COLUMN_VECTORS * output.column_room
    output.staged = <char*>(output.row_vectors + ROW_VECTORS * output.row_room)

    merge.stage = product.stage
    merge.col_term = output.column_vectors + TERMS * output.column_room
    merge.row_zero = output.row_vectors + ROW_ZEROS * output.row_room
    merge.row_term = output.row_vectors + ROW_TERMS * output.row_room
    merge.row_scale = <float*>(output.row_vectors + ROW_SCALES * output.row_room)
    if product.wide and product.stage.kind == ACL_STAGE_DEQUANTIZE:
        merge.stage.kind = ACL_STAGE_FLOAT  # Wide sums are turned into floats before the merge.


cdef inline int32_t* _vector(const Output* output, int which) noexcept nogil:
    return output.column_vectors + which * output.column_room


cdef inline void _load(
    int32_t* to, const char* first, Py_ssize_t stride, Py_ssize_t count, int32_t addend
) noexcept nogil:
    """Copy the low 32 bits of a parameter's values. Constant strides let the loops be vectorised."""
    cdef int32_t value = (<int32_t*>first)[0] + addend
    cdef Py_ssize_t i
    if stride == 0:
        for i in range(count):
            to[i] = value
    elif stride == 4:
        for i in range(count):
            to[i] = (<int32_t*>first)[i] + addend
    elif stride == 8:
        for i in range(count):
            to[i] = (<int32_t*>first)[2 * i] + addend
    else:
        for i in range(count):
            to[i] = (<int32_t*>(first + i * stride))[0] + addend


cdef int32_t* _load_columns(const Output* output, int which, int operand, int32_t addend) noexcept nogil:
    cdef int32_t* to = _vector(output, which)
    cdef const char* first = element_at(output.views, operand, 0, output.first_col)
    cdef Py_ssize_t stride = output.views.of[operand].col_stride
    # The C library has wider vectors than this module is built with, which shows in a product of one row.
    if stride == 4 and addend == 0:
        memcpy(to, first, 4 * output.merge.cols)
    elif stride == 0 and (<int32_t*>first)[0] + addend == 0:
        memset(to, 0, 4 * output.merge.cols)
    else:
        _load(to, first, stride, output.merge.cols, addend)
    return to


cdef void _load_rows(
    const Output* output, const void* to, int operand, const Tile* strip, int32_t addend
) noexcept nogil:
    _load(<int32_t*>to, element_at(output.views, operand, strip.first_row, 0), output.views.of[operand].row_stride,
          strip.rows, addend)


cdef void _select_offsets(Output* output) noexcept nogil:
    """Gather the bias and the zero points. If A has only one zero point, its term goes in with the bias."""
    cdef acl_merge* merge = &output.merge
    cdef const int64_t* sums = output.col_sums
    cdef Py_ssize_t cols = merge.cols
    cdef Py_ssize_t col
    cdef uint32_t* terms = <uint32_t*>_load_columns(output, TERMS, BIAS, 0)
    cdef uint32_t* low_words = <uint32_t*>_vector(output, SUMS)
    cdef uint32_t a_zero
    if output.views.of[<int>A_ZERO].row_stride:
        for col in range(cols):
            low_words[col] = <uint32_t>sums[col]
        merge.col_sum = <int32_t*>low_words
    else:
        a_zero = int_at(output.views, A_ZERO, 0, 0) + output.a_shift
        if a_zero:
            for col in range(cols):
                terms[col] -= a_zero * <uint32_t>sums[col]
    if output.views.of[<int>B_ZERO].col_stride or int_at(output.views, B_ZERO, 0, 0) + output.b_shift:
        merge.col_zero = _load_columns(output, ZEROS, B_ZERO, output.b_shift)


cdef void _select_shifts(Output* output) noexcept nogil:
    """Gather the fixed-point multipliers, and turn each signed shift into one to the left and one to the right."""
    cdef int32_t* multipliers = _load_columns(output, FACTORS, MULTIPLIER, 0)
    cdef int32_t* right = _load_columns(output, ADDENDS, SHIFT, 0)
    cdef int32_t* left = _vector(output, LEFT_SHIFTS)
    cdef int32_t any_left = 0
    cdef int32_t shift
    cdef Py_ssize_t cols = output.merge.cols
    cdef Py_ssize_t col
    for col in range(cols):
        shift = right[col]
        multipliers[col] &= -<int32_t>(shift <= 31)  # A longer shift leaves nothing.
        right[col] = min(max(shift, 0), 31)
        left[col] = -max(min(shift, 0), -31)
        any_left |= left[col]
    for col in range(cols, cols + ACL_MERGE_OVERREAD):
        multipliers[col] = right[col] = left[col] = 0
    output.merge.multiplier = multipliers
    output.merge.right_shift = right
    output.merge.left_shift = left if any_left else NULL


cdef void output_select_columns(Output* output, Py_ssize_t first, Py_ssize_t cols, const int64_t* sums) noexcept nogil:
    """Gather what the next strips need. `sums` is read only where A has a zero point."""
    cdef acl_merge* merge = &output.merge
    cdef int32_t zero = 0
    output.first_col = first
    output.col_sums = sums
    output.start = merge.col_term
    merge.cols = cols
    merge.col_sum = merge.col_zero = NULL
    if output.product.wide:
        # Wide sums have had their zero points and bias before they reach the merge.
        _load(_vector(output, TERMS), <char*>&zero, 0, cols, 0)
    elif merge.stage.kind != ACL_STAGE_FLOAT:
        _select_offsets(output)
    if is_fixed_point(merge.stage.kind):
        _select_shifts(output)
    if stage_reads(merge.stage.kind, COL_SCALE):
        merge.col_scale = <float*>_load_columns(output, FACTORS, COL_SCALE, 0)
    if stage_reads(merge.stage.kind, COL_BIAS):
        output.start = merge.col_bias = <float*>_load_columns(output, ADDENDS, COL_BIAS, 0)
    if merge.stage.terms:
        merge.col_factors = output.views.col_factors.data + 4 * first
        merge.col_factor_stride = output.views.col_factors.row_stride


cdef void _select_rows(Output* output, const Tile* strip, const int64_t* sums) noexcept nogil:
    cdef acl_merge* merge = &output.merge
    cdef Py_ssize_t row
    if merge.col_sum or merge.col_zero:
        _load_rows(output, merge.row_zero, A_ZERO, strip, output.a_shift)
    if merge.col_zero:
        for row in range(strip.rows):
            (<int32_t*>merge.row_term)[row] = <int32_t>row_term(sums[row], output.depth, merge.row_zero[row])
    if gives_floats(merge.stage.kind):
        _load_rows(output, merge.row_scale, ROW_SCALE, strip, 0)
    if merge.stage.terms:
        merge.row_factors = <float*>(<size_t>output.views.row_factors.data + strip.first_row * 4 * merge.stage.terms)


cdef const int32_t* output_row_start(Output* output, const Tile* strip, const int64_t* row_sums) noexcept nogil:
    """What a kernel that finishes must add to each row, where B has one zero point."""
    cdef uint32_t* terms = <uint32_t*>output.merge.row_term
    cdef uint32_t a_zero = int_at(output.views, A_ZERO, 0, 0) + output.a_shift
    cdef uint32_t b_zero = output.merge.col_zero[0]
    cdef Py_ssize_t row
    for row in range(strip.rows):
        terms[row] = -b_zero * <uint32_t>row_term(row_sums[row], output.depth, <int32_t>a_zero)
    return <int32_t*>terms


cdef inline void _aim_merge(acl_merge* merge, const Tile* sums, char* to, Py_ssize_t stride) noexcept nogil:
    merge.acc = sums.data
    merge.acc_stride = sums.stride // 4
    merge.rows, merge.cols = sums.rows, sums.cols
    merge.out = to
    merge.out_stride = stride


cdef const acl_merge* output_merge_into_c(Output* output, const Tile* sums) noexcept nogil:
    """The merge that a kernel which fuses must do, for a strip that is yet to be multiplied."""
    cdef char* to = element_at(output.views, OUT, sums.first_row, sums.first_col)
    _select_rows(output, sums, NULL)  # B has no zero point, so the rows have no sums.
    _aim_merge(&output.merge, sums, to, output.views.of[<int>OUT].row_stride)
    return &output.merge


cdef inline bint _finish(Output* output, const Tile* sums, char* to, Py_ssize_t stride) noexcept nogil:
    """Apply the stage, into contiguous rows. Returns whether every value fitted."""
    cdef acl_merge* merge = &output.merge
    if output.product.wide and merge.stage.kind == ACL_STAGE_INTEGER:
        return store_sums(&merge.stage, sums, to, stride)
    _aim_merge(merge, sums, to, stride)
    return output.loops.merge(merge)


cdef inline void _copy(const Output* output, const Tile* shape, View source, View to) noexcept nogil:
    cdef acl_source values = acl_source(source.data, shape.rows, shape.cols, source.row_stride, source.col_stride, 0)
    output.loops.copy(&values, to.data, to.row_stride, to.col_stride, output.merge.stage.out_size)


cdef inline View _staging(const Output* output) noexcept nogil:
    return View(output.staged, output.merge.stage.out_size * output.column_room, output.merge.stage.out_size)


cdef bint _store(Output* output, const Tile* strip, View to, bint is_finished) noexcept nogil:
    """Returns whether every value fitted. Rows of C that are not contiguous are finished in scratch, and copied."""
    cdef View staged = _staging(output)
    cdef bint fitted
    if is_finished:
        if strip.data != to.data:
            _copy(output, strip, View(<char*>strip.data, strip.stride, staged.col_stride), to)
        return True
    if to.col_stride == staged.col_stride or strip.cols == 1:
        return _finish(output, strip, to.data, to.row_stride)
    if reads_out(&output.merge.stage):
        _copy(output, strip, to, staged)
    fitted = _finish(output, strip, staged.data, staged.row_stride)
    _copy(output, strip, staged, to)
    return fitted


cdef bint _store_mirrored(Output* output, Tile strip, View stored) noexcept nogil:
    """In a symmetric product, the strip's columns to the left of the diagonal's square are also rows above it."""
    cdef View to = View(element_at(output.views, OUT, strip.first_col, strip.first_row), stored.col_stride,
                        stored.row_stride)
    strip.cols = min(strip.cols, strip.first_row - strip.first_col)
    if reads_out(&output.merge.stage):
        return _store(output, &strip, to, False)
    _copy(output, &strip, stored, to)
    return True


cdef Tile _turned(const Output* output, const Tile* tile) noexcept nogil:
    """The tile as the transposed product has it."""
    cdef View staged = _staging(output)
    cdef int size = output.merge.stage.out_size
    cdef View turned = View(<char*>tile.data, size, size)  # A single row is a column as it lies.
    if tile.rows > 1:
        turned.data = staged.data + output.staged_rows * staged.row_stride
        turned.col_stride = size * output.row_room
        _copy(output, tile, View(<char*>tile.data, tile.stride, size), turned)
    return Tile(turned.data, turned.col_stride, tile.first_col, tile.cols, tile.first_row, tile.rows)


cdef Status _hand_to_sink(Output* output, Tile tile, bint is_finished) noexcept nogil:
    cdef View staged = _staging(output)
    if not is_finished:
        if not _finish(output, &tile, staged.data, staged.row_stride):
            return OVERFLOW
        tile.data = staged.data
        tile.stride = staged.row_stride
    if output.is_swapped:
        tile = _turned(output, &tile)
    return output.product.sink.take(output.product.sink, &tile, output.thread_id)


cdef Status _write_even_rows(
    Output* output, const Tile* strip, const int64_t* row_sums, bint is_finished
) noexcept nogil:
    """The strip's rows must be evenly spaced in C."""
    cdef const Product* product = output.product
    cdef View to = output.views.of[<int>OUT]
    if not is_finished:
        _select_rows(output, strip, row_sums)
    if product.sink:
        return _hand_to_sink(output, strip[0], is_finished)
    to.data = row_at(product, output.views, OUT, strip.first_row) + strip.first_col * to.col_stride
    if not _store(output, strip, to, is_finished):
        return OVERFLOW
    if product.is_symmetric and strip.first_col < strip.first_row and not _store_mirrored(output, strip[0], to):
        return OVERFLOW
    return OK


cdef inline Status _write(Output* output, const Tile* strip, const int64_t* row_sums, bint is_finished) noexcept nogil:
    """Where the rows have a period, this writes one period's at a time."""
    cdef Py_ssize_t period = output.product.period
    if has_even_result_rows(output.product):
        return _write_even_rows(output, strip, row_sums, is_finished)
    cdef Tile some = strip[0]
    cdef Py_ssize_t done = 0
    cdef Status status = OK
    while status == OK and done < strip.rows:
        some.data = strip.data + done * strip.stride
        some.first_row = strip.first_row + done
        some.rows = min(strip.rows - done, period - some.first_row % period)
        status = _write_even_rows(output, &some, row_sums + done if row_sums else NULL, is_finished)
        done += some.rows
    return status


cdef Status output_write(Output* output, const Tile* sums, const int64_t* row_sums) noexcept nogil:
    """Write raw sums, which start at the selected columns. A wide product's are int64, and are overwritten.
    `row_sums` is read only where B has a zero point."""
    cdef const Product* product = output.product
    if product.wide:
        remove_zero_points(output.views, sums, row_sums, output.col_sums, output.depth, output.a_shift, output.b_shift)
        if not add_bias(product, output.views, sums):
            return OVERFLOW
        if product.stage.kind != ACL_STAGE_INTEGER and not narrow_sums(sums, gives_floats(product.stage.kind)):
            return OVERFLOW
    return _write(output, sums, row_sums, False)


cdef Status output_write_finished(Output* output, const Tile* values) noexcept nogil:
    """Write what the kernel has finished, unless it is in C already."""
    return _write(output, values, NULL, True)
