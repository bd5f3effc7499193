"""The route of plain products that take a microsecond, where planning would take most of the time."""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from acl_py._engine._observer cimport observer
from acl_py._engine._plan cimport A_BY_STRIP, A_IN_PLACE, TINY, Plan
from acl_py._engine._rules cimport a_shift_of, b_shift_of, flip_of, row_term
from acl_py._ukernels._contract cimport (
    ACL_STAGE_INTEGER,
    a_bytes,
    a_lines,
    acl_merge,
    acl_method,
    acl_strip,
    adds_row_terms,
    method_for_rows,
    strip_depth,
)


cdef enum:
    STRIP_ROWS = 16   # no 8-bit method has more in a panel
    DIRECT_ROWS = 24  # of a strip that goes straight to the result
    PADDED = 96       # columns, with room for any panel's padding and for the merge to read past the end
    A_WORDS = 300     # 8-byte ones, for a strip of 16-bit elements and a margin
    SUMS = 1350       # a strip of 80 columns, and a margin


cdef inline char* _aligned(void* memory) noexcept nogil:
    return <char*>memory + (-<size_t>memory & 63)


cdef bint _is_observed_only(const Packed* b, const acl_method* method, Py_ssize_t rows, bint in_place) noexcept nogil:
    cdef Plan plan
    memset(&plan, 0, sizeof(plan))
    plan.route, plan.isa, plan.method, plan.threads = TINY, b.isa, method, 1
    plan.rows, plan.cols, plan.depth, plan.depth_blocks = rows, b.n, b.k, 1
    plan.a_source = A_IN_PLACE if in_place else A_BY_STRIP
    return not observer.planned(NULL, &plan)


cdef void multiply_tiny(const acl_source* a, Element element, const Packed* b, char* out) noexcept nogil:
    """`out` is C-ordered int32, and apart from A."""
    cdef int64_t[A_WORDS] packed_a
    cdef int32_t[SUMS] acc
    cdef int32_t[PADDED] col_terms, col_zeros
    cdef int32_t[DIRECT_ROWS] row_terms
    cdef const acl_method* method = method_for_rows(b.method, a.lines)
    cdef int a_shift = a_shift_of(method, element), b_shift = b_shift_of(b.element)
    cdef bint in_place = method.reads_rows and a.depth_stride == 1 and not a_shift and not b_shift
    cdef bint is_direct = (adds_row_terms(method) if b_shift else method.is_direct) and b.panels * method.nr == b.n
    cdef Py_ssize_t height = method.mr, left = a.lines, i
    cdef acl_source rows = a[0]
    cdef acl_strip strip
    cdef acl_merge merge
    if observer and _is_observed_only(b, method, a.lines, in_place):
        return
    if method.reads_rows:
        height = <Py_ssize_t>STRIP_ROWS if not is_direct else left if in_place else <Py_ssize_t>DIRECT_ROWS
    for i in range(b.n if a_shift or not is_direct else 0):
        col_terms[i], col_zeros[i] = -a_shift * <int32_t>b.sums[i], b_shift
    rows.flip = flip_of(a_shift)
    strip.method, strip.a, strip.b, strip.b_stride = method, _aligned(packed_a), b.data, b.panel_stride
    strip.a_stride = a.line_stride if in_place else a_lines(method) * a_bytes(method, TINY_MOST)
    strip.panels, strip.depth, strip.accumulate = b.panels, strip_depth(method, b.k), False
    strip.acc, strip.acc_stride = _aligned(acc), b.panels * method.nr
    strip.start, strip.ahead_size, strip.out = &col_terms[0] if is_direct and a_shift else NULL, 0, NULL
    strip.row_start = &row_terms[0] if is_direct and b_shift else NULL
    merge.stage.kind, merge.stage.out_size, merge.stage.alpha, merge.stage.beta = ACL_STAGE_INTEGER, 4, 1, 0
    merge.stage.is_checked, merge.cols, merge.acc, merge.acc_stride = False, b.n, strip.acc, strip.acc_stride
    merge.col_term, merge.col_sum, merge.col_zero = col_terms, NULL, &col_zeros[0] if b_shift else NULL
    merge.row_term, merge.out_stride = row_terms, 4 * b.n
    while left > 0:
        rows.lines = strip.rows = merge.rows = min(height, left)
        if in_place:
            strip.a = rows.data
        else:
            method.pack_a(&rows, <char*>strip.a, strip.a_stride, &row_terms[0] if b_shift else NULL)
        for i in range(rows.lines if b_shift else 0):
            row_terms[i] = <int32_t>row_term(row_terms[i], b.k, a_shift) * (-b_shift if is_direct else 1)
        if is_direct:
            strip.acc = out
        method.multiply(&strip)
        if b.outlier_starts and b.outlier_starts[b.panels]:
            method.remedy(&strip, b.outliers, b.outlier_starts, 0)
        if not is_direct:
            merge.out = out
            b.isa.loops.merge(&merge)
        left -= height
        rows.data += height * rows.line_stride
        out += height * 4 * b.n
