cimport numpy as cnp

from acl_py._engine._product cimport Element, Product


cdef cnp.ndarray as_array(str name, value)
cdef cnp.ndarray as_operand(str name, value)
cdef cnp.ndarray as_output(str name, value)
cdef cnp.ndarray as_bytes(str name, value, bint to_write)
cdef int element_of(str name, cnp.ndarray array, bint integer, bint floating) except -1
cdef object dtype_of(Element element)
cdef bint overlap(cnp.ndarray first, cnp.ndarray second) noexcept
cdef int check_apart(str name, cnp.ndarray written, str other_name, cnp.ndarray other) except -1
cdef int set_batch_shape(Product* product, int ndim, const cnp.npy_intp* shape) except -1
cdef void set_batch_strides(
    Product* product, int operand, int ndim, const cnp.npy_intp* batch_shape,
    int own_ndim, const cnp.npy_intp* own_shape, const cnp.npy_intp* own_strides
) noexcept
