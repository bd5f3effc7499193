"""How many threads a call uses when it does not say."""

import importlib
import os
import sys

from cpython.long cimport PyLong_AsLongAndOverflow
from libc.stdint cimport int64_t

cimport acl_py.runtime._atomics as atomics
from acl_py.runtime._integers cimport checked_integer
from acl_py.runtime._team cimport openmp_is_built, openmp_max_threads, openmp_thread_limit, usable_cpus


cdef extern from * nogil:
    """
    static __thread int acl_thread_limit;
    """
    int acl_thread_limit


cdef int _threads_from_environment():
    first = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(int(first), MAX_THREADS) if first.isdecimal() else 0


cdef int64_t _chosen = 0  # What set_num_threads was given, or 0.
cdef int64_t _overruled = 0  # The limit that OpenMP had already when _chosen was set.
cdef int _from_environment = _threads_from_environment()
# On Windows the OpenMP runtime is linked into our module, so nobody else can have lowered its count. And it counts only
# one processor group, which would look like a limit.
cdef bint _openmp_is_private = sys.platform == "win32"


cdef int* this_threads_limit() noexcept nogil:
    """Where _threadpoolctl.pyx keeps its limit, or 0."""
    return &acl_thread_limit


cdef int _openmp_limit(int natural) noexcept nogil:
    """OpenMP's own count is below its natural value only if someone, such as threadpoolctl or PyTorch, lowered it."""
    cdef int allowed = openmp_max_threads()
    return allowed if allowed < natural and not _openmp_is_private else <int>MAX_THREADS


cdef int default_threads() noexcept nogil:
    if not openmp_is_built():
        return 1
    cdef int natural = _from_environment or usable_cpus()
    cdef int limit = _openmp_limit(natural)
    cdef int wanted = atomics.load(&_chosen) or natural
    if limit != atomics.load(&_overruled):
        wanted = min(wanted, limit)
    return min(wanted, acl_thread_limit or wanted, openmp_thread_limit())


cdef int checked_threads(str name, threads) except -1:
    cdef int overflow
    cdef long count = PyLong_AsLongAndOverflow(threads, &overflow) if type(threads) is int else 0
    if 1 <= count <= MAX_THREADS:
        return count
    return DEFAULT_THREADS if threads is None else checked_integer(name, threads, 1, MAX_THREADS)


def read_threads(threads):
    """For front ends in Python: None, or the checked count."""
    return checked_threads("threads", threads) or None


def set_num_threads(n):
    """Set the default thread count of acl_py alone, for the whole process. None restores the automatic one."""
    global acl_thread_limit
    cdef int chosen = checked_threads("n", n)
    cdef int limit = _openmp_limit(_from_environment or usable_cpus())
    cdef bint overrules = openmp_is_built() and limit < min(chosen, openmp_thread_limit())
    atomics.store(&_overruled, limit if overrules else 0)
    atomics.store(&_chosen, chosen)
    acl_thread_limit = 0
    if overrules:
        # If threadpoolctl now set OpenMP to that same limit, nothing that we can see would change.
        register_with_threadpoolctl()


def register_with_threadpoolctl():
    importlib.import_module("acl_py.runtime._threadpoolctl")


def get_num_threads():
    """Return the number of threads that a large call would use by default."""
    return default_threads()


def has_openmp():
    return openmp_is_built()
