"""Rewrites a product as the cheapest equal one: folds its batches, swaps its operands, and notices symmetry."""

from libc.string cimport memcpy

from acl_py._engine._plan cimport GRID, SMALL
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
    element_at,
    int_at,
    is_per_row,
    row_at,
    size_of,
    transposed,
    varies,
    varies_by_batch,
    view_from_row,
)
from acl_py._engine._routes cimport MOST_VECTORS, choose_route, prefers_swap
from acl_py._engine._rules cimport gives_floats
from acl_py._ukernels._contract cimport acl_source
from acl_py.runtime._status cimport OK, Status


cdef enum:
    SHORT_BATCH = 96             # With fewer lines, reading the shared operand again costs more than gathering them.
    LONGEST_GATHERED = 1 << 16   # The bytes of a row. A limit keeps scratch bounded.
    PARAMETER_BYTES = 8          # A row has at most a zero point and a scale.
    SMALLEST_SYMMETRIC = 128


cdef inline int _mirror_of(const Product* product, int operand) noexcept nogil:
    if operand == ROW_SCALE or operand == COL_SCALE:
        return TRAITS[operand].mirror if gives_floats(product.stage.kind) else -1
    return TRAITS[operand].mirror


cdef void swap_views(const Product* product, Views* views) noexcept nogil:
    """Turn them into those of the transposed product. What has no mirror must not vary by column."""
    cdef int operand, mirror
    cdef View one
    for operand in range(<int>OPERANDS):
        mirror = _mirror_of(product, operand)
        if mirror >= operand:
            one = views.of[operand]
            views.of[operand] = transposed(views.of[mirror])
            views.of[mirror] = transposed(one)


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
    product.is_swapped = not product.is_swapped
    product.m, product.n = product.n, product.m
    product.a_element, product.b_element = product.b_element, product.a_element


cdef void _remove_axis(Product* product, int axis) noexcept nogil:
    cdef int later
    product.batch_axes -= 1
    for later in range(axis, product.batch_axes):
        product.batch_shape[later] = product.batch_shape[later + 1]
        memcpy(product.batch_strides[later], product.batch_strides[later + 1], sizeof(product.period_strides))


cdef void _merge_axes(Product* product) noexcept nogil:
    """Two neighbouring batch axes are one, if every operand goes evenly from the inner to the outer."""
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
    for operand in range(<int>OPERANDS):
        if not TRAITS[operand].along & along:
            continue
        if lines[0] == 1:
            # A single line has no stride of its own to keep, so it takes that of the batches.
            _stride_along(product, operand, along)[0] = strides[operand]
        elif strides[operand] != lines[0] * _stride_along(product, operand, along)[0]:
            return False
    lines[0] *= product.batch_shape[axis]
    product.batches //= product.batch_shape[axis]
    _remove_axis(product, axis)
    return True


cdef int _longest_axis_moving_only(const Product* product, int along) noexcept nogil:
    """Returns -1 if there is none."""
    cdef int longest = -1
    cdef int axis
    for axis in range(product.batch_axes):
        if _moves_only(product, axis, along):
            if longest < 0 or product.batch_shape[axis] > product.batch_shape[longest]:
                longest = axis
    return longest


cdef inline bint _is_gathered(const Product* product, int operand) noexcept nogil:
    """Whether this parameter must be gathered along with the rows."""
    return is_per_row(operand) and varies(product, operand)


cdef void _place_gathered(
    const Rows* rows, Views* made, Py_ssize_t first, Py_ssize_t count, char* memory
) noexcept nogil:
    cdef const Product* product = (<const GatheredRows*>rows).product
    cdef int size = size_of(product.a_element)
    cdef int operand
    made.of[<int>A] = view_from_row(memory + PARAMETER_BYTES * count, first, product.k * size, size)
    for operand in range(<int>A_ZERO, <int>OPERANDS):
        if _is_gathered(product, operand):
            made.of[operand] = view_from_row(memory, first, 4, 0)
            memory += 4 * count


cdef Status _gather(
    const Rows* rows, const Views* given, const Views* made, Py_ssize_t first, Py_ssize_t count, char* spare
) noexcept nogil:
    cdef const GatheredRows* gathered = <const GatheredRows*>rows
    cdef const Product* product = gathered.product
    cdef View a = given.of[<int>A]
    cdef acl_source source = acl_source(NULL, 0, product.k, a.row_stride, a.col_stride, 0)
    cdef int size = size_of(product.a_element)
    cdef Py_ssize_t row = first
    cdef int operand
    while row < first + count:
        source.data = row_at(product, given, A, row)
        source.lines = min(first + count - row, product.period - row % product.period)
        gathered.isa.loops.copy(&source, element_at(made, A, row, 0), product.k * size, size, size)
        row += source.lines
    for operand in range(<int>A_ZERO, <int>OPERANDS):
        if _is_gathered(product, operand):
            for row in range(first, first + count):
                memcpy(element_at(made, operand, row, 0), row_at(product, given, operand, row), 4)
    return OK


