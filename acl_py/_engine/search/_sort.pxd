from acl_py._engine.search._heap cimport Hit
from acl_py.runtime._crew cimport Crew


# Puts the best first. Returns whether the crew goes on; if not, the hits are left in any state.
cdef bint sort_hits(Hit* hits, Py_ssize_t count, Crew* crew, int thread_id) noexcept nogil
