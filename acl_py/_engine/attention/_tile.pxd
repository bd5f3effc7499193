from acl_py._engine.attention._pages cimport Head
from acl_py._engine.attention._worker cimport PageResult, Worker
from acl_py._ukernels._contract cimport acl_method, acl_strip
from acl_py._ukernels._transformer cimport ACL_TILE_ROWS, acl_heads, acl_mixture, acl_weighing


cdef enum:
    # Its scores stay in L1 beside a page. It is a multiple of most kernels' heights.
    USUAL_TILE_ROWS = 24

# A few queries that share a head of keys. The rows go through the heads that share it, then through the tokens.
cdef struct Tile:
    const Worker* worker
    const Head* head
    Py_ssize_t rows
    Py_ssize_t keys  # No row sees any beyond these.
    Py_ssize_t[<int>ACL_TILE_ROWS] row_keys
    const char* masks[<int>ACL_TILE_ROWS]
    acl_heads queries, out
    acl_strip rounded_queries
    acl_weighing weighing
    acl_mixture mixture

cdef bint tile_locate(Tile* tile, const Worker* worker, const Head* head, Py_ssize_t index) noexcept nogil
cdef void tile_look_ahead(Tile* tile, Py_ssize_t index) noexcept nogil
cdef bint tile_round_queries(Tile* tile) noexcept nogil
cdef void tile_attend_page(Tile* tile, Py_ssize_t page, PageResult* result) noexcept nogil
cdef void tile_clear_mixture(Tile* tile) noexcept nogil
cdef void tile_add_page(Tile* tile, const PageResult* result) noexcept nogil
cdef bint tile_finish(Tile* tile) noexcept nogil


cdef inline Py_ssize_t rows_multiplied(const acl_method* method, Py_ssize_t queries) noexcept nogil:
    """Weights are unsigned. A method that wants them signed gets them less 128, and a last row of zeros with them.
    That row's products are just what must be taken from the others."""
    return queries + (1 if method.a_is_signed else 0)


cdef inline Py_ssize_t tile_rows(const acl_method* method) noexcept nogil:
    return max(USUAL_TILE_ROWS // method.mr, 1) * method.mr - rows_multiplied(method, 0)
