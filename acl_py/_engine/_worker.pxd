# One thread's state while it works on a product, whatever the route.
from libc.stdint cimport int32_t, int64_t

from acl_py._engine._output cimport Output, output_init
from acl_py._engine._parts cimport depths_of
from acl_py._engine._plan cimport Place, Plan, Scratch, has_sums_by_thread, tallest_strip
from acl_py._engine._product cimport OPERANDS, OUT, Product, Views, locate_batch
from acl_py._engine._slices cimport slice_size
from acl_py.runtime._crew cimport Crew, crew_fail, crew_stopped
from acl_py.runtime._status cimport OK, Status
from acl_py.runtime._window cimport Span


cdef enum:
    WORK_BETWEEN_LOOKS = 1 << 20  # In multiply-adds. A look at the clock for Ctrl-C costs about a thousand.
    LEAST_WORK = 1 << 12          # Even the smallest block counts for this much.

# Hands out the reshaped blocks of B in the order in which a worker walks them, and shares out each block's rows.
cdef struct Supply:
    # Returns the next block, or NULL once the product has stopped.
    const char* (*take)(Supply* supply) noexcept nogil
    # Finds the first of the next rows that this worker should multiply by it. Returns False when there are no more.
    bint (*claim)(Supply* supply, Py_ssize_t* row) noexcept nogil
    void (*finish_claim)(Supply* supply) noexcept nogil
    void (*give_back)(Supply* supply) noexcept nogil

# Which lines a place in scratch still holds.
cdef struct Held:
    const char* origin
    Py_ssize_t first, count

# The plan's places in scratch, as addresses.
cdef struct Memory:
    char* made_rows
    char* spare
    char* packed_a
    char* packed_b
    char* strip_sums
    char* carried_sums
    int64_t* row_sums
    int32_t* new_row_sums
    int64_t* col_sums

cdef struct Worker:
    const Product* product
    const Plan* plan
    Crew* crew
    int thread_id
    Memory memory
    Supply* supply             # NULL if B is packed already, or this worker reshapes it for itself.
    Py_ssize_t unwatched_work  # Done since the last look for Ctrl-C.

    # Where it is.
    Py_ssize_t batch, slice
    Py_ssize_t batches_in_step  # This many more batches follow at the stride of the last axis.
    Span depths
    Views given
    Views made                  # The same views, as the source of rows has placed them.

    Held made_rows, packed_a, packed_b, selected_cols
    Output output


cdef inline char* _locate(Place place, char* own, char* shared) noexcept nogil:
    return (shared if place.is_shared else own) + place.offset


cdef inline void _forget_rows(Worker* worker) noexcept nogil:
    worker.made_rows.count = worker.packed_a.count = -1


cdef inline void worker_init(
    Worker* worker, const Product* product, const Plan* plan, char* own, char* shared, Crew* crew, int thread_id
) noexcept nogil:
    cdef const Scratch* scratch = &plan.scratch
    worker.product = product
    worker.plan = plan
    worker.crew = crew
    worker.thread_id = thread_id
    worker.memory.made_rows = _locate(scratch.made_rows, own, shared)
    worker.memory.spare = _locate(scratch.spare, own, shared)
    worker.memory.packed_a = _locate(scratch.packed_a, own, shared)
    worker.memory.packed_b = _locate(scratch.packed_b, own, shared)
    worker.memory.strip_sums = _locate(scratch.strip_sums, own, shared)
    worker.memory.carried_sums = _locate(scratch.carried_sums, own, shared)
    worker.memory.row_sums = <int64_t*>_locate(scratch.row_sums, own, shared)
    worker.memory.new_row_sums = <int32_t*>_locate(scratch.new_row_sums, own, shared)
    worker.memory.col_sums = <int64_t*>_locate(scratch.col_sums, own, shared)
    worker.supply = NULL
    worker.unwatched_work = 0
    worker.slice = -1
    output_init(&worker.output, product, plan.isa.loops, &worker.made if product.rows else &worker.given,
                own + scratch.output.offset, tallest_strip(plan), plan.cols, thread_id)
    worker.output.a_shift = plan.a_shift
    worker.output.b_shift = plan.b_shift


cdef inline bint must_load(Held* held, const char* origin, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    """Whether these lines are new there. They then count as held."""
    if held.count == count and held.first == first and held.origin == origin:
        return False
    held[0] = Held(origin, first, count)
    return True


cdef inline void go_to_slice(Worker* worker, Py_ssize_t slice) noexcept nogil:
    """Call this before go_to_batch. Nothing that the worker holds is of use in another slice."""
    if slice == worker.slice:
        return
    worker.slice = slice
    worker.depths = depths_of(worker.plan, worker.product, slice)
    worker.output.depth = worker.depths.end - worker.depths.start
    worker.batch = -1
    worker.batches_in_step = 0
    worker.packed_b.count = worker.selected_cols.count = -1
    _forget_rows(worker)


cdef inline void go_to_batch(Worker* worker, Py_ssize_t batch) noexcept nogil:
    cdef const Product* product = worker.product
    cdef int last = product.batch_axes - 1
    cdef Py_ssize_t sum_set
    cdef int operand
    if batch == worker.batch:
        return
    if batch == worker.batch + 1 and worker.batches_in_step:
        # This saves the divisions of locate_batch, which would show in a product of many tiny batches.
        worker.batches_in_step -= 1
        for operand in range(<int>OPERANDS):
            worker.given.of[operand].data += product.batch_strides[last][operand]
    else:
        locate_batch(product, batch, &worker.given)
        if worker.plan.slices > 1:
            sum_set = worker.thread_id if has_sums_by_thread(worker.plan) else worker.slice
            worker.given.of[<int>OUT].data += sum_set * slice_size(product)
        if product.batch_axes:
            worker.batches_in_step = product.batch_shape[last] - 1 - batch % product.batch_shape[last]
    worker.batch = batch
    if product.rows:
        _forget_rows(worker)
    if worker.plan.columns_vary:
        worker.selected_cols.count = -1


cdef inline bint may_do(Worker* worker, Py_ssize_t work) noexcept nogil:
    """Whether the product goes on. Ask before doing that many multiply-adds."""
    worker.unwatched_work += work + LEAST_WORK
    if worker.unwatched_work < WORK_BETWEEN_LOOKS:
        return True
    if crew_stopped(worker.crew, worker.thread_id):
        return False
    worker.unwatched_work = 0
    return True


cdef inline bint may_multiply(Worker* worker, Py_ssize_t rows, Py_ssize_t cols, Py_ssize_t depth) noexcept nogil:
    """Like may_do. Reading a line takes about as long as multiplying it by eight others."""
    return may_do(worker, (rows + 8) * (cols + 8) * depth)


cdef inline bint succeeds(Worker* worker, Status status) noexcept nogil:
    if status != OK:
        crew_fail(worker.crew, status)
    return status == OK
