"""The tiny route, for plain products that take a microsecond. Planning them would take most of the time."""

from libc.string cimport memset

from acl_py._engine._matrix_unit cimport Demand, unit_or
from acl_py._engine._observer cimport observer
from acl_py._engine._plan cimport A_BY_STRIP, A_IN_PLACE, INTO_C, MERGED, TINY, Plan
from acl_py._engine._product cimport INT8
from acl_py._engine._rules cimport a_shift_of, b_shift_of, flip_of, row_term
from acl_py._ukernels._contract cimport (
    ACL_STAGE_INTEGER,
    a_bytes,
    a_lines,
    acl_merge,
    acl_method,
    acl_strip,
    acl_unit_state,
    adds_row_terms,
    call_kernel,
    enter_method,
    leave_method,
    method_for_rows,
    strip_depth,
)


cdef enum:
    STRIP_ROWS = 24  # For a kernel that reads rows. It is a multiple of the usual tile heights, and at most ACL_MAX_MR.

# The little planning that is left.
cdef struct Choices:
    const acl_method* method
    int a_shift, b_shift
    bint reads_a_in_place, stores_c
    Py_ssize_t strip_rows


cdef inline Choices _choose(const acl_source* a, Element element, const Packed* b) noexcept nogil:
    cdef Demand demand = Demand(a.lines, b.k, a.lines * b.n * b.k, element == INT8, 1)
    cdef const acl_method* method = unit_or(method_for_rows(b.method, a.lines), b.isa, demand)
    cdef Choices choices
    choices.method = method
    choices.a_shift = a_shift_of(method, element)
    choices.b_shift = b_shift_of(b.element)
    choices.reads_a_in_place = method.reads_rows and a.depth_stride == 1 and not (choices.a_shift or choices.b_shift)
    choices.stores_c = (adds_row_terms(method) if choices.b_shift else method.is_direct) and b.panels * method.nr == b.n
    if choices.reads_a_in_place and choices.stores_c:
        choices.strip_rows = a.lines  # It needs no scratch at all.
    else:
        choices.strip_rows = STRIP_ROWS if adds_row_terms(method) else method.mr
    return choices


cdef bint _is_observed_only(const Choices* choices, const Packed* b, Py_ssize_t rows) noexcept nogil:
    cdef Plan plan
    memset(&plan, 0, sizeof(plan))
    plan.route = TINY
    plan.isa = b.isa
    plan.method = choices.method
    plan.threads = plan.depth_blocks = 1
    plan.rows, plan.cols, plan.depth = rows, b.n, b.k
    plan.a_source = A_IN_PLACE if choices.reads_a_in_place else A_BY_STRIP
    plan.destination = INTO_C if choices.stores_c else MERGED
    return not observer.planned(NULL, &plan)


cdef inline void _describe_strip(
    acl_strip* strip, const Choices* choices, const acl_source* a, const Packed* b, TinyScratch* scratch
) noexcept nogil:
    cdef const acl_method* method = choices.method
    strip.method = method
    strip.a = scratch.packed_a
    strip.a_stride = a.line_stride if choices.reads_a_in_place else a_lines(method) * a_bytes(method, TINY_MOST)
    strip.b = b.data
    strip.b_stride = b.panel_stride
    strip.panels = b.panels
    strip.depth = strip_depth(method, b.k)
    strip.acc = scratch.sums
    strip.acc_stride = b.panels * method.nr
    strip.accumulate = False
    strip.start = scratch.col_terms if choices.stores_c and choices.a_shift else NULL
    strip.row_start = scratch.row_terms if choices.stores_c and choices.b_shift else NULL
    strip.ahead_size = 0
    strip.out = NULL


cdef inline void _describe_merge(
    acl_merge* merge, const Choices* choices, const Packed* b, TinyScratch* scratch
) noexcept nogil:
    """Only the fields that an integer stage reads."""
    merge.stage.kind = ACL_STAGE_INTEGER
    merge.stage.out_size = 4
    merge.stage.alpha = 1
    merge.stage.beta = 0
    merge.stage.is_checked = False
    merge.cols = b.n
    merge.acc = scratch.sums
    merge.acc_stride = b.panels * choices.method.nr
    merge.col_term = scratch.col_terms
    merge.col_sum = NULL
    merge.col_zero = scratch.col_zeros if choices.b_shift else NULL
    merge.row_term = scratch.row_terms
    merge.out_stride = 4 * b.n


cdef inline void _pack_rows(
    const Choices* choices, const acl_source* rows, const acl_strip* strip, TinyScratch* scratch
) noexcept nogil:
    """A merge multiplies each row's term by B's zero point, but a kernel that stores C only adds it."""
    cdef int32_t factor = -choices.b_shift if choices.stores_c else 1
    cdef Py_ssize_t i
    choices.method.pack_a(rows, scratch.packed_a, strip.a_stride, scratch.row_terms if choices.b_shift else NULL)
    if choices.b_shift:
        for i in range(rows.lines):
            scratch.row_terms[i] = factor * <int32_t>row_term(scratch.row_terms[i], rows.depth, choices.a_shift)


cdef void multiply_tiny(const acl_source* a, Element element, const Packed* b, char* out) noexcept nogil:
    """`out` is C-ordered int32, and apart from A."""
    cdef Choices choices = _choose(a, element, b)
    cdef const acl_method* method = choices.method
    cdef acl_source rows = a[0]
    cdef Py_ssize_t row = 0
    cdef Py_ssize_t i
    cdef TinyScratch scratch
    cdef acl_strip strip
    cdef acl_merge merge
    cdef acl_unit_state saved
    if observer and _is_observed_only(&choices, b, a.lines):
        return
    if choices.a_shift or not choices.stores_c:
        for i in range(b.n):
            scratch.col_terms[i] = -choices.a_shift * <int32_t>b.sums[i]
            scratch.col_zeros[i] = choices.b_shift
    rows.flip = flip_of(choices.a_shift)
    _describe_strip(&strip, &choices, a, b, &scratch)
    _describe_merge(&merge, &choices, b, &scratch)

    enter_method(method, &saved)
    while row < a.lines:
        rows.data = a.data + row * a.line_stride
        rows.lines = strip.rows = merge.rows = min(choices.strip_rows, a.lines - row)
        merge.out = out + row * merge.out_stride
        if choices.reads_a_in_place:
            strip.a = rows.data
        else:
            _pack_rows(&choices, &rows, &strip, &scratch)
        if choices.stores_c:
            strip.acc = merge.out
        call_kernel(&strip, b.outliers, b.outlier_starts, 0)
        if not choices.stores_c:
            b.isa.loops.merge(&merge)
        row += rows.lines
    leave_method(method, &saved)
