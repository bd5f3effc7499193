from acl_py._engine._product cimport Product, Rows, Views
from acl_py._ukernels._contract cimport acl_isa


# Copies rows that come in runs to where they follow on evenly.
cdef struct GatheredRows:
    Rows rows
    const Product* product
    const acl_isa* isa

cdef void arrange(Product* product, const acl_isa* isa, GatheredRows* gathered, bint keeps_order) noexcept nogil
cdef void swap_views(const Product* product, Views* views) noexcept nogil
