"""Where everything lies in the scratch memory of a plan whose blocks and split are chosen."""

from libc.string cimport memset

from acl_py._engine._output cimport output_size
from acl_py._engine._plan cimport (
    A_BY_STRIP,
    A_IN_PLACE,
    A_KEPT,
    A_SHARED,
    CARRIED,
    RING,
    SMALL,
    WIDENED,
    Place,
    Scratch,
    count_sum_sets,
    is_in_place,
    tallest_strip,
)
from acl_py._engine._ring_supply cimport ring_state_size
from acl_py._engine._slices cimport join_scratch_size, slice_size
from acl_py._ukernels._contract cimport ACL_SLACK, ACL_SMALL_DEPTH, a_bytes, a_lines, acl_method, b_bytes


cdef inline Place _reserve(Scratch* scratch, Py_ssize_t size, bint is_shared=False) noexcept nogil:
    cdef Py_ssize_t* end = &scratch.shared_size if is_shared else &scratch.size
    cdef Place place = Place(end[0], is_shared)
    end[0] += (size + CACHE_LINE - 1) & -CACHE_LINE
    return place


cdef void _lay_out_a(Plan* plan, const Product* product) noexcept nogil:
    """On a ring, any thread may go on with any rows, so all that is kept for them is shared."""
    cdef Scratch* scratch = &plan.scratch
    cdef const acl_method* method = plan.method
    cdef bint is_on_ring = plan.route == RING
    cdef bint is_shared = is_on_ring or plan.a_source == A_SHARED
    cdef Py_ssize_t all_rows = round_up(product.m, method.mr)
    cdef Py_ssize_t rows = all_rows if plan.a_source == A_SHARED else plan.rows
    plan.a_stride = spaced(a_lines(method) * a_bytes(method, plan.depth))
    plan.a_block_size = rows // a_lines(method) * plan.a_stride
    if plan.a_source == A_BY_STRIP:
        scratch.packed_a = _reserve(
            scratch, round_up(tallest_strip(plan), method.mr) // a_lines(method) * plan.a_stride
        )
    elif plan.a_source == A_KEPT or plan.a_source == A_SHARED:
        scratch.packed_a = _reserve(scratch, plan.depth_blocks * plan.a_block_size + ACL_SLACK, is_shared)
    elif plan.a_source != A_IN_PLACE:
        scratch.packed_a = _reserve(scratch, plan.a_block_size + ACL_SLACK, is_shared)
    scratch.row_sums = _reserve(scratch, 8 * rows, is_shared)
    scratch.new_row_sums = _reserve(scratch, 4 * rows)
    if product.rows:
        rows = all_rows if plan.shares_rows else plan.rows
        scratch.made_rows = _reserve(scratch, rows * product.rows.row_bytes + ACL_SLACK, is_on_ring or plan.shares_rows)
        scratch.spare = _reserve(scratch, product.rows.spare_bytes)


cdef void _lay_out_b(Plan* plan, const Product* product) noexcept nogil:
    cdef Scratch* scratch = &plan.scratch
    cdef const acl_method* method = plan.method
    plan.b_stride = spaced(method.nr * b_bytes(method, plan.depth))
    plan.b_size = round_up(plan.cols // method.nr * plan.b_stride + 4 * plan.cols + ACL_SLACK, CACHE_LINE)
    if plan.route == RING:
        scratch.packed_b = _reserve(scratch, plan.ring.buffers * plan.b_size, True)
        scratch.ring_state = _reserve(scratch, ring_state_size(plan), True)
    elif not product.packed:
        scratch.packed_b = _reserve(scratch, plan.b_size)
    scratch.col_sums = _reserve(scratch, 8 * plan.cols)


cdef void _lay_out_sums(Plan* plan) noexcept nogil:
    cdef Scratch* scratch = &plan.scratch
    cdef bint is_shared = plan.route == RING
    # A merge reads past the end of a row, and must not reach one that another thread is writing.
    cdef Py_ssize_t cols = padded(plan.cols) if is_shared and plan.destination == CARRIED else plan.cols
    # With an odd number of cache lines, the rows fall in different sets.
    plan.sums_stride = (ceil_div(cols, 16) | 1) * 16
    if plan.destination == CARRIED:
        scratch.carried_sums = _reserve(scratch, 4 * plan.sums_stride * plan.rows + ACL_SLACK, is_shared)
        return
    scratch.strip_sums = _reserve(scratch, 4 * plan.sums_stride * round_up(tallest_strip(plan), plan.method.mr))
    if plan.destination == WIDENED:
        scratch.carried_sums = _reserve(scratch, 8 * padded(plan.cols) * plan.rows, is_shared)


cdef void _lay_out_in_place(Plan* plan) noexcept nogil:
    cdef Scratch* scratch = &plan.scratch
    scratch.packed_a = _reserve(scratch, 4 * plan.depth + ACL_SLACK)
    scratch.strip_sums = _reserve(scratch, 4 * padded(plan.cols))
    scratch.carried_sums = _reserve(scratch, 8 * padded(plan.cols))


cdef void _lay_out_small(Plan* plan, const Product* product) noexcept nogil:
    cdef Scratch* scratch = &plan.scratch
    cdef Py_ssize_t depth = min(product.k, <Py_ssize_t>ACL_SMALL_DEPTH)
    plan.sums_stride = plan.cols
    # This is what acl_small asks for.
    scratch.packed_a = _reserve(scratch, (3 * plan.rows + 2 * plan.cols + 32) * (depth + 1) + ACL_SLACK)
    scratch.strip_sums = _reserve(scratch, 4 * (plan.strip_rows * plan.sums_stride + padded(0)))


cdef void lay_out_scratch(Plan* plan, const Product* product) noexcept nogil:
    memset(&plan.scratch, 0, sizeof(Scratch))
    if plan.route == SMALL:
        _lay_out_small(plan, product)
    elif is_in_place(plan.route):
        _lay_out_in_place(plan)
    else:
        _lay_out_a(plan, product)
        _lay_out_b(plan, product)
        _lay_out_sums(plan)
    plan.scratch.output = _reserve(&plan.scratch, output_size(product, tallest_strip(plan), plan.cols))


cdef void lay_out_join(Plan* plan, const Product* product) noexcept nogil:
    """Add what a plan with slices needs. The join has each thread's own scratch to itself."""
    cdef Scratch* scratch = &plan.scratch
    scratch.slices_product = _reserve(scratch, sizeof(Product), True)
    scratch.slice_sums = _reserve(scratch, count_sum_sets(plan) * slice_size(product), True)
    scratch.used_sums = _reserve(scratch, count_sum_sets(plan) * sizeof(char*), True)
    scratch.size = max(scratch.size, join_scratch_size(product))
