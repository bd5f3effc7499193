from acl_py._ukernels._contract cimport acl_isa


cdef struct Machine:
    const acl_isa* isa
    Py_ssize_t l1_size, l2_size, l3_size

cdef const Machine* machine() noexcept nogil
