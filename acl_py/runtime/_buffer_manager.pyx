"""The buffer ring, for Python callers."""

import numbers

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.stdlib cimport free, malloc

cimport acl_py.runtime._atomics as atomics
cimport acl_py.runtime._ring as ring
from acl_py.runtime._gate cimport POLL_MILLISECONDS
from acl_py.runtime._integers cimport checked_integer
from acl_py.runtime._status cimport ABORTED, OK, OUT_OF_TURN, TIMED_OUT, Status
from acl_py.runtime._system cimport now


cdef int64_t _checked_index(index) except -1:
    return checked_integer("index", index, 0, (<int64_t>1 << ring.RING_INDEX_BITS) - 1)


cdef double _deadline(timeout) except -1:
    if timeout is None:
        return INFINITY
    if not isinstance(timeout, numbers.Real):
        raise TypeError(f"timeout must be a number of seconds or None, not {type(timeout).__name__}")
    if not timeout >= 0:
        raise ValueError(f"timeout must not be negative or NaN, not {timeout}")
    return now() + <double>timeout


@cython.auto_pickle(False)
cdef class BufferManager:
    """BufferManager(num_users, num_buffers=3)

    Lets `num_users` threads share the work of reshaping blocks into a ring of buffers. Buffer
    `i % num_buffers` holds block `i`. For every block, each user calls `lock_to_reshape_if_needed`
    (and `mark_as_reshaped` if it won), `wait_for_reshaping`, then `mark_as_unused`.
    """

    cdef ring.Ring _ring
    cdef int64_t _waiters

    def __cinit__(self, num_users, num_buffers=3):
        cdef int64_t users = checked_integer("num_users", num_users, 1, ring.RING_MAX_COUNT)
        cdef int64_t buffers = checked_integer("num_buffers", num_buffers, 1, ring.RING_MAX_COUNT)
        cdef atomics.Counter* slots = <atomics.Counter*>malloc(buffers * sizeof(atomics.Counter))
        if not slots:
            raise MemoryError("could not allocate the ring")
        ring.ring_init(&self._ring, slots, users, buffers)

    def __dealloc__(self):
        free(self._ring.slots)

    def __repr__(self):
        return f"BufferManager(num_users={self.num_users}, num_buffers={self.num_buffers})"

    @property
    def num_users(self):
        return self._ring.users

    @property
    def num_buffers(self):
        return self._ring.buffers

    cdef bint _await(self, index, timeout, bint to_lock) except -1:
        cdef int64_t block = _checked_index(index)
        cdef double deadline = _deadline(timeout)
        cdef double seconds
        cdef Status status = TIMED_OUT
        cdef bint won = False
        atomics.fetch_add(&self._waiters, 1)
        try:
            while status == TIMED_OUT:
                PyErr_CheckSignals()
                seconds = max(0, min(deadline - now(), 1e-3 * POLL_MILLISECONDS))
                with nogil:
                    if to_lock:
                        status = ring.ring_lock(&self._ring, block, seconds, &won)
                    else:
                        status = ring.ring_wait(&self._ring, block, seconds)
                if status == TIMED_OUT and now() >= deadline:
                    raise TimeoutError(f"timed out after {timeout} s waiting for block {block}")
        finally:
            atomics.fetch_add(&self._waiters, -1)
        if status == ABORTED:
            raise RuntimeError(f"the buffer manager was aborted, so block {block} will not come")
        if status == OUT_OF_TURN:
            raise RuntimeError(f"block {block} is retired: every user has marked it unused")
        return won

    def lock_to_reshape_if_needed(self, index, timeout=None):
        """Return True to the one caller that must reshape the block. Waits while its buffer holds an older one."""
        return self._await(index, timeout, True)

    def try_lock_to_reshape(self, index):
        """Claim the block if it is unclaimed and its buffer is free. Never waits."""
        return ring.ring_try_lock(&self._ring, _checked_index(index))

    def mark_as_reshaped(self, index):
        """Publish a block. Only the caller that won its lock may."""
        if ring.ring_mark_reshaped(&self._ring, _checked_index(index)) != OK:
            raise RuntimeError(f"block {index} is not locked for reshaping")

    def wait_for_reshaping(self, index, timeout=None):
        """Return once the block is reshaped."""
        self._await(index, timeout, False)

    def mark_as_unused(self, index):
        """Give up this user's claim on the block. The last user's call frees the buffer."""
        if ring.ring_mark_unused(&self._ring, _checked_index(index)) != OK:
            raise RuntimeError(f"block {index} is not in use: it is not reshaped yet, or already retired")

    def lock_to_reshape(self, index, timeout=None):
        """Short for `lock_to_reshape_if_needed`."""
        return self.lock_to_reshape_if_needed(index, timeout)

    def wait(self, index, timeout=None):
        """Short for `wait_for_reshaping`."""
        self.wait_for_reshaping(index, timeout)

    def mark_unused(self, index):
        """Short for `mark_as_unused`."""
        self.mark_as_unused(index)

    def abort(self):
        """Make every present and later wait raise RuntimeError, until `reset`."""
        ring.ring_abort(&self._ring)

    def reset(self):
        """Start again from block 0. No thread may be waiting."""
        if atomics.load(&self._waiters):
            raise RuntimeError("cannot reset while a thread is waiting: abort() and join it first")
        ring.ring_reset(&self._ring)
