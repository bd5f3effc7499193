# cython: language_level=3, boundscheck=False, freethreading_compatible=True
"""An epilogue for acl_py's product. It looks at each tile while that is in cache, so the whole is never stored."""

from cpython.object cimport PyObject
from libc.stdint cimport int8_t, int32_t, int64_t
from libc.stdlib cimport calloc, free, realloc

from acl_py cimport cython_api as acl


cdef enum:
    TOO_MANY = -1  # our own status

cdef struct Pair:
    int64_t row, col

cdef struct Found:  # by one thread
    Pair* pairs
    Py_ssize_t count, room

cdef struct Join:
    const int64_t* row_terms
    const int64_t* col_terms
    Py_ssize_t limit
    Found* found

if acl.abi_version() != acl.ABI_VERSION:
    raise ImportError("pairs was built for another version of acl_py's Cython API: build it again")


cdef int append(Found* found, Pair pair, Py_ssize_t limit) noexcept nogil:
    cdef Pair* grown
    if found.count >= limit:
        return TOO_MANY
    if found.count == found.room:
        grown = <Pair*>realloc(found.pairs, (2 * found.room + 64) * sizeof(Pair))
        if not grown:
            return acl.NO_MEMORY
        found.pairs, found.room = grown, 2 * found.room + 64
    found.pairs[found.count] = pair
    found.count += 1
    return acl.OK


cdef int take_tile(
    void* context, const acl.Matrix* tile, Py_ssize_t first_row, Py_ssize_t first_col, int thread_id
) noexcept nogil:
    cdef const Join* job = <Join*>context
    cdef const int64_t* col_terms = job.col_terms + first_col
    cdef const int32_t* dots
    cdef int64_t row_term
    cdef Py_ssize_t row, col
    cdef int status
    for row in range(tile.rows):
        dots, row_term = <int32_t*>(<char*>tile.data + row * tile.row_stride), job.row_terms[first_row + row]
        for col in range(tile.cols):
            if row_term + col_terms[col] <= 2 * <int64_t>dots[col]:
                status = append(job.found + thread_id, Pair(first_row + row, first_col + col), job.limit)
                if status != acl.OK:
                    return status
    return acl.OK


cdef int check(int status) except -1:
    if status == TOO_MANY:
        raise ValueError("there are more pairs than limit allows")
    if status != acl.OK:
        error = {acl.NO_MEMORY: MemoryError, acl.OUT_OF_RANGE: OverflowError}.get(status, ValueError)
        raise error(acl.status_message(status).decode())
    return 0


def join(const int8_t[:, :] a, b, const int64_t[::1] row_terms, const int64_t[::1] col_terms, Py_ssize_t limit,
         int threads):
    """Return the bytes of each int64 `(i, j)` for which `row_terms[i] + col_terms[j] <= 2 * (a @ b)[i, j]`."""
    cdef acl.Matrix left = acl.Matrix(<void*>&a[0, 0], acl.INT8, a.shape[0], a.shape[1], a.strides[0], a.strides[1])
    cdef acl.MatmulOptions options = acl.matmul_options()
    cdef const acl.Packed* right
    cdef int status
    check(acl.packed_borrow(<PyObject*>b, &right))
    cdef Join job = Join(&row_terms[0], &col_terms[0], limit, <Found*>calloc(threads, sizeof(Found)))
    if not job.found:
        raise MemoryError
    options.threads = threads
    try:
        with nogil:
            status = acl.matmul_packed_tiles(&left, right, acl.INT32, take_tile, &job, &options)
        check(status)
        if sum([found.count for found in job.found[:threads]]) > limit:
            check(TOO_MANY)
        return b"".join([(<char*>found.pairs)[:found.count * sizeof(Pair)] for found in job.found[:threads]])
    finally:
        for found in job.found[:threads]:
            free(found.pairs)
        free(job.found)
