# Whether work goes to the ISA's matrix unit. On an ISA without one, each function here costs one test of a bit.
from acl_py._engine._product cimport INT8, Product
from acl_py._engine._rules cimport method_for
from acl_py._ukernels._contract cimport acl_isa, acl_method
from acl_py._ukernels._matrix_unit cimport acl_matrix_isa, matrix_isa_of


# What a method is wanted for.
cdef struct Demand:
    Py_ssize_t rows, depth
    double multiply_adds
    bint a_is_signed
    int threads

cdef bint unit_serves(const acl_matrix_isa* unit, const Demand* demand) noexcept nogil
cdef int threads_for_shared_unit(const acl_matrix_isa* unit, int threads) noexcept nogil
cdef double threads_per_shared_unit(int threads) noexcept nogil


cdef inline const acl_method* unit_or(const acl_method* method, const acl_isa* isa, Demand demand) noexcept nogil:
    """The unit's method, if it can take the place of `method` and should."""
    cdef const acl_matrix_isa* unit = matrix_isa_of(isa)
    if not unit or method != isa.integer or not unit_serves(unit, &demand):
        return method
    return unit.for_int8 if demand.a_is_signed else unit.for_uint8


cdef inline const acl_method* method_on_tiles(
    const Product* product, const acl_isa* isa, Py_ssize_t rows, int threads
) noexcept nogil:
    """`rows` is M, or N for the transposed product."""
    cdef double multiply_adds = <double>product.m * product.n * product.k
    cdef Demand demand = Demand(rows, product.k, multiply_adds, product.a_element == INT8, threads)
    return unit_or(method_for(product, isa, rows), product.packed.isa if product.packed else isa, demand)


cdef inline bint _is_on_shared_unit(const acl_method* method, const acl_isa* isa) noexcept nogil:
    cdef const acl_matrix_isa* unit = matrix_isa_of(isa)
    return unit != NULL and unit.is_shared and (method == unit.for_uint8 or method == unit.for_int8)


cdef inline int threads_for_method(const acl_method* method, const acl_isa* isa, int threads) noexcept nogil:
    """How many of `threads` to hire for a product that one thread would compute with `method`."""
    return threads_for_shared_unit(matrix_isa_of(isa), threads) if _is_on_shared_unit(method, isa) else threads


cdef inline double rate_of_each(const acl_method* method, const acl_isa* isa, int threads) noexcept nogil:
    """Each thread's multiply-adds in a nanosecond."""
    return method.multiply_adds_per_ns / (threads_per_shared_unit(threads) if _is_on_shared_unit(method, isa) else 1.0)
