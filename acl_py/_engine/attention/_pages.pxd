from acl_py._engine.attention._call cimport PageCache, PageLayout, Sequence
from acl_py._engine.attention._worker cimport Worker
from acl_py._ukernels._transformer cimport ACL_PAGE_KEYS
from acl_py.runtime._integers cimport ceil_div


# One head of keys and values of one sequence.
cdef struct Head:
    const Sequence* sequence
    Py_ssize_t index
    char* pages  # one after another, if the sequence has no cache

cdef PageLayout page_layout(Py_ssize_t key_size, Py_ssize_t value_size) noexcept nogil
cdef bint fill_page(const Worker* worker, const Head* head, Py_ssize_t page) noexcept nogil

cdef bint cache_adopt_shape(
    PageCache* cache, Py_ssize_t batch, Py_ssize_t kv_heads, Py_ssize_t key_size, Py_ssize_t value_size
) noexcept nogil
cdef bint cache_reserve(PageCache* cache, Py_ssize_t keys) noexcept nogil
cdef void cache_truncate(PageCache* cache, Py_ssize_t length) noexcept nogil
cdef bint cache_copy(PageCache* empty, const PageCache* source) noexcept nogil
cdef Py_ssize_t cache_bytes(const PageCache* cache) noexcept nogil


cdef inline Py_ssize_t pages_for(Py_ssize_t keys) noexcept nogil:
    return ceil_div(keys, ACL_PAGE_KEYS)


cdef inline char* page_of(const Head* head, const PageLayout* layout, Py_ssize_t page) noexcept nogil:
    cdef const PageCache* cache = head.sequence.cache
    if not cache:
        return head.pages + page * layout.bytes
    return cache.pages[page] + (head.sequence.batch_index * cache.kv_heads + head.index) * layout.bytes
