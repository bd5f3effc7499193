from acl_py._engine._product cimport Packed, Product
from acl_py._ukernels._contract cimport acl_isa, acl_method
from acl_py.runtime._crew cimport Crew
from acl_py.runtime._scheduler cimport WindowTask
from acl_py.runtime._status cimport Status
from acl_py.runtime._window cimport Extent, Span


cdef enum:  # the dimensions of the window of a pass over the panels
    PANELS, MATRICES

cdef enum:
    PANELS_PER_PART = 16

cdef void packed_describe(Packed* packed, const Product* source, const acl_isa* isa,
                          const acl_method* method) noexcept nogil
cdef Py_ssize_t packed_size(const Packed* packed) noexcept nogil
cdef void packed_place(Packed* packed, char* memory) noexcept nogil
cdef Status packed_fill(Packed* packed, const Product* source, int threads, bint polls_signals) noexcept nogil
cdef Status packed_create(Packed* packed, const Product* source, int threads, bint polls_signals) noexcept nogil
cdef void packed_free(Packed* packed) noexcept nogil
cdef Py_ssize_t packed_outlier_count(const Packed* packed) noexcept nogil
cdef Py_ssize_t packed_nbytes(const Packed* packed) noexcept nogil

# Passes over all the panels, for packing and for unpacking.
cdef void hire_for_panels(Crew* crew, const Packed* packed, int threads, bint polls_signals) noexcept nogil
cdef void schedule_panels(Crew* crew, const Packed* packed, WindowTask task, void* context) noexcept nogil


cdef inline Span panels_in(const Packed* packed, const Extent* part) noexcept nogil:
    """A part's panels, counted on through all the matrices."""
    cdef Py_ssize_t before = part.spans[<int>MATRICES].start * packed.panels
    return Span(before + part.spans[<int>PANELS].start, before + part.spans[<int>PANELS].end, 1)
