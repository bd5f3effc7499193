"""Packing all of B ahead of time, for the fastest method that its values allow.

The source is a Product of which only B, its sizes and its batches matter.
"""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from acl_py._engine._blocks cimport spaced
from acl_py._engine._costs cimport MOST_VECTORS, plain_method
from acl_py._engine._product cimport B, FLOAT32, UINT8, View, Views, element_at, locate_batch, size_of
from acl_py._engine._rules cimport b_shift_of, flip_of
from acl_py._ukernels._contract cimport (
    ACL_MAX_NR,
    ACL_OUTLIER_MAX_DEPTH,
    ACL_SLACK,
    acl_outlier,
    acl_source,
    acl_target,
    b_bytes,
)
from acl_py._ukernels._isa cimport machine
from acl_py.runtime._crew cimport Crew, crew_dismiss, crew_fail, crew_hire, crew_stopped, threads_worth
from acl_py.runtime._integers cimport ceil_div
from acl_py.runtime._memory cimport allocate, deallocate
from acl_py.runtime._scheduler cimport WindowTask, schedule_each
from acl_py.runtime._status cimport NO_MEMORY, OK
from acl_py.runtime._threads cimport DEFAULT_THREADS
from acl_py.runtime._window cimport Extent, Span


cdef enum:
    PANELS_PER_PART = 16
    DEPTH_PER_STEP = 1024
    SAMPLED_PANELS = 16
    SAMPLE_WORDS = 512
    BYTES_PER_MICROSECOND = 4000
    SHALLOW_DEPTH = 32        # and columns, up to which a plain copy is kept for the in-place route
    SHALLOW_COLS = 4096
    SIZE_LIMIT_PERCENT = 115  # of the plain matrix, for which outliers may use what padding leaves
    SIZE_LIMIT_FROM = 256     # K and N; padding alone may exceed the limit in a smaller matrix

cdef enum:  # the dimensions of the window
    PANELS, MATRICES

cdef struct Packing:
    const Packed* packed
    const Product* source
    char* plain  # when unpacking
    Crew crew


cdef void _hire(Packing* packing, int threads, bint polls_signals) noexcept nogil:
    cdef double microseconds = <double>packed_size(packing.packed) / BYTES_PER_MICROSECOND
    crew_hire(&packing.crew, threads_worth(microseconds, threads), polls_signals)


cdef void _for_all_panels(Packing* packing, WindowTask task) noexcept nogil:
    cdef Extent window
    window.ndim = 2
    window.spans[<int>PANELS] = Span(0, packing.packed.panels, PANELS_PER_PART)
    window.spans[<int>MATRICES] = Span(0, packing.packed.count, 1)
    schedule_each(&packing.crew, &window, task, packing)


cdef inline Span _panels_in(const Packed* packed, const Extent* part) noexcept nogil:
    """Counted on through all the matrices."""
    cdef Py_ssize_t before = part.spans[<int>MATRICES].start * packed.panels
    return Span(before + part.spans[<int>PANELS].start, before + part.spans[<int>PANELS].end, 1)


cdef void packed_describe(Packed* packed, const Product* source, const acl_isa* isa,
                          const acl_method* method) noexcept nogil:
    """Lay out for `method`, or if that is NULL for the ISA's method that suits any values."""
    memset(packed, 0, sizeof(Packed))
    method = method if method else plain_method(source, isa)
    packed.isa, packed.method, packed.element = isa, method, source.b_element
    packed.count, packed.k, packed.n = source.batches, source.k, source.n
    packed.panels = ceil_div(source.n, method.nr)
    packed.panel_stride = spaced(method.nr * b_bytes(method, source.k))


cdef Py_ssize_t packed_size(const Packed* packed) noexcept nogil:
    """The bytes of everything but the outliers, or -1 if that cannot be counted."""
    cdef Py_ssize_t per_panel = packed.panel_stride + (8 if packed.method.split else 0)
    per_panel += 0 if packed.element == FLOAT32 else 8 * packed.method.nr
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


cdef void _pack_part(void* argument, const Extent* part, int thread_id, int team_size) noexcept nogil:
    cdef Packing* packing = <Packing*>argument
    cdef const Packed* packed = packing.packed
    cdef const acl_method* method = packed.method
    cdef Span panels = _panels_in(packed, part)
    cdef Py_ssize_t matrix = part.spans[<int>MATRICES].start, cols = (panels.end - panels.start) * method.nr
    cdef Py_ssize_t size = size_of(packed.element), depth = 0, i
    cdef char* data = packed.data + panels.start * packed.panel_stride
    cdef int32_t[PANELS_PER_PART * ACL_MAX_NR] sums
    cdef acl_source source
    if packed.sums:
        memset(packed.sums + panels.start * method.nr, 0, 8 * cols)
    while depth < packed.k:
        if crew_stopped(&packing.crew, thread_id):
            return
        source = _source_of(packing.source, matrix, part.spans[<int>PANELS].start * method.nr, cols, depth,
                            DEPTH_PER_STEP)
        method.pack_b(&source, data + method.nr * b_bytes(method, depth), packed.panel_stride,
                      &sums[0] if packed.sums else NULL)
        for i in range(cols if packed.sums else 0):
            packed.sums[panels.start * method.nr + i] += sums[i]
        if packed.plain.data:
            packed.isa.loops.copy(
                &source, packed.plain.data + size * matrix * packed.n * packed.k + depth * packed.plain.row_stride
                + panels.start % packed.panels * method.nr * packed.plain.col_stride,
                packed.plain.col_stride, packed.plain.row_stride, size,
            )
        depth += DEPTH_PER_STEP
    for i in range(panels.start, panels.end if method.split else 0):
        packed.outlier_starts[i + 1] = method.split(packed.data + i * packed.panel_stride, packed.k, NULL)


