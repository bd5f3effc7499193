"""Packing all of B ahead of time, for the fastest method that its values allow.

The source is a Product of which only B, its sizes and its batches matter.
"""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from acl_py._engine._product cimport B, FLOAT32, View, Views, element_at, locate_batch, panel_at, size_of, view_at
from acl_py._engine._routes cimport MOST_VECTORS
from acl_py._engine._rules cimport b_shift_of, flip_of, plain_method
from acl_py._engine._scratch cimport spaced
from acl_py._ukernels._contract cimport (
    ACL_MAX_NR,
    ACL_OUTLIER_MAX_DEPTH,
    ACL_SLACK,
    acl_outlier,
    acl_source,
    b_bytes,
)
from acl_py._ukernels._isa cimport machine
from acl_py.runtime._crew cimport crew_dismiss, crew_fail, crew_hire, crew_stopped, threads_worth
from acl_py.runtime._integers cimport ceil_div
from acl_py.runtime._memory cimport allocate, deallocate
from acl_py.runtime._scheduler cimport schedule_each
from acl_py.runtime._status cimport NO_MEMORY, OK


cdef enum:
    DEPTH_PER_STEP = 1024     # Between steps, a thread looks for Ctrl-C.
    SAMPLED_PANELS = 16
    SAMPLE_WORDS = 512
    SAMPLED_SHARE = 8         # Of a small matrix, one value in this many is sampled.
    FEWEST_SAMPLED = 4096     # The sample is never cut to fewer values than this.
    # A matrix of up to this depth and these columns keeps a plain copy, for the small route.
    SHALLOW_DEPTH = 32
    SHALLOW_COLS = 4096
    # Padding and outliers together may make a packed matrix this large. Where K or N is under the second figure,
    # padding alone may exceed that, so there is no limit.
    SIZE_LIMIT_PERCENT = 115
    SIZE_LIMIT_FROM = 256

cdef struct Packing:
    const Packed* packed
    const Product* source
    Crew crew


cdef void hire_for_panels(Crew* crew, const Packed* packed, int threads, bint polls_signals) noexcept nogil:
    crew_hire(crew, threads_worth(packed_size(packed) * machine().rates.pack_ahead_byte / 1000, threads), polls_signals)


cdef void schedule_panels(Crew* crew, const Packed* packed, WindowTask task, void* context) noexcept nogil:
    """Each part is a few panels of one matrix."""
    cdef Extent window
    window.ndim = 2
    window.spans[<int>PANELS] = Span(0, packed.panels, PANELS_PER_PART)
    window.spans[<int>MATRICES] = Span(0, packed.count, 1)
    schedule_each(crew, &window, task, context)


cdef void packed_describe(Packed* packed, const Product* source, const acl_isa* isa,
                          const acl_method* method) noexcept nogil:
    """Lay out for `method`, or if that is NULL for the ISA's method that suits any values."""
    memset(packed, 0, sizeof(Packed))
    method = method if method else plain_method(source, isa)
    packed.isa = isa
    packed.method = method
    packed.element = source.b_element
    packed.count, packed.k, packed.n = source.batches, source.k, source.n
    packed.panels = ceil_div(source.n, method.nr)
    packed.panel_stride = spaced(method.nr * b_bytes(method, source.k))


cdef Py_ssize_t packed_size(const Packed* packed) noexcept nogil:
    """The bytes of everything but the outliers, or -1 if that cannot be counted."""
    cdef Py_ssize_t per_panel = packed.panel_stride
    if packed.element != FLOAT32:
        per_panel += sizeof(int64_t) * packed.method.nr  # for its column sums
    if packed.method.split:
        per_panel += sizeof(int64_t)  # for the start of its outliers
    if packed.k > <Py_ssize_t>1 << 52 or <double>packed.count * packed.panels * per_panel > 2.0 ** 60:
        return -1
    return packed.count * packed.panels * per_panel + 8 + ACL_SLACK


cdef void packed_place(Packed* packed, char* memory) noexcept nogil:
    cdef Py_ssize_t panels = packed.count * packed.panels
    packed.data = memory
    if packed.element != FLOAT32:
        packed.sums = <int64_t*>(memory + panels * packed.panel_stride)
    if packed.method.split:
        packed.outlier_starts = packed.sums + panels * packed.method.nr


