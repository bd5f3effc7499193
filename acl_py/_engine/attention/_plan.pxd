from acl_py._engine.attention._call cimport Attention, PageLayout, Sequence, all_keys, past_keys
from acl_py._engine.attention._pages cimport pages_for
from acl_py._ukernels._transformer cimport ACL_PAGE_KEYS


cdef enum Route:
    BY_HEADS, BY_TILES, BY_PAGES

cdef struct Plan:
    PageLayout layout
    Route route
    Py_ssize_t tiles, pages, new_pages  # the most that any head has
    Py_ssize_t shares                   # into which BY_PAGES cuts a tile's pages
    bint shares_filling, shares_joining  # whether these steps are long enough to repay waking a thread

    # The scratch has a Worker for each thread. Then come the pages of sequences that have no cache: of a head for each
    # thread if BY_HEADS, or else of all. Last, for BY_PAGES, comes the result of each page of each tile.
    Py_ssize_t worker_bytes, head_bytes, result_bytes
    Py_ssize_t heads_at, results_at, scratch_bytes

cdef double attention_microseconds(const Attention* call) noexcept nogil
cdef bint plan_attention(Plan* plan, const Attention* call, int threads) noexcept nogil


cdef inline Py_ssize_t new_pages_of(const Sequence* sequence) noexcept nogil:
    """Those that the call fills, wholly or in part."""
    return pages_for(all_keys(sequence)) - past_keys(sequence) // ACL_PAGE_KEYS


cdef inline Py_ssize_t rows_of_head(const Attention* call, const Sequence* sequence) noexcept nogil:
    """The queries that share one head of keys."""
    return sequence.queries * (call.heads // call.kv_heads)
