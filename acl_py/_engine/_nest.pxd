from acl_py._engine._plan cimport Plan
from acl_py._engine._product cimport Product, Views
from acl_py.runtime._crew cimport Crew


# Hands out reshaped blocks of B in the order in which a worker walks them: K within N.
# `take` returns NULL once the run has stopped.
cdef struct Supply:
    const char* (*take)(Supply* supply) noexcept nogil
    bint (*claim_panel)(Supply* supply) noexcept nogil  # False if another worker does the next panel of rows
    void (*give_back)(Supply* supply) noexcept nogil

cdef struct Worker:
    const Product* product
    const Plan* plan
    Crew* crew
    int thread_id
    char* scratch
    Supply* supply  # NULL: B is packed already, or this worker reshapes it for itself
    # What scratch still holds from the last region.
    const char* held_a
    const char* held_b
    Py_ssize_t held_rows, held_cols

cdef struct Region:
    Py_ssize_t first_row, rows, first_col, cols

cdef void reshape_block(
    const Product* product, const Plan* plan, const Views* views, Py_ssize_t col, Py_ssize_t cols, Py_ssize_t depth,
    char* block
) noexcept nogil
cdef void multiply_region(Worker* worker, const Views* views, Region region) noexcept nogil


cdef inline Worker new_worker(
    const Product* product, const Plan* plan, Crew* crew, int thread_id, char* scratch
) noexcept nogil:
    return Worker(product, plan, crew, thread_id, scratch, NULL, NULL, NULL, 0, 0)
