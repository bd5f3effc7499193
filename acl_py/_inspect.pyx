"""For benchmarks: a packed matrix's inner loop alone, on operands in L1."""

from libc.string cimport memset

from acl_py._ukernels._contract cimport ACL_DEPTH_ALIGN, ACL_SLACK, acl_method, acl_strip
from acl_py._ukernels._isa cimport machine
from acl_py._bind._packed_matrix cimport PackedMatrix
from acl_py.runtime._memory cimport pool_return, pool_take


def repeat_inner_loop(PackedMatrix matrix not None, Py_ssize_t repeats):
    """Return the number of operations done."""
    if matrix.outline is None:
        raise ValueError("matrix was not made by acl_py.pack(b)")
    cdef const acl_method* method = matrix.packed.method
    cdef Py_ssize_t a_line = method.mr * method.a_size, b_line = method.nr * method.b_size, panels = 4, _repeat
    cdef Py_ssize_t depth = machine().l1_size // 2 // (a_line + b_line) & -ACL_DEPTH_ALIGN
    cdef Py_ssize_t operands = depth * (a_line + b_line) + ACL_SLACK
    cdef char* memory = pool_take(NULL, operands + 4 * method.mr * method.nr * panels)
    if not memory:
        raise MemoryError
    memset(memory, 0, operands)
    cdef acl_strip strip = acl_strip(memory + depth * b_line, memory, 0, method.mr, panels, depth, memory + operands,
                                     method.nr * panels, False, 1)
    with nogil:
        for _repeat in range(repeats):
            method.multiply(&strip)
    pool_return(NULL, memory)
    return 2 * repeats * method.mr * method.nr * panels * depth
