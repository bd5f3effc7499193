from acl_py._engine._product cimport Product, Rows, Views
from acl_py._ukernels._contract cimport acl_isa
from acl_py._ukernels._isa cimport Machine


# A source that copies rows with a period to where they follow on evenly.
cdef struct GatheredRows:
    Rows rows
    const Product* product
    const acl_isa* isa

cdef void arrange(Product* product, const Machine* machine, GatheredRows* gathered, bint keeps_order) noexcept nogil
cdef void swap_views(const Product* product, Views* views) noexcept nogil
