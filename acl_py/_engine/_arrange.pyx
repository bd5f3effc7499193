"""Rewrites a product as the cheapest equal one: folds its batches, swaps its operands, and notices symmetry."""

from libc.string cimport memcpy

from acl_py._engine._costs cimport MOST_VECTORS, NEITHER, READS_BOTH, in_place_side, prefers_swap
from acl_py._engine._product cimport (
    A,
    A_ZERO,
    ALONG_COLS,
    ALONG_ROWS,
    B,
    B_ZERO,
    COL_SCALE,
    OPERANDS,
    ROW_SCALE,
    TRAITS,
    Packed,
    View,
    int_at,
    row_at,
    size_of,
    varies,
    varies_by_batch,
    view_from_row,
)
from acl_py._engine._rules cimport gives_floats
from acl_py._ukernels._contract cimport acl_source
from acl_py.runtime._status cimport OK, Status


cdef enum:
    SHORT_BATCH = 96             # with fewer lines, reading the shared operand again costs more than gathering them
    LONGEST_GATHERED = 1 << 16   # bytes of a row, which keeps scratch bounded
    SMALLEST_SYMMETRIC = 128


cdef inline int _mirror_of(const Product* product, int operand) noexcept nogil:
    if operand == ROW_SCALE or operand == COL_SCALE:
        return TRAITS[operand].mirror if gives_floats(product.stage.kind) else -1
    return TRAITS[operand].mirror


cdef void swap_views(const Product* product, Views* views) noexcept nogil:
    """To those of the transposed product. What has no mirror must not vary by column."""
    cdef int operand, mirror
    cdef View one, other
    for operand in range(<int>OPERANDS):
        mirror = _mirror_of(product, operand)
        if mirror >= operand:
            one, other = views.of[operand], views.of[mirror]
            views.of[operand] = View(other.data, other.col_stride, other.row_stride)
            views.of[mirror] = View(one.data, one.col_stride, one.row_stride)


cdef bint _can_swap(const Product* product) noexcept nogil:
    cdef int operand
    for operand in range(<int>OPERANDS):
        if product.views.of[operand].col_stride and _mirror_of(product, operand) < 0:
            return False
    return not product.packed and not product.rows


cdef void _swap(Product* product) noexcept nogil:
    cdef int axis, operand, mirror
    cdef Py_ssize_t* strides
    swap_views(product, &product.views)
    for axis in range(product.batch_axes):
        strides = product.batch_strides[axis]
        for operand in range(<int>OPERANDS):
            mirror = _mirror_of(product, operand)
            if mirror > operand:
                strides[operand], strides[mirror] = strides[mirror], strides[operand]
    product.m, product.n, product.is_swapped = product.n, product.m, not product.is_swapped
    product.a_element, product.b_element = product.b_element, product.a_element


cdef void _remove_axis(Product* product, int axis) noexcept nogil:
    cdef int later
    product.batch_axes -= 1
    for later in range(axis, product.batch_axes):
        product.batch_shape[later] = product.batch_shape[later + 1]
        memcpy(product.batch_strides[later], product.batch_strides[later + 1], sizeof(product.period_strides))


cdef void _merge_axes(Product* product) noexcept nogil:
    cdef int axis, operand
    cdef const Py_ssize_t* outer
    for axis in range(product.batch_axes - 1, 0, -1):
        outer = product.batch_strides[axis - 1]
        for operand in range(<int>OPERANDS):
            if outer[operand] != product.batch_shape[axis] * product.batch_strides[axis][operand]:
                break
        else:
            product.batch_shape[axis] *= product.batch_shape[axis - 1]
            _remove_axis(product, axis - 1)


cdef bint _moves_only(const Product* product, int axis, int along) noexcept nogil:
    """Whether the batches on that axis share everything but their rows, or their columns."""
    cdef int operand
    for operand in range(<int>OPERANDS):
        if product.batch_strides[axis][operand] and not TRAITS[operand].along & along:
            return False
    return True


cdef inline Py_ssize_t* _stride_along(Product* product, int operand, int along) noexcept nogil:
    return &product.views.of[operand].row_stride if along == ALONG_ROWS else &product.views.of[operand].col_stride


cdef bint _fold_evenly(Product* product, int axis, int along) noexcept nogil:
    """Batches whose rows, or columns, follow on evenly are one larger product."""
    cdef Py_ssize_t* lines = &product.m if along == ALONG_ROWS else &product.n
    cdef const Py_ssize_t* strides = product.batch_strides[axis]
    cdef int operand
    if not _moves_only(product, axis, along):
        return False
    for operand in range(<int>OPERANDS if lines[0] > 1 else 0):
        if TRAITS[operand].along & along and strides[operand] != lines[0] * _stride_along(product, operand, along)[0]:
            return False
    for operand in range(<int>OPERANDS if lines[0] == 1 else 0):
        if TRAITS[operand].along & along:
            _stride_along(product, operand, along)[0] = strides[operand]
    lines[0] *= product.batch_shape[axis]
    product.batches //= product.batch_shape[axis]
    _remove_axis(product, axis)
    return True


cdef int _longest_axis_moving_only(const Product* product, int along) noexcept nogil:
    cdef int axis, longest = -1
    for axis in range(product.batch_axes):
        if longest < 0 or product.batch_shape[axis] > product.batch_shape[longest]:
            longest = axis if _moves_only(product, axis, along) else longest
    return longest


