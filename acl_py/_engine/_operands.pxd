# For the loop nest: how a block's strip finds its panels of A and B, and what it prefetches.
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from acl_py._engine._plan cimport A_BY_STRIP, A_IN_PLACE, A_KEPT, A_SHARED, Plan, strips_in
from acl_py._engine._product cimport A, B, Packed, Product, View, Views, element_at, panel_at, size_of
from acl_py._engine._rules cimport flip_of
from acl_py._engine._worker cimport Worker, must_load
from acl_py._ukernels._contract cimport a_bytes, a_lines, acl_method, acl_source, acl_strip, b_bytes
from acl_py.runtime._integers cimport ceil_div


# One block of K of one block of the result. The functions that take a `row` count it from the block's first.
cdef struct Block:
    Py_ssize_t first_row, rows, first_col, cols, first_depth, depth
    Py_ssize_t index  # among the slice's blocks of K
    bint is_last      # of those
    bint makes_rows, packs_a
    const int64_t* outlier_starts
    acl_strip strip

# Memory that is needed next. It is `stretches` that are `stride` apart, and each strip prefetches one piece of one.
cdef struct Ahead:
    const char* next_stretch
    Py_ssize_t stretches, stride
    Py_ssize_t pieces, piece_size  # of each stretch
    Py_ssize_t piece               # The next strip takes this one.


cdef inline void add_sums(int64_t* totals, const int32_t* sums, Py_ssize_t count, bint is_first) noexcept nogil:
    cdef Py_ssize_t i
    if is_first:
        for i in range(count):
            totals[i] = sums[i]
    else:
        for i in range(count):
            totals[i] += sums[i]


# A.

cdef inline Py_ssize_t _kept_row(const Worker* worker, const Block* block, Py_ssize_t row) noexcept nogil:
    """The row's place among those whose panels and sums are in scratch."""
    return block.first_row + row if worker.plan.a_source == A_SHARED else row


cdef inline int64_t* row_sums_at(const Worker* worker, const Block* block, Py_ssize_t row) noexcept nogil:
    return worker.memory.row_sums + _kept_row(worker, block, row)


cdef inline Py_ssize_t find_a(const Worker* worker, Block* block, Py_ssize_t row) noexcept nogil:
    """Point the strip at that row of A. Returns the distance from one strip's rows to the next's."""
    cdef const Plan* plan = worker.plan
    cdef acl_strip* strip = &block.strip
    if plan.a_source == A_IN_PLACE:
        strip.a = element_at(worker.output.views, A, block.first_row + row, 0) + a_bytes(plan.method, block.first_depth)
        strip.a_stride = worker.output.views.of[<int>A].row_stride
        return plan.strip_rows * strip.a_stride
    strip.a = worker.memory.packed_a
    strip.a_stride = plan.a_stride
    if plan.a_source == A_BY_STRIP:
        return 0
    if plan.a_source == A_KEPT or plan.a_source == A_SHARED:
        strip.a += block.index * plan.a_block_size
    strip.a += _kept_row(worker, block, row) // a_lines(plan.method) * plan.a_stride
    return plan.strip_rows // a_lines(plan.method) * plan.a_stride


cdef inline void pack_a(Worker* worker, const Block* block, Py_ssize_t row, Py_ssize_t rows) noexcept nogil:
    """Pack these rows to where the strip points."""
    cdef const Plan* plan = worker.plan
    cdef const Views* views = worker.output.views
    cdef int32_t* sums = worker.memory.new_row_sums if plan.needs_row_sums else NULL
    cdef acl_source source = acl_source(
        element_at(views, A, block.first_row + row, block.first_depth), rows, block.depth,
        views.of[<int>A].row_stride, views.of[<int>A].col_stride, flip_of(plan.a_shift),
    )
    plan.method.pack_a(&source, <char*>block.strip.a, plan.a_stride, sums)
    if sums:
        add_sums(row_sums_at(worker, block, row), sums, rows, block.index == 0)


# B.

