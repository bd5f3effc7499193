from libc.stdint cimport int64_t

from acl_py.runtime._crew cimport Crew


cdef struct Hit:
    int64_t key  # The larger, the better.
    int64_t index

# Puts the best k first, in no order except that the worst of them is last. `k` is from 1 to `count`.
cdef void select_hits(Hit* hits, Py_ssize_t count, Py_ssize_t k) noexcept nogil
# Puts the best first. Returns whether the crew goes on; if not, the hits are left in any state.
cdef bint sort_hits(Hit* hits, Py_ssize_t count, Crew* crew, int thread_id) noexcept nogil


cdef inline bint is_worse(Hit one, Hit other) noexcept nogil:
    """A tie goes to the lower index. It has no branch, since none could be predicted."""
    return one.key < other.key + (one.index > other.index)