cdef Status _gather(const Rows* rows, Views* views, Py_ssize_t first, Py_ssize_t count, char* scratch) noexcept nogil:
    cdef const GatheredRows* gathered = <const GatheredRows*>rows
    cdef const Product* product = gathered.product
    cdef int size = size_of(product.a_element), operand
    cdef Py_ssize_t stride = product.k * size, row = 0
    cdef char* values = scratch + 8 * count
    cdef acl_source run = acl_source(NULL, 0, product.k, views.of[<int>A].row_stride, views.of[<int>A].col_stride, 0)
    while row < count:
        run.data = row_at(product, views, A, first + row)
        run.lines = min(count - row, product.period - (first + row) % product.period)
        gathered.isa.loops.copy(&run, values + row * stride, stride, size, size)
        row += run.lines
    views.of[<int>A] = view_from_row(values, first, stride, size)
    for operand in range(<int>A_ZERO, <int>OPERANDS):
        if TRAITS[operand].along == ALONG_ROWS and varies(product, operand):
            for row in range(count):
                memcpy(scratch + 4 * row, row_at(product, views, operand, first + row), 4)
            views.of[operand] = view_from_row(scratch, first, 4, 0)
            scratch += 4 * count
    return OK


cdef void _fold_in_runs(Product* product, const acl_isa* isa, GatheredRows* gathered) noexcept nogil:
    """Short batches that share B are one product even if their rows do not follow on evenly."""
    cdef int axis = _longest_axis_moving_only(product, ALONG_ROWS)
    cdef Py_ssize_t row_bytes = product.k * size_of(product.a_element)
    if axis < 0 or product.rows or product.m >= SHORT_BATCH or row_bytes > LONGEST_GATHERED:
        return
    memcpy(product.period_strides, product.batch_strides[axis], sizeof(product.period_strides))
    gathered[0] = GatheredRows(Rows(row_bytes + 8, 0, _gather), product, isa)
    product.period, product.rows = product.m, &gathered.rows
    product.m *= product.batch_shape[axis]
    product.batches //= product.batch_shape[axis]
    _remove_axis(product, axis)


cdef void _fold(Product* product, const acl_isa* isa, GatheredRows* gathered, bint keeps_order) noexcept nogil:
    cdef int axis
    _merge_axes(product)
    for axis in range(product.batch_axes - 1, -1, -1):
        if not _fold_evenly(product, axis, ALONG_ROWS) and not product.packed:
            _fold_evenly(product, axis, ALONG_COLS)
    if product.n < min(product.m, <Py_ssize_t>SHORT_BATCH) and not keeps_order and _can_swap(product):
        if _longest_axis_moving_only(product, ALONG_COLS) >= 0:
            _swap(product)
    _fold_in_runs(product, isa, gathered)


cdef void _try_plain_copy(Product* product, const acl_isa* isa) noexcept nogil:
    """Unpacks B, if it is a few vectors against many rows or the in-place route would then take the product."""
    cdef const Packed* packed = product.packed
    cdef View panels = product.views.of[<int>B]
    cdef int axis
    product.views.of[<int>B], product.packed = packed.plain, NULL
    if not (product.n <= MOST_VECTORS and product.n < product.m) and in_place_side(product, isa) != READS_BOTH:
        product.views.of[<int>B], product.packed = panels, packed
        return
    for axis in range(product.batch_axes):
        product.batch_strides[axis][<int>B] //= packed.panels * packed.panel_stride
        product.batch_strides[axis][<int>B] *= packed.k * packed.n * size_of(packed.element)


cdef bint _match(const Product* product, int per_row, int per_col) noexcept nogil:
    cdef Py_ssize_t i
    if varies_by_batch(product, per_row) or varies_by_batch(product, per_col):
        return False
    for i in range(product.m if varies(product, per_row) or varies(product, per_col) else 1):
        if int_at(&product.views, per_row, i, 0) != int_at(&product.views, per_col, 0, i):
            return False
    return True


cdef bint _is_symmetric(const Product* product) noexcept nogil:
    """Whether B is A transposed, and the parameters treat rows and columns alike."""
    cdef View a = product.views.of[<int>A], b = product.views.of[<int>B]
    cdef int axis
    if a.data != b.data or a.row_stride != b.col_stride or a.col_stride != b.row_stride or product.m != product.n:
        return False
    if product.m < SMALLEST_SYMMETRIC or product.a_element != product.b_element or product.sink:
        return False
    for axis in range(product.batch_axes):
        if product.batch_strides[axis][<int>A] != product.batch_strides[axis][<int>B]:
            return False
    if not _can_swap(product) or not _match(product, A_ZERO, B_ZERO):
        return False
    if not product.views.of[<int>ROW_SCALE].row_stride and not product.views.of[<int>COL_SCALE].col_stride:
        return True
    return _match(product, ROW_SCALE, COL_SCALE)


cdef void arrange(Product* product, const acl_isa* isa, GatheredRows* gathered, bint keeps_order) noexcept nogil:
    """For a product that is not empty. `gathered` must last as long as it does. With `keeps_order`, B stays B."""
    if product.packed and product.packed.plain.data and not product.rows:
        _try_plain_copy(product, isa)
    if product.batch_axes:
        _fold(product, isa, gathered, keeps_order)
    if keeps_order or product.packed or product.rows:
        return
    if prefers_swap(product, isa) and _can_swap(product):
        _swap(product)
    product.is_symmetric = _is_symmetric(product) and in_place_side(product, isa) == NEITHER