cdef void _fold_with_period(Product* product, const Machine* machine, GatheredRows* gathered) noexcept nogil:
    """Short batches that share B are one product, even if their rows do not follow on evenly."""
    cdef int axis = _longest_axis_moving_only(product, ALONG_ROWS)
    cdef Py_ssize_t row_bytes = product.k * size_of(product.a_element)
    if axis < 0 or product.rows or product.m >= SHORT_BATCH or row_bytes > LONGEST_GATHERED:
        return
    gathered.rows = Rows(row_bytes=row_bytes + PARAMETER_BYTES, spare_bytes=0,
                         row_nanoseconds=row_bytes * machine.rates.pack_a_byte, place=_place_gathered, make=_gather)
    gathered.product = product
    gathered.isa = machine.isa
    product.rows = &gathered.rows
    product.period = product.m
    memcpy(product.period_strides, product.batch_strides[axis], sizeof(product.period_strides))
    product.m *= product.batch_shape[axis]
    product.batches //= product.batch_shape[axis]
    _remove_axis(product, axis)


cdef void _fold(Product* product, const Machine* machine, GatheredRows* gathered, bint keeps_order) noexcept nogil:
    cdef int axis
    _merge_axes(product)
    for axis in range(product.batch_axes - 1, -1, -1):
        if not _fold_evenly(product, axis, ALONG_ROWS) and not product.packed:
            _fold_evenly(product, axis, ALONG_COLS)
    # Only rows can have a period, so narrow batches that share A are swapped first.
    if product.n < min(product.m, <Py_ssize_t>SHORT_BATCH) and not keeps_order and _can_swap(product):
        if _longest_axis_moving_only(product, ALONG_COLS) >= 0:
            _swap(product)
    _fold_with_period(product, machine, gathered)


cdef void _try_plain_copy(Product* product, const Machine* machine) noexcept nogil:
    """Use a packed B's plain copy, if it is a few vectors against many rows or the small route would take it."""
    cdef const Packed* packed = product.packed
    cdef View panels = product.views.of[<int>B]
    cdef bint is_few_vectors = product.n <= MOST_VECTORS and product.n < product.m
    cdef int axis
    product.views.of[<int>B] = packed.plain
    product.packed = NULL
    if not is_few_vectors and choose_route(product, machine) != SMALL:
        product.views.of[<int>B] = panels
        product.packed = packed
        return
    for axis in range(product.batch_axes):
        product.batch_strides[axis][<int>B] //= packed.panels * packed.panel_stride
        product.batch_strides[axis][<int>B] *= packed.k * packed.n * size_of(packed.element)


cdef bint _match(const Product* product, int per_row, int per_col) noexcept nogil:
    """Whether the rows' parameter has the same bits as the columns'."""
    cdef Py_ssize_t count = product.m if varies(product, per_row) or varies(product, per_col) else 1
    cdef Py_ssize_t i
    if varies_by_batch(product, per_row) or varies_by_batch(product, per_col):
        return False
    for i in range(count):
        if int_at(&product.views, per_row, i, 0) != int_at(&product.views, per_col, 0, i):
            return False
    return True


cdef bint _is_symmetric(const Product* product) noexcept nogil:
    """Whether B is A transposed, and the parameters treat rows and columns alike."""
    cdef View a = product.views.of[<int>A]
    cdef View b = product.views.of[<int>B]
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


cdef void arrange(Product* product, const Machine* machine, GatheredRows* gathered, bint keeps_order) noexcept nogil:
    """For a product that is not empty. `gathered` must last as long as it does. With `keeps_order`, B stays B."""
    if product.packed and product.packed.plain.data and not product.rows:
        _try_plain_copy(product, machine)
    if product.batch_axes:
        _fold(product, machine, gathered, keeps_order)
    if keeps_order or product.packed or product.rows:
        return
    if prefers_swap(product, machine) and _can_swap(product):
        _swap(product)
    product.is_symmetric = _is_symmetric(product) and choose_route(product, machine) == GRID