cdef acl_source _source_of(const Product* source, Py_ssize_t matrix, Py_ssize_t col, Py_ssize_t cols,
                           Py_ssize_t first_depth, Py_ssize_t depth) noexcept nogil:
    cdef Views views
    locate_batch(source, matrix, &views)
    return acl_source(
        element_at(&views, B, first_depth, col), min(cols, source.n - col), min(depth, source.k - first_depth),
        views.of[<int>B].col_stride, views.of[<int>B].row_stride, flip_of(b_shift_of(source.b_element)),
    )


cdef void _copy_plain(
    const Packed* packed, const acl_source* source, Py_ssize_t matrix, Py_ssize_t first_depth, Py_ssize_t first_col
) noexcept nogil:
    cdef int size = size_of(packed.element)
    cdef char* to = view_at(&packed.plain, first_depth, first_col) + matrix * packed.n * packed.k * size
    packed.isa.loops.copy(source, to, packed.plain.col_stride, packed.plain.row_stride, size)


cdef void _pack_part(void* argument, const Extent* part, int thread_id, int team_size) noexcept nogil:
    """For a guarded method, this also counts each panel's outliers."""
    cdef Packing* packing = <Packing*>argument
    cdef const Packed* packed = packing.packed
    cdef const acl_method* method = packed.method
    cdef Span panels = panels_in(packed, part)
    cdef Py_ssize_t matrix = part.spans[<int>MATRICES].start
    cdef Py_ssize_t first_col = part.spans[<int>PANELS].start * method.nr
    cdef Py_ssize_t cols = (panels.end - panels.start) * method.nr
    cdef int64_t* totals = packed.sums + panels.start * method.nr if packed.sums else NULL
    cdef int32_t[<int>PANELS_PER_PART * ACL_MAX_NR] sums
    cdef Py_ssize_t depth = 0
    cdef Py_ssize_t i
    cdef acl_source source
    if totals:
        memset(totals, 0, sizeof(int64_t) * cols)
    while depth < packed.k:
        if crew_stopped(&packing.crew, thread_id):
            return
        source = _source_of(packing.source, matrix, first_col, cols, depth, DEPTH_PER_STEP)
        method.pack_b(&source, panel_at(packed, panels.start, depth), packed.panel_stride, &sums[0] if totals else NULL)
        if totals:
            for i in range(cols):
                totals[i] += sums[i]
        if packed.plain.data:
            _copy_plain(packed, &source, matrix, depth, first_col)
        depth += DEPTH_PER_STEP
    if method.split:
        for i in range(panels.start, panels.end):
            packed.outlier_starts[i + 1] = method.split(panel_at(packed, i, 0), packed.k, NULL)


cdef void _split_part(void* argument, const Extent* part, int thread_id, int team_size) noexcept nogil:
    cdef const Packed* packed = (<Packing*>argument).packed
    cdef Span panels = panels_in(packed, part)
    cdef Py_ssize_t i
    for i in range(panels.start, panels.end):
        packed.method.split(panel_at(packed, i, 0), packed.k, packed.outliers + packed.outlier_starts[i])


cdef Py_ssize_t _plain_size(const Packed* packed) noexcept nogil:
    cdef bint is_shallow = packed.element != FLOAT32 and packed.k <= SHALLOW_DEPTH and packed.n <= SHALLOW_COLS
    return packed.count * packed.n * packed.k * size_of(packed.element) if packed.n <= MOST_VECTORS or is_shallow else 0


cdef View _plain_view(const Packed* packed, char* memory) noexcept nogil:
    """A narrow matrix by columns, and a shallow one by rows."""
    cdef Py_ssize_t size = size_of(packed.element)
    return View(memory, size, packed.k * size) if packed.n <= MOST_VECTORS else View(memory, packed.n * size, size)


cdef Py_ssize_t packed_nbytes(const Packed* packed) noexcept nogil:
    return (packed_size(packed) + packed_outlier_count(packed) * sizeof(acl_outlier)
            + (_plain_size(packed) if packed.plain.data else 0))


cdef Py_ssize_t packed_outlier_count(const Packed* packed) noexcept nogil:
    return packed.outlier_starts[packed.count * packed.panels] if packed.outlier_starts else 0


