from acl_py._ukernels._contract cimport acl_isa
from acl_py._ukernels._rates cimport Rates


cdef struct Cache:
    Py_ssize_t size
    int sharers  # the CPUs that use each cache of this level

# All that a plan knows of the computer.
cdef struct Machine:
    const acl_isa* isa
    int cpus
    Cache l1, l2, l3
    Rates rates

cdef const Machine* machine() noexcept nogil
