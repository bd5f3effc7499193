# cython: language_level=3, freethreading_compatible=True
"""Like caller.pyx, for the functions that the first release lacked."""

from cpython.object cimport PyObject
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from acl_py cimport cython_api as acl

include "describing.pxi"


cdef struct Collection:
    acl.Matrix out
    int32_t* visits  # of each element of `out`
    int32_t[64] running
    int threads, status


cdef int collect(
    void* context, const acl.Matrix* tile, Py_ssize_t first_row, Py_ssize_t first_col, int thread_id
) noexcept nogil:
    cdef Collection* job = <Collection*>context
    cdef Py_ssize_t size = acl.itemsize(tile.dtype), row, col
    if tile.dtype != job.out.dtype or tile.col_stride != size or (<size_t>tile.data | tile.row_stride) % size:
        return -100
    if min(tile.rows, tile.cols) < 1 or first_row + tile.rows > job.out.rows or first_col + tile.cols > job.out.cols:
        return -101
    if not 0 <= thread_id < job.threads or job.running[thread_id]:
        return -102
    job.running[thread_id] = True
    for row in range(tile.rows):
        memcpy(<char*>job.out.data + (first_row + row) * job.out.row_stride + first_col * size,
               <char*>tile.data + row * tile.row_stride, tile.cols * size)
        for col in range(tile.cols):
            job.visits[(first_row + row) * job.out.cols + first_col + col] += 1
    job.running[thread_id] = False
    return job.status


def matmul_tiles(a, b, out, visits, int status=acl.OK, **given):
    """Copies the tiles into the C-ordered `out`, and returns `status` for each."""
    cdef acl.Matrix[2] m
    cdef acl.MatmulOptions o = matmul_options(given)
    cdef Collection job
    matrix(&job.out, out)
    job.visits, job.running, job.threads, job.status = <int32_t*><size_t>visits.data, [0] * 64, o.threads, status
    if isinstance(b, int):
        return acl.matmul_packed_tiles(matrix(m, a), <acl.Packed*><size_t>b, job.out.dtype, collect, &job, &o)
    return acl.matmul_tiles(matrix(m, a), matrix(m + 1, b), job.out.dtype, collect, &job, &o)


def packed_shape(size_t packed):
    cdef Py_ssize_t rows, cols
    cdef int dtype
    assert acl.packed_shape(<acl.Packed*>packed, NULL, NULL, NULL) == acl.OK
    assert acl.packed_shape(<acl.Packed*>packed, &rows, &cols, &dtype) == acl.OK
    return rows, cols, dtype


def topk(a, b, scores, indices, **given):
    cdef acl.Matrix[4] m
    cdef acl.TopkOptions o = acl.topk_options()
    cdef acl.TopkOptions* options = &o if given else NULL
    o.size, o.threads, o.metric = given.get("size", o.size), given.get("threads", 0), given.get("metric", o.metric)
    o.corpus_scale, o.where = floats(given, "corpus_scale"), <unsigned char*><size_t>given.get("where", [0])[0]
    if isinstance(b, int):
        return acl.topk_packed(matrix(m, a), <acl.Packed*><size_t>b, matrix(m + 2, scores), matrix(m + 3, indices),
                               options)
    return acl.topk(matrix(m, a), matrix(m + 1, b), matrix(m + 2, scores), matrix(m + 3, indices), options)


def quantize_rows(a, out, scale, zero_point, int threads):
    cdef acl.Matrix[2] m
    return acl.quantize_rows(matrix(m, a), matrix(m + 1, out), <float*><size_t>scale[0],
                             <int32_t*><size_t>zero_point[0], threads)


def linear_shape(layer):
    cdef const acl.Linear* linear
    cdef Py_ssize_t inputs, outputs
    assert acl.linear_borrow(<PyObject*>layer, &linear) == acl.OK
    assert acl.linear_shape(linear, &inputs, &outputs) == acl.OK
    return inputs, outputs


def linear_run(layer, a, out, int threads):
    cdef const acl.Linear* linear
    cdef acl.Matrix[2] m
    status = acl.linear_borrow(<PyObject*>layer, &linear)
    return status or acl.linear_run(linear, matrix(m, a), matrix(m + 1, out), threads)


cdef acl.Heads* heads(acl.Heads* place, fields) except? NULL:
    if fields is None:
        return NULL
    first, place.count, place.stride = fields
    matrix(&place.first, first)
    return place


def attention(q, k, v, out, **given):
    cdef acl.Heads[5] h
    cdef acl.AttentionOptions o = acl.attention_options()
    cdef acl.AttentionOptions* options = &o if given else NULL
    o.size, o.threads, o.causal = given.get("size", o.size), given.get("threads", 0), given.get("causal", o.causal)
    o.scale, o.mask = given.get("scale", o.scale), heads(h + 4, given.get("mask"))
    o.cache = <acl.KVCache*><size_t>given.get("cache", 0)
    return acl.attention(heads(h, q), heads(h + 1, k), heads(h + 2, v), heads(h + 3, out), options)


def kv_cache_create(size_t source=0):
    cdef acl.KVCache* cache
    assert acl.kv_cache_create(<acl.KVCache*>source, &cache) == acl.OK
    return <size_t>cache


def kv_cache_free(size_t cache):
    acl.kv_cache_free(<acl.KVCache*>cache)


def kv_cache_length(size_t cache):
    cdef Py_ssize_t length
    assert acl.kv_cache_length(<acl.KVCache*>cache, &length) == acl.OK
    return length


def kv_cache_truncate(size_t cache, Py_ssize_t length):
    return acl.kv_cache_truncate(<acl.KVCache*>cache, length)


cdef acl.Images images(fields) except *:
    cdef acl.Images made
    made.data = <void*><size_t>fields[0]
    made.dtype = fields[1]
    for axis in range(4):
        made.shape[axis], made.strides[axis] = fields[2][axis], fields[3][axis]
    return made


def conv(x, packed, out, axes, **given):
    cdef acl.Images[2] i = [images(x), images(out)]
    cdef acl.MatmulOptions o = matmul_options(given)
    cdef acl.Sliding[2] sliding
    cdef const acl.Filters* filters
    for axis, fields in enumerate(axes or ()):
        sliding[axis] = acl.Sliding(fields[0], fields[1], fields[2], fields[3])
    status = acl.filters_borrow(<PyObject*>packed, &filters)
    return status or acl.conv(i, filters, i + 1, &sliding[0] if axes else NULL, &o if given else NULL)


def statuses_for_null():
    cdef acl.Matrix m = acl.row_major(NULL, acl.INT8, 0, 0)
    return [
        acl.matmul_tiles(&m, &m, acl.INT32, NULL, NULL, NULL),
        acl.matmul_tiles(NULL, &m, acl.INT32, collect, NULL, NULL),
        acl.matmul_tiles(&m, NULL, acl.INT32, collect, NULL, NULL), acl.packed_shape(NULL, NULL, NULL, NULL),
        acl.matmul_packed_tiles(&m, NULL, acl.INT32, collect, NULL, NULL),
        acl.topk_packed(&m, NULL, &m, &m, NULL),
        acl.linear_borrow(NULL, NULL), acl.linear_shape(NULL, NULL, NULL), acl.linear_run(NULL, &m, &m, 0),
        acl.kv_cache_create(NULL, NULL), acl.kv_cache_length(NULL, NULL), acl.kv_cache_truncate(NULL, 0),
        acl.filters_borrow(NULL, NULL), acl.conv(NULL, NULL, NULL, NULL, NULL),
    ]
