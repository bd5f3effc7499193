# One thread's scratch for attention. Its size depends on the heads' sizes alone, never on the number of tokens.
from libc.stdint cimport int32_t, uint8_t

from acl_py._engine._scratch cimport CACHE_LINE
from acl_py._engine.attention._call cimport Attention, PageLayout
from acl_py._ukernels._contract cimport ACL_SLACK, a_bytes
from acl_py._ukernels._transformer cimport ACL_PAGE_KEYS, ACL_PAGE_ROOM, ACL_TILE_ROWS, acl_softmax
from acl_py.runtime._integers cimport round_up


# What a page adds to a tile of queries. The products of its weights and values follow it in memory.
cdef struct PageResult:
    acl_softmax softmax
    bint is_seen

cdef struct Worker:
    const Attention* call
    const PageLayout* layout
    float* copies  # of heads that are not plain
    float* work    # heads on their way to being rounded, or to `out`
    char* rounded  # a page's keys or values, or a tile's queries
    char* packed_queries
    int32_t* scores
    float* masks
    uint8_t* weights
    char* packed_weights
    PageResult* result
    float* mixture


cdef inline Py_ssize_t result_stride(const PageLayout* layout) noexcept nogil:
    """From one row of a result's products to the next, in elements."""
    return round_up(layout.value_panels * layout.method.nr, CACHE_LINE // sizeof(int32_t))


cdef inline int32_t* products_of(const PageResult* result) noexcept nogil:
    return <int32_t*>(<char*>result + round_up(sizeof(PageResult), CACHE_LINE))


cdef inline Py_ssize_t result_bytes(const PageLayout* layout, Py_ssize_t rows) noexcept nogil:
    return round_up(sizeof(PageResult), CACHE_LINE) + rows * result_stride(layout) * sizeof(int32_t) + ACL_SLACK


cdef inline void* _take(char* memory, Py_ssize_t* used, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t start = used[0]
    used[0] += round_up(size, CACHE_LINE) + ACL_SLACK
    return memory + start if memory else NULL


cdef inline Py_ssize_t lay_out_worker(
    Worker* worker, const Attention* call, const PageLayout* layout, char* memory
) noexcept nogil:
    """Return the bytes that it takes of `memory`, which may be NULL to learn only that."""
    cdef Py_ssize_t used = 0, size = max(layout.key_size, layout.value_size)
    cdef Py_ssize_t packed_query = round_up(a_bytes(layout.method, layout.key_size), CACHE_LINE)
    worker.call = call
    worker.layout = layout
    worker.copies = <float*>_take(memory, &used, ACL_TILE_ROWS * size * sizeof(float))
    worker.work = <float*>_take(memory, &used, ACL_TILE_ROWS * size * sizeof(float))
    worker.rounded = <char*>_take(memory, &used, ACL_PAGE_ROOM * size)
    worker.packed_queries = <char*>_take(memory, &used, ACL_TILE_ROWS * packed_query)
    worker.scores = <int32_t*>_take(memory, &used, ACL_TILE_ROWS * ACL_PAGE_ROOM * sizeof(int32_t))
    worker.masks = <float*>_take(memory, &used, ACL_TILE_ROWS * ACL_PAGE_KEYS * sizeof(float))
    worker.weights = <uint8_t*>_take(memory, &used, ACL_TILE_ROWS * ACL_PAGE_KEYS)
    worker.packed_weights = <char*>_take(memory, &used, ACL_TILE_ROWS * a_bytes(layout.method, ACL_PAGE_KEYS))
    worker.result = <PageResult*>_take(memory, &used, result_bytes(layout, ACL_TILE_ROWS))
    worker.mixture = <float*>_take(memory, &used, ACL_TILE_ROWS * layout.value_size * sizeof(float))
    return used
