# cython: language_level=3, freethreading_compatible=True
"""A user of the first release's Cython API, which passes on whatever the tests give it. None becomes NULL."""

from cpython.object cimport PyObject
from cython.parallel cimport prange
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from acl_py cimport cython_api as acl

include "describing.pxi"


cdef extern from "<pthread.h>" nogil:
    ctypedef unsigned long pthread_t
    int pthread_create(pthread_t*, void*, void* (*)(void*) noexcept nogil, void*)
    int pthread_join(pthread_t, void**)

cdef extern from * nogil:
    int64_t fetch_add "__sync_fetch_and_add"(int64_t*, int64_t)


cdef void* address(array):
    return <void*><size_t>array.ctypes.data


def versions():
    return acl.abi_version(), acl.ABI_VERSION


def message(int status):
    return acl.status_message(status).decode()


def get_num_threads():
    return acl.get_num_threads()


def matmul(a, b, out, **given):
    """`b` is a matrix or the address of a packed one."""
    cdef acl.Matrix[3] m
    cdef acl.MatmulOptions o = matmul_options(given)
    if isinstance(b, int):
        return acl.matmul_packed(matrix(m, a), <acl.Packed*><size_t>b, matrix(m + 2, out), &o if given else NULL)
    return acl.matmul(matrix(m, a), matrix(m + 1, b), matrix(m + 2, out), &o if given else NULL)


def gemm(a, b, out, **given):
    cdef acl.Matrix[3] m
    cdef acl.GemmOptions o = acl.gemm_options()
    o.size, o.threads, o.bias = given.get("size", o.size), given.get("threads", 0), floats(given, "bias")
    o.alpha, o.beta = given.get("alpha", o.alpha), given.get("beta", o.beta)
    o.low, o.high = given.get("low", o.low), given.get("high", o.high)
    if isinstance(b, int):
        return acl.gemm_packed(matrix(m, a), <acl.Packed*><size_t>b, matrix(m + 2, out), &o if given else NULL)
    return acl.gemm(matrix(m, a), matrix(m + 1, b), matrix(m + 2, out), &o if given else NULL)


def pack(b, int threads=0):
    cdef acl.Matrix m
    cdef acl.Packed* packed
    cdef int status = acl.pack(matrix(&m, b), threads, &packed)
    return status, <size_t>packed


def packed_free(size_t packed):
    acl.packed_free(<acl.Packed*>packed)


def packed_borrow(value):
    cdef const acl.Packed* packed
    cdef int status = acl.packed_borrow(<PyObject*>value, &packed)
    return status, <size_t>packed


def statuses_for_null():
    cdef acl.Matrix m = acl.row_major(NULL, acl.INT8, 0, 0)
    cdef const acl.Packed* packed
    cdef acl.Window window
    cdef bint won
    acl.packed_free(NULL)
    acl.buffers_free(NULL)
    return [
        acl.pack(&m, 0, NULL), acl.packed_borrow(NULL, &packed), acl.packed_borrow(<PyObject*>None, NULL),
        acl.schedule(NULL, NULL, &window, 0, 0, 0), acl.schedule(record, NULL, NULL, 0, 0, 0),
        acl.buffers_create(1, NULL), acl.buffers_set_users(NULL, 1), acl.buffers_abort(NULL), acl.buffers_reset(NULL),
        acl.buffers_lock_to_reshape(NULL, 0, 0, &won), acl.buffers_lock_to_reshape(NULL, 0, 0, NULL),
        acl.buffers_try_lock_to_reshape(NULL, 0, &won), acl.buffers_try_lock_to_reshape(NULL, 0, NULL),
        acl.buffers_mark_as_reshaped(NULL, 0), acl.buffers_wait_for_reshaping(NULL, 0, 0),
        acl.buffers_mark_as_unused(NULL, 0),
    ]


cdef class Buffers:
    cdef acl.BufferManager* manager
    cdef readonly int status

    def __cinit__(self, int num_buffers):
        self.status = acl.buffers_create(num_buffers, &self.manager)

    def __dealloc__(self):
        acl.buffers_free(self.manager)

    def set_users(self, int users):
        return acl.buffers_set_users(self.manager, users)

    def lock(self, int64_t index, double timeout=INFINITY):
        cdef bint won
        cdef int status = acl.buffers_lock_to_reshape(self.manager, index, timeout, &won)
        return status, won

    def try_lock(self, int64_t index):
        cdef bint won
        cdef int status = acl.buffers_try_lock_to_reshape(self.manager, index, &won)
        return status, won

    def mark(self, int64_t index):
        return acl.buffers_mark_as_reshaped(self.manager, index)

    def wait(self, int64_t index, double timeout=INFINITY):
        return acl.buffers_wait_for_reshaping(self.manager, index, timeout)

    def release(self, int64_t index):
        return acl.buffers_mark_as_unused(self.manager, index)

    def abort(self):
        return acl.buffers_abort(self.manager)

    def reset(self):
        return acl.buffers_reset(self.manager)