cdef inline int32_t* _sums_of_block(const Plan* plan, const char* block) noexcept nogil:
    return <int32_t*>(block + plan.cols // plan.method.nr * plan.b_stride)


cdef inline void reshape_block(
    const Plan* plan, const Views* views, Py_ssize_t first_col, Py_ssize_t cols, Py_ssize_t first_depth,
    Py_ssize_t depth, char* to
) noexcept nogil:
    """Pack one block of a plain B, and take its column sums."""
    cdef acl_source source = acl_source(
        element_at(views, B, first_depth, first_col), cols, depth,
        views.of[<int>B].col_stride, views.of[<int>B].row_stride, flip_of(plan.b_shift),
    )
    plan.method.pack_b(&source, to, plan.b_stride, _sums_of_block(plan, to) if plan.needs_col_sums else NULL)


cdef inline const int64_t* _find_packed_b(Worker* worker, Block* block) noexcept nogil:
    cdef const Packed* packed = worker.product.packed
    cdef const acl_method* method = worker.plan.method
    cdef const char* matrix = worker.given.of[<int>B].data
    cdef Py_ssize_t panel = block.first_col // method.nr
    if matrix != packed.data:
        panel += (matrix - packed.data) // packed.panel_stride
    block.strip.b = panel_at(packed, panel, block.first_depth)
    block.strip.b_stride = packed.panel_stride
    block.outlier_starts = packed.outlier_starts + panel if packed.outlier_starts else NULL
    if packed.sums and worker.slice == 0:
        return packed.sums + panel * method.nr
    if packed.sums:
        # The packed sums are over all of K, and the first slice accounts for them.
        memset(worker.memory.col_sums, 0, sizeof(int64_t) * block.cols)
    return worker.memory.col_sums


cdef inline const int64_t* find_b(Worker* worker, Block* block) noexcept nogil:
    """Point the strip at B's block. Returns the column sums so far, or NULL if the product has stopped."""
    cdef const Plan* plan = worker.plan
    cdef int64_t* col_sums = worker.memory.col_sums
    cdef bint is_new
    if worker.product.packed:
        return _find_packed_b(worker, block)
    block.strip.b_stride = plan.b_stride
    block.outlier_starts = NULL
    if worker.supply:
        block.strip.b = worker.supply.take(worker.supply)
        if not block.strip.b:
            return NULL
    else:
        block.strip.b = worker.memory.packed_b
        is_new = must_load(&worker.packed_b, worker.given.of[<int>B].data, block.first_col, block.cols)
        if not is_new and plan.depth_blocks == 1:
            return col_sums
        reshape_block(plan, &worker.given, block.first_col, block.cols, block.first_depth, block.depth,
                      worker.memory.packed_b)
    if plan.needs_col_sums:
        add_sums(col_sums, _sums_of_block(plan, block.strip.b), block.cols, block.index == 0)
    return col_sums


# Prefetching.

cdef inline Ahead _next_packed_block(const Worker* worker, const Block* block, Py_ssize_t strips) noexcept nogil:
    cdef const Plan* plan = worker.plan
    cdef const acl_strip* strip = &block.strip
    cdef Py_ssize_t size = plan.method.nr * b_bytes(plan.method, plan.depth)  # of one panel, in one block of K
    cdef Ahead ahead = Ahead(strip.b + size, strip.panels, strip.b_stride, 1, 0, 0)
    if block.is_last:
        ahead.next_stretch = strip.b + strip.panels * strip.b_stride - block.index * size
    if plan.depth_blocks == 1 and plan.slices == 1:
        # Whole panels follow on from each other.
        ahead.stretches = 1
        size = strip.panels * strip.b_stride
    ahead.pieces = max(strips // ahead.stretches, 1)
    ahead.piece_size = ceil_div(size, ahead.pieces)
    return ahead


cdef inline Ahead look_ahead(const Worker* worker, const Block* block, Py_ssize_t row, Py_ssize_t rows) noexcept nogil:
    """What these rows' strips prefetch: the next block of a packed B, or else each the next strip of a dense A."""
    cdef const Product* product = worker.product
    cdef const Plan* plan = worker.plan
    cdef View a = worker.output.views.of[<int>A]
    cdef Ahead ahead = Ahead(NULL, 0, 0, 1, 0, 0)
    if block.rows <= plan.strip_rows + plan.strip_slack:
        return ahead
    if product.packed and (not block.is_last or block.first_col + block.cols < product.n):
        return _next_packed_block(worker, block, strips_in(plan, rows))
    if not product.rows and 0 < a.row_stride <= 2 * block.depth * size_of(product.a_element):
        row += block.first_row + plan.strip_rows
        ahead.next_stretch = element_at(worker.output.views, A, row, block.first_depth)
        ahead.stretches = 1
        ahead.pieces = strips_in(plan, rows)
        ahead.piece_size = plan.strip_rows * a.row_stride
    return ahead


cdef inline void give_next_piece(Ahead* ahead, acl_strip* strip) noexcept nogil:
    strip.ahead = <const char*>(<size_t>ahead.next_stretch + ahead.piece * ahead.piece_size)
    strip.ahead_size = ahead.piece_size if ahead.stretches > 0 else 0
    ahead.piece += 1
    if ahead.piece == ahead.pieces:
        ahead.piece = 0
        ahead.stretches -= 1
        ahead.next_stretch = <const char*>(<size_t>ahead.next_stretch + ahead.stride)
