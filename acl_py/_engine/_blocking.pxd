from acl_py._engine._plan cimport Plan, Wishes
from acl_py._engine._product cimport Product
from acl_py._ukernels._contract cimport acl_method
from acl_py._ukernels._isa cimport Machine
from acl_py.runtime._integers cimport ceil_div, round_up


cdef enum:
    LINES_STEP = 16        # Blocks and parts of the in-place and small routes are multiples of this many lines.
    TRANSPOSED_STRIP = 48  # With this many rows, a strip's columns are read or written in whole cache lines.

# The bytes of each cache that one thread can count on.
cdef struct CacheRoom:
    Py_ssize_t l1, l2, l3

# The most that a thread computes at a stretch: the whole product, or the largest part of its split.
cdef struct Share:
    Py_ssize_t rows, cols, depth
    bint revisits_rows  # The thread's next part will probably have the same rows.

cdef CacheRoom cache_room(const Machine* machine, int threads) noexcept nogil
cdef void choose_blocks(
    Plan* plan, const Product* product, const Wishes* wishes, const CacheRoom* caches, const Share* share
) noexcept nogil
cdef Py_ssize_t most_block_rows(
    const Plan* plan, const Product* product, const CacheRoom* caches, bint reuses_a
) noexcept nogil
cdef bint can_keep_a(const Plan* plan, const Product* product) noexcept nogil


cdef inline Py_ssize_t even_block(Py_ssize_t count, Py_ssize_t most, Py_ssize_t multiple) noexcept nogil:
    """A block size near `most` that cuts `count` into about equal blocks."""
    cdef Py_ssize_t blocks
    if count > most:
        blocks = ceil_div(count, max(most - most % multiple, multiple))
        count = ceil_div(count, blocks)
    return round_up(max(count, 1), multiple)


cdef inline bint first_pass_packs(const Plan* plan, const Product* product, Py_ssize_t slices) noexcept nogil:
    """Whether the pass that shares a plan's rows packs them too. One thread packs a whole panel, so with fewer panels
    than threads, a few would make all the rows while the others waited."""
    return slices == 1 and (not product.rows or product.m >= plan.threads * plan.method.mr)


cdef inline Py_ssize_t col_unit(const acl_method* method, Py_ssize_t rows, Py_ssize_t cols) noexcept nogil:
    """What to round a share of about `cols` columns to: as many panels as the kernel takes at once, if it has them."""
    cdef Py_ssize_t panels = method.tile_panels if rows >= max(method.mr, 2) else method.streamed_panels
    while panels > 1 and panels * method.nr > cols:
        panels //= 2
    return panels * method.nr