cdef int record(void* context, const acl.Window* window, int thread_id, int team_size) noexcept nogil:
    """Row 0 of the log counts the rows below it."""
    cdef int64_t* row = <int64_t*>context + 6 * (1 + fetch_add(<int64_t*>context, 1))
    row[0], row[1], row[2], row[3] = thread_id, team_size, window.spans[0].start, window.spans[0].end
    if window.ndim > 1:
        row[4], row[5] = window.spans[1].start, window.spans[1].end
    return acl.OK


def schedule(spans, log, int dimension, int strategy, int threads):
    cdef acl.Window window
    window.ndim = len(spans)
    for i, (start, end, step) in enumerate(spans[:acl.MAX_DIMENSIONS]):
        window.spans[i] = acl.Span(start, end, step)
    return acl.schedule(record, address(log), &window, dimension, strategy, threads)


cdef int schedule_each(acl.Kernel kernel, void* context, int threads) noexcept nogil:
    cdef acl.Window window
    window.ndim, window.spans[0] = 1, acl.Span(0, threads, 1)
    return acl.schedule(kernel, context, &window, 0, acl.STATIC, threads)


cdef struct Relay:
    acl.BufferManager* manager
    int64_t[3] buffers
    int64_t blocks, failing_block, reshaped, total, team_size


cdef int relay_blocks(void* context, const acl.Window* window, int thread_id, int team_size) noexcept nogil:
    cdef Relay* relay = <Relay*>context
    cdef int status = acl.buffers_set_users(relay.manager, team_size)
    cdef int64_t block
    cdef bint won
    if thread_id == 0:
        relay.team_size = team_size
    for block in range(relay.blocks):
        status = status or acl.buffers_lock_to_reshape(relay.manager, block, INFINITY, &won)
        if status == acl.OK and won and block == relay.failing_block:
            acl.buffers_abort(relay.manager)
            return -7
        if status == acl.OK and won:
            relay.buffers[block % 3] = block * block
            fetch_add(&relay.reshaped, 1)
            status = acl.buffers_mark_as_reshaped(relay.manager, block)
        status = status or acl.buffers_wait_for_reshaping(relay.manager, block, INFINITY)
        if status != acl.OK:
            return status
        fetch_add(&relay.total, relay.buffers[block % 3])
        status = acl.buffers_mark_as_unused(relay.manager, block)
    return status


def relay_squares(int64_t blocks, int threads, int64_t failing_block=-1):
    """Every thread adds up the squares that whichever comes first writes into a ring."""
    cdef Buffers buffers = Buffers(3)
    cdef Relay relay
    relay.manager, relay.blocks, relay.failing_block = buffers.manager, blocks, failing_block
    relay.reshaped = relay.total = 0
    cdef int status = schedule_each(relay_blocks, &relay, threads)
    return status, relay.team_size, relay.reshaped, relay.total


cdef struct Stack:
    acl.Matrix a, b, out  # of the first product
    int64_t failures, largest_team


cdef int note_team(void* context, const acl.Window* window, int thread_id, int team_size) noexcept nogil:
    if thread_id == 0 and team_size > (<Stack*>context).largest_team:
        (<Stack*>context).largest_team = team_size
    return acl.OK


cdef void multiply_one(Stack* stack, Py_ssize_t index) noexcept nogil:
    cdef acl.Matrix a = stack.a, out = stack.out
    cdef acl.MatmulOptions options = acl.matmul_options()
    cdef acl.Packed* b
    a.data, out.data = <char*>a.data + index * a.rows * a.cols, <int32_t*>out.data + index * out.rows * out.cols
    options.threads = 4
    fetch_add(&stack.failures, acl.pack(&stack.b, 4, &b) or acl.matmul_packed(&a, b, &out, &options))
    fetch_add(&stack.failures, schedule_each(note_team, stack, 4))
    acl.packed_free(b)


cdef int multiply_window(void* context, const acl.Window* window, int thread_id, int team_size) noexcept nogil:
    cdef Py_ssize_t index
    for index in range(window.spans[0].start, window.spans[0].end):
        multiply_one(<Stack*>context, index)
    return acl.OK


cdef void* multiply_two(void* stack) noexcept nogil:
    multiply_one(<Stack*>stack, 0)
    multiply_one(<Stack*>stack, 1)
    return NULL


def multiply_pair(a, b, out, str caller):
    """Two products that ask for four threads each. Returns the largest team that was granted."""
    cdef Stack stack = Stack(
        acl.row_major(address(a), acl.UINT8, a.shape[1], a.shape[2]),
        acl.row_major(address(b), acl.INT8, b.shape[0], b.shape[1]),
        acl.row_major(address(out), acl.INT32, out.shape[1], out.shape[2]),
        0,
        0,
    )
    cdef Py_ssize_t index
    cdef pthread_t thread
    if caller == "prange":
        for index in prange(2, nogil=True, num_threads=2):
            multiply_one(&stack, index)
    elif caller == "kernel":
        assert schedule_each(multiply_window, &stack, 2) == acl.OK
    else:  # a thread that Python does not know, while this one keeps the GIL
        assert pthread_create(&thread, NULL, multiply_two, &stack) == 0
        pthread_join(thread, NULL)
    assert stack.failures == 0
    return stack.largest_team


def count_in_prange():
    """Uses OpenMP as another extension would."""
    cdef int total = 0, i
    for i in prange(100, nogil=True, num_threads=2):
        total += i
    return total
