"""How many threads a call uses when it does not say."""

import os

from cpython.long cimport PyLong_AsLongAndOverflow
from libc.stdint cimport int64_t

from acl_py.runtime cimport _posix as posix
from acl_py.runtime._integers cimport checked_integer
from acl_py.runtime._team cimport openmp_is_built, openmp_max_threads, usable_cpus


cdef int _threads_from_environment():
    first = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(int(first), MAX_THREADS) if first.isdecimal() else 0


cdef int64_t _chosen = 0
cdef int _from_environment = _threads_from_environment()


cdef int default_threads() noexcept nogil:
    cdef int natural = _from_environment or usable_cpus(), allowed = openmp_max_threads()
    cdef int wanted = posix.load(&_chosen) or natural
    if not openmp_is_built():
        return 1
    # OpenMP's own count is below its natural value only if someone, such as threadpoolctl, lowered it.
    return min(wanted, allowed if allowed < natural else <int>MAX_THREADS)


cdef int checked_threads(str name, threads) except -1:
    cdef int overflow
    cdef long count = PyLong_AsLongAndOverflow(threads, &overflow) if type(threads) is int else 0
    if 1 <= count <= MAX_THREADS:
        return count
    return DEFAULT_THREADS if threads is None else checked_integer(name, threads, 1, MAX_THREADS)


def set_num_threads(n):
    """Set the default thread count of acl_py alone, for the whole process. None restores the automatic one."""
    posix.store(&_chosen, checked_threads("n", n))


def get_num_threads():
    """Return the number of threads that a large call would use by default."""
    return default_threads()


def has_openmp():
    return openmp_is_built()