cdef void _split_part(void* argument, const Extent* part, int thread_id, int team_size) noexcept nogil:
    cdef const Packed* packed = (<Packing*>argument).packed
    cdef Span panels = _panels_in(packed, part)
    cdef Py_ssize_t i
    for i in range(panels.start, panels.end):
        packed.method.split(packed.data + i * packed.panel_stride, packed.k, packed.outliers + packed.outlier_starts[i])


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
    cdef Py_ssize_t panels = packed.count * packed.panels, panel
    cdef Packing packing
    packing.packed, packing.source = packed, source
    _hire(&packing, threads, polls_signals)
    _for_all_panels(&packing, _pack_part)
    if packed.method.split and packing.crew.status == OK:
        packed.outlier_starts[0] = 0
        for panel in range(panels):
            packed.outlier_starts[panel + 1] += packed.outlier_starts[panel]
        if packed_outlier_count(packed) <= _outliers_allowed(packed):
            packed.outliers = <acl_outlier*>allocate(packed_outlier_count(packed) * sizeof(acl_outlier))
            if packed.outliers:
                _for_all_panels(&packing, _split_part)
            else:
                crew_fail(&packing.crew, NO_MEMORY)
    return crew_dismiss(&packing.crew)


cdef bint _looks_safe_enough(const Packed* packed, const Product* source) noexcept nogil:
    """Judge from a few panels whether a guarded method is worth a full attempt."""
    cdef int64_t[SAMPLE_WORDS] panel
    cdef const acl_method* method = packed.method
    cdef Py_ssize_t total = packed.count * packed.panels, samples = min(total, <Py_ssize_t>SAMPLED_PANELS), i, at
    cdef double outliers = 0, elements = 0
    cdef acl_source sample
    if packed.k > ACL_OUTLIER_MAX_DEPTH or packed.k == 0 or total == 0:
        return False
    for i in range(samples):
        at = total // samples * i
        sample = _source_of(source, at // packed.panels, at % packed.panels * method.nr, method.nr, 0,
                            (sizeof(panel) - ACL_SLACK) // method.nr & -method.depth_align)
        method.pack_b(&sample, <char*>panel, 0, NULL)
        outliers += method.split(<char*>panel, sample.depth, NULL)
        elements += sample.lines * sample.depth
    return outliers / elements <= 1.25 * _outliers_allowed(packed) / (<double>packed.count * packed.k * packed.n)


cdef Status packed_create(Packed* packed, const Product* source, int threads, bint polls_signals) noexcept nogil:
    """Allocate and pack. On success the caller owes packed_free."""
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
    packed.data, packed.outliers = NULL, NULL


cdef void _restore_part(void* argument, const Extent* part, int thread_id, int team_size) noexcept nogil:
    cdef Packing* packing = <Packing*>argument
    cdef const Packed* packed = packing.packed
    cdef Span panels = _panels_in(packed, part), rows = Span(0, 0, 1)
    cdef Py_ssize_t size = size_of(packed.element), panel, i
    cdef char* corner = packing.plain + size * (
        part.spans[<int>MATRICES].start * packed.k * packed.n + part.spans[<int>PANELS].start * packed.method.nr
    )
    cdef acl_outlier outlier
    cdef acl_target target
    while rows.end < packed.k and not crew_stopped(&packing.crew, thread_id):
        rows = Span(rows.end, min(rows.end + DEPTH_PER_STEP // 8, packed.k), 1)
        for panel in range(panels.start, panels.end):
            target = acl_target(corner + size * (rows.start * packed.n + (panel - panels.start) * packed.method.nr),
                                min(packed.method.nr, packed.n - panel % packed.panels * packed.method.nr),
                                rows.end - rows.start, size, size * packed.n, flip_of(b_shift_of(packed.element)))
            packed.method.unpack_b(packed.data + panel * packed.panel_stride
                                   + packed.method.nr * b_bytes(packed.method, rows.start), 0, &target)
    for panel in range(panels.start, panels.end if packed.outlier_starts and rows.end == packed.k else 0):
        for i in range(packed.outlier_starts[panel], packed.outlier_starts[panel + 1]):
            outlier = packed.outliers[i]
            corner[(4 * <Py_ssize_t>outlier.quad + outlier.lane) * packed.n + outlier.column] = (
                outlier.value ^ flip_of(b_shift_of(packed.element))
            )
        corner += packed.method.nr


cdef Status packed_restore(const Packed* packed, char* plain) noexcept nogil:
    """Write the original values to a C-ordered array."""
    cdef Packing packing
    packing.packed, packing.plain = packed, plain
    _hire(&packing, DEFAULT_THREADS, True)
    _for_all_panels(&packing, _restore_part)
    return crew_dismiss(&packing.crew)


cdef void packed_restore_column(const Packed* packed, Py_ssize_t col, char* line) noexcept nogil:
    """Write the original values of one column of a single 8-bit matrix."""
    cdef Py_ssize_t nr = packed.method.nr, panel = col // nr, i
    cdef acl_target target = acl_target(line, 1, packed.k, 0, 1, flip_of(b_shift_of(packed.element)))
    cdef const acl_outlier* outlier
    packed.method.unpack_b(packed.data + panel * packed.panel_stride, col % nr, &target)
    if packed.outlier_starts:
        for i in range(packed.outlier_starts[panel], packed.outlier_starts[panel + 1]):
            outlier = packed.outliers + i
            if outlier.column == col - panel * nr:
                line[4 * <Py_ssize_t>outlier.quad + outlier.lane] = outlier.value ^ target.flip