cdef double _outliers_allowed(const Packed* packed) noexcept nogil:
    cdef double elements = <double>packed.count * packed.k * packed.n
    cdef double allowed = packed.method.max_outlier_share * elements
    if min(packed.k, packed.n) < SIZE_LIMIT_FROM:
        return allowed
    return min(allowed, (elements * SIZE_LIMIT_PERCENT / 100 - packed_size(packed)) / sizeof(acl_outlier))


cdef Status packed_fill(Packed* packed, const Product* source, int threads, bint polls_signals) noexcept nogil:
    """Pack into placed memory. A guarded method's `outliers` stay NULL if there are too many."""
    cdef Py_ssize_t panel
    cdef Packing packing
    packing.packed = packed
    packing.source = source
    hire_for_panels(&packing.crew, packed, threads, polls_signals)
    schedule_panels(&packing.crew, packed, _pack_part, &packing)
    if packed.method.split and packing.crew.status == OK:
        packed.outlier_starts[0] = 0
        for panel in range(packed.count * packed.panels):
            packed.outlier_starts[panel + 1] += packed.outlier_starts[panel]
        if packed_outlier_count(packed) <= _outliers_allowed(packed):
            packed.outliers = <acl_outlier*>allocate(packed_outlier_count(packed) * sizeof(acl_outlier))
            if packed.outliers:
                schedule_panels(&packing.crew, packed, _split_part, &packing)
            else:
                crew_fail(&packing.crew, NO_MEMORY)
    return crew_dismiss(&packing.crew)


cdef bint _looks_safe_enough(const Packed* packed, const Product* source) noexcept nogil:
    """Judge from a few panels whether a guarded method is worth a full attempt."""
    cdef int64_t[SAMPLE_WORDS] panel
    cdef const acl_method* method = packed.method
    cdef Py_ssize_t total = packed.count * packed.panels
    cdef Py_ssize_t samples = min(total, <Py_ssize_t>SAMPLED_PANELS)
    cdef Py_ssize_t i, at
    cdef double outliers = 0
    cdef acl_source sample
    if packed.k > ACL_OUTLIER_MAX_DEPTH or packed.k == 0 or total == 0:
        return False
    cdef Py_ssize_t wanted = max(total * method.nr * packed.k // SAMPLED_SHARE, <Py_ssize_t>FEWEST_SAMPLED) // samples
    cdef Py_ssize_t depth = min(wanted, <Py_ssize_t>sizeof(panel) - ACL_SLACK) // method.nr & -method.depth_align
    # A sample may be unlucky, so it is allowed a quarter more.
    cdef double share = 1.25 * _outliers_allowed(packed) / (<double>packed.count * packed.k * packed.n)
    cdef double elements = 0
    for i in range(samples):
        at = total // samples * i
        sample = _source_of(source, at // packed.panels, at % packed.panels * method.nr, method.nr, 0, depth)
        method.pack_b(&sample, <char*>panel, 0, NULL)
        outliers += method.split(<char*>panel, sample.depth, NULL)
        elements += sample.lines * sample.depth
        if outliers > share * samples * method.nr * sample.depth:
            return False  # The other panels could not make up for these.
    return outliers <= share * elements


cdef Status packed_create(Packed* packed, const Product* source, int threads, bint polls_signals) noexcept nogil:
    """Allocate and pack, trying each guarded method and then the plain one. On success, call packed_free later."""
    cdef const acl_isa* isa = machine().isa
    cdef const acl_method* const* guarded = isa.guarded if source.b_element != FLOAT32 else NULL
    cdef const acl_method* method
    cdef char* memory
    cdef Status status
    while True:
        method = guarded[0] if guarded else NULL
        packed_describe(packed, source, isa, method)
        if not method or _looks_safe_enough(packed, source):
            memory = allocate(packed_size(packed) + _plain_size(packed)) if packed_size(packed) >= 0 else NULL
            if not memory:
                return NO_MEMORY
            packed_place(packed, memory)
            packed.plain = _plain_view(packed, memory + packed_size(packed) if _plain_size(packed) else NULL)
            status = packed_fill(packed, source, threads, polls_signals)
            if status == OK and (packed.outliers or not method):
                return OK
            packed_free(packed)
            if status != OK:
                return status
        guarded += 1


cdef void packed_free(Packed* packed) noexcept nogil:
    deallocate(packed.data)
    deallocate(packed.outliers)
    packed.data = NULL
    packed.outliers = NULL
