"""Packing all of B ahead of time, for the fastest method that its values allow.

The source is a Product of which only B, its sizes and its batches matter.
"""

from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from acl_py._ukernels._contract cimport ACL_DEPTH_ALIGN, ACL_OUTLIER_MAX_DEPTH, ACL_SLACK, acl_outlier, acl_source
from acl_py._ukernels._isa cimport machine
from acl_py._engine._plan cimport panel_size
from acl_py._engine._product cimport B, FLOAT32, UINT8, Views, element_at, locate_batch
from acl_py.runtime._crew cimport Crew, crew_dismiss, crew_fail, crew_hire, crew_share, crew_stopped, threads_worth
from acl_py.runtime._integers cimport ceil_div, round_up
from acl_py.runtime._memory cimport allocate
from acl_py.runtime._status cimport NO_MEMORY, OK


cdef enum:
    PANELS_PER_ITEM = 16
    DEPTH_PER_STEP = 1024
    MOST_PANEL_WIDTH = 64
    SAMPLED_PANELS = 8
    SAMPLE_WORDS = 1024
    BYTES_PER_MICROSECOND = 4000
    SIZE_LIMIT_PERCENT = 115  # of the plain matrix, for which outliers may use what padding leaves
    SIZE_LIMIT_FROM = 256     # K and N; padding alone may exceed the limit in a smaller matrix

cdef struct Packing:
    Packed* packed
    const Product* source
    Crew* crew


cdef void packed_describe(Packed* packed, const Product* source, const acl_isa* isa,
                          const acl_method* method) noexcept nogil:
    """Lay out for `method`, or if that is NULL for the ISA's method that suits any values."""
    memset(packed, 0, sizeof(Packed))
    if not method:
        method = isa.floating if source.b_element == FLOAT32 else isa.integer
    packed.isa, packed.method, packed.element = isa, method, source.b_element
    packed.count, packed.k, packed.n = source.batches, source.k, source.n
    packed.panels = ceil_div(source.n, method.nr)
    packed.panel_stride = panel_size(round_up(source.k, method.b_group), method.nr, method.b_size)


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
        views.of[<int>B].col_stride, views.of[<int>B].row_stride, 0x80 if source.b_element == UINT8 else 0,
    )


cdef void _pack_item(void* argument, Py_ssize_t item, int thread_id) noexcept nogil:
    cdef const Packing* packing = <Packing*>argument
    cdef const Packed* packed = packing.packed
    cdef const acl_method* method = packed.method
    cdef Py_ssize_t items = ceil_div(packed.panels, PANELS_PER_ITEM), within = item % items * PANELS_PER_ITEM
    cdef Py_ssize_t first = item // items * packed.panels + within, depth = 0, i
    cdef Py_ssize_t panels = min(<Py_ssize_t>PANELS_PER_ITEM, packed.panels - within)
    cdef char* data = packed.data + first * packed.panel_stride
    cdef int32_t[PANELS_PER_ITEM * MOST_PANEL_WIDTH] sums
    cdef acl_source source
    if packed.sums:
        memset(packed.sums + first * method.nr, 0, 8 * panels * method.nr)
    while depth < packed.k:
        if crew_stopped(packing.crew, thread_id):
            return
        source = _source_of(packing.source, item // items, within * method.nr, panels * method.nr, depth,
                            DEPTH_PER_STEP)
        method.pack_b(&source, data + depth * method.nr * method.b_size, packed.panel_stride,
                      &sums[0] if packed.sums else NULL)
        for i in range(panels * method.nr if packed.sums else 0):
            packed.sums[first * method.nr + i] += sums[i]
        depth += DEPTH_PER_STEP
    for i in range(panels if method.split else 0):
        packed.outlier_starts[first + i + 1] = method.split(data + i * packed.panel_stride, packed.k, NULL)


cdef void _split_panel(void* argument, Py_ssize_t panel, int thread_id) noexcept nogil:
    cdef const Packed* packed = (<Packing*>argument).packed
    cdef acl_outlier* outliers = packed.outliers + packed.outlier_starts[panel]
    packed.method.split(packed.data + panel * packed.panel_stride, packed.k, outliers)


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
    cdef Crew crew
    cdef Packing packing = Packing(packed, source, &crew)
    crew_hire(&crew, threads_worth(<double>packed_size(packed) / BYTES_PER_MICROSECOND, threads), polls_signals)
    crew_share(&crew, packed.count * ceil_div(packed.panels, PANELS_PER_ITEM), _pack_item, &packing)
    if packed.method.split and crew.status == OK:
        packed.outlier_starts[0] = 0
        for panel in range(panels):
            packed.outlier_starts[panel + 1] += packed.outlier_starts[panel]
        if packed_outlier_count(packed) <= _outliers_allowed(packed):
            packed.outliers = <acl_outlier*>allocate(packed_outlier_count(packed) * sizeof(acl_outlier))
            if packed.outliers:
                crew_share(&crew, panels, _split_panel, &packing)
            else:
                crew_fail(&crew, NO_MEMORY)
    return crew_dismiss(&crew)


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
                            (sizeof(panel) - ACL_SLACK) // method.nr & -ACL_DEPTH_ALIGN)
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
            memory = allocate(packed_size(packed))
            if not memory:
                return NO_MEMORY
            packed_place(packed, memory)
            status = packed_fill(packed, source, threads, polls_signals)
            if status == OK and (packed.outliers or not method):
                return OK
            packed_free(packed)
            if status != OK:
                return status
        guarded += 1


cdef void packed_free(Packed* packed) noexcept nogil:
    free(packed.data)
    free(packed.outliers)
    packed.data, packed.outliers = NULL, NULL


cdef void packed_restore(const Packed* packed, char* plain) noexcept nogil:
    """Write the original values to a C-ordered array."""
    cdef Py_ssize_t nr = packed.method.nr, group = packed.method.b_group, size = packed.method.b_size
    cdef Py_ssize_t n = packed.n, panel, depth, col, cols, i
    cdef char flip = <char>(0x80 if packed.element == UINT8 else 0)
    cdef const char* values
    cdef char* corner
    cdef acl_outlier outlier
    for panel in range(packed.count * packed.panels):
        corner = plain + size * (panel // packed.panels * packed.k * n + panel % packed.panels * nr)
        cols = min(nr, n - panel % packed.panels * nr)
        for depth in range(packed.k):
            values = packed.data + panel * packed.panel_stride + size * ((depth & -group) * nr + (depth & (group - 1)))
            for col in range(cols):
                if size == 1:
                    corner[depth * n + col] = values[col * group] ^ flip
                else:
                    memcpy(corner + 4 * (depth * n + col), values + 4 * col * group, 4)
        if packed.outlier_starts:
            for i in range(packed.outlier_starts[panel], packed.outlier_starts[panel + 1]):
                outlier = packed.outliers[i]
                corner[(4 * <Py_ssize_t>outlier.quad + outlier.lane) * n + outlier.column] = outlier.value ^ flip
