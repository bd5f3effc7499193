# cython: language_level=3, boundscheck=False, freethreading_compatible=True
"""A kernel for acl_py's scheduler. Each thread scores one tile at a time and keeps a heap for each query."""

import numpy as np

from cpython.object cimport PyObject
from libc.stdint cimport int8_t, int32_t, int64_t, uintptr_t

from acl_py cimport cython_api as acl


cpdef enum:
    BLOCK_COLS = 512
    TILE_ROWS = 96

cdef struct Hit:
    int64_t score, row

cdef struct Search:
    const int8_t* queries
    const acl.Packed** blocks
    Py_ssize_t count, dimensions, size, k
    int32_t* tiles  # one for each thread
    Hit* heaps      # k hits for each thread and query, the worst first

if acl.abi_version() != acl.ABI_VERSION:
    raise ImportError("topk was built for another version of acl_py's Cython API: build it again")


cdef inline bint is_worse(Hit one, Hit other) noexcept nogil:
    return one.score < other.score or (one.score == other.score and one.row > other.row)


cdef void replace_worst(Hit* heap, Py_ssize_t k, Hit hit) noexcept nogil:
    cdef Py_ssize_t place = 0, child = 1
    while child < k:
        if child + 1 < k and is_worse(heap[child + 1], heap[child]):
            child += 1
        if not is_worse(heap[child], hit):
            break
        heap[place] = heap[child]
        place, child = child, 2 * child + 1
    heap[place] = hit


cdef int search_tile(const Search* search, Py_ssize_t block, Py_ssize_t first_query, int thread_id) noexcept nogil:
    cdef Py_ssize_t rows = min(<Py_ssize_t>TILE_ROWS, search.count - first_query), row
    cdef Py_ssize_t cols = min(<Py_ssize_t>BLOCK_COLS, search.size - block * BLOCK_COLS), col
    cdef const int8_t* queries = search.queries + first_query * search.dimensions
    cdef int32_t* tile = search.tiles + thread_id * TILE_ROWS * BLOCK_COLS
    cdef acl.Matrix a = acl.row_major(queries, acl.INT8, rows, search.dimensions)
    cdef acl.Matrix out = acl.row_major(tile, acl.INT32, rows, cols)
    cdef acl.MatmulOptions options = acl.matmul_options()
    cdef Hit* heap
    cdef Hit hit
    options.threads = 1
    cdef int status = acl.matmul_packed(&a, search.blocks[block], &out, &options)
    if status != acl.OK:
        return status
    for row in range(rows):
        heap = search.heaps + (thread_id * search.count + first_query + row) * search.k
        for col in range(cols):
            hit = Hit(tile[row * cols + col], block * BLOCK_COLS + col)
            if is_worse(heap[0], hit):
                replace_worst(heap, search.k, hit)
    return acl.OK


cdef int search_window(void* context, const acl.Window* window, int thread_id, int team_size) noexcept nogil:
    cdef acl.Span blocks = window.spans[0], queries = window.spans[1]
    cdef Py_ssize_t block, tile
    cdef int status
    for block in range(blocks.start, blocks.end):
        for tile in range(queries.start, queries.end):
            status = search_tile(<Search*>context, block, tile * TILE_ROWS, thread_id)
            if status != acl.OK:
                return status
    return acl.OK


cdef int check(int status) except -1:
    if status != acl.OK:
        error = {acl.NO_MEMORY: MemoryError, acl.OUT_OF_RANGE: OverflowError}.get(status, ValueError)
        raise error(acl.status_message(status).decode())
    return 0


def search_blocks(const int8_t[:, ::1] queries, list blocks, Py_ssize_t size, Py_ssize_t k, int threads):
    """Return the scores and rows of each thread's `k` best hits, side by side for each query."""
    if threads < 0:
        check(acl.BAD_THREADS)
    threads = threads or acl.get_num_threads()
    cdef Py_ssize_t count = queries.shape[0], block
    hits = np.full((threads, count, k, 2), -(2**40), np.int64)  # below every score
    cdef int64_t[::1] heaps = hits.reshape(-1)
    cdef int32_t[::1] tiles = np.empty(threads * TILE_ROWS * BLOCK_COLS, np.int32)
    cdef uintptr_t[::1] handles = np.empty(len(blocks), np.uintp)
    cdef Search search = Search(
        &queries[0, 0], <const acl.Packed**>&handles[0], count, queries.shape[1], size, k, &tiles[0], <Hit*>&heaps[0]
    )
    for block in range(len(blocks)):
        check(acl.packed_borrow(<PyObject*>blocks[block], search.blocks + block))

    cdef acl.Window window
    cdef int status
    window.ndim = 2
    window.spans[0] = acl.Span(0, len(blocks), 1)
    window.spans[1] = acl.Span(0, (count + TILE_ROWS - 1) // TILE_ROWS, 1)
    with nogil:
        status = acl.schedule(search_window, &search, &window, acl.LONGEST, acl.DYNAMIC, threads)
    check(status)
    return tuple(hits.transpose(3, 1, 0, 2).reshape(2, count, threads * k))
