# One thread's state in a run, whatever the route.
from acl_py._engine._output cimport Output, output_init
from acl_py._engine._plan cimport Plan, Scratch
from acl_py._engine._product cimport OPERANDS, Product, Views, locate_batch
from acl_py.runtime._crew cimport Crew, crew_fail, crew_stopped
from acl_py.runtime._status cimport OK, Status


cdef enum:
    WORK_BETWEEN_LOOKS = 1 << 20  # multiply-adds; a look at the clock for Ctrl-C costs about a thousand
    LEAST_WORK = 1 << 12          # that a block counts for

# Hands out reshaped blocks of B in the order in which a worker walks them: K within N.
# `take` returns NULL once the run has stopped.
cdef struct Supply:
    const char* (*take)(Supply* supply) noexcept nogil
    bint (*claim_strip)(Supply* supply) noexcept nogil  # False if another worker does the next strip of rows
    void (*give_back)(Supply* supply) noexcept nogil

# Which lines a part of scratch still holds.
cdef struct Held:
    const char* origin
    Py_ssize_t first, count

cdef struct Worker:
    const Product* product
    const Plan* plan
    const Scratch* layout
    char* scratch
    Crew* crew
    int thread_id
    Supply* supply  # NULL: B is packed already, or this worker reshapes it for itself
    Py_ssize_t batch, batches_in_step, unwatched_work
    Views given     # of that batch
    Views made      # the same, as the product's Rows left them
    Held made_rows, packed_a, packed_b, selected_cols
    Output output


cdef inline void worker_init(
    Worker* worker, const Product* product, const Plan* plan, const Scratch* layout, char* scratch, Crew* crew,
    int thread_id
) noexcept nogil:
    worker.product, worker.plan, worker.layout, worker.scratch = product, plan, layout, scratch
    worker.crew, worker.thread_id, worker.supply = crew, thread_id, NULL
    worker.batch, worker.batches_in_step, worker.unwatched_work = -1, 0, 0
    worker.made_rows.count = worker.packed_a.count = worker.packed_b.count = worker.selected_cols.count = -1
    output_init(&worker.output, product, plan, &worker.made if product.rows else &worker.given,
                scratch + layout.output_at, thread_id)


cdef inline bint must_load(Held* held, const char* origin, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    """Whether these lines are new there. They then count as held."""
    if held.count == count and held.first == first and held.origin == origin:
        return False
    held[0] = Held(origin, first, count)
    return True


cdef inline void go_to_batch(Worker* worker, Py_ssize_t batch) noexcept nogil:
    cdef const Product* product = worker.product
    cdef int last = product.batch_axes - 1, operand
    if batch == worker.batch:
        return
    if batch == worker.batch + 1 and worker.batches_in_step:
        worker.batches_in_step -= 1
        for operand in range(<int>OPERANDS):
            worker.given.of[operand].data += product.batch_strides[last][operand]
    else:
        locate_batch(product, batch, &worker.given)
        worker.batches_in_step = product.batch_shape[last] - 1 - batch % product.batch_shape[last] if last >= 0 else 0
    worker.batch = batch
    if product.rows:
        worker.made_rows.count = worker.packed_a.count = -1
    if worker.plan.columns_vary:
        worker.selected_cols.count = -1


cdef inline bint may_do(Worker* worker, Py_ssize_t work) noexcept nogil:
    """Whether the run goes on, before that many multiply-adds."""
    worker.unwatched_work += work + LEAST_WORK
    if worker.unwatched_work < WORK_BETWEEN_LOOKS:
        return True
    if crew_stopped(worker.crew, worker.thread_id):
        return False
    worker.unwatched_work = 0
    return True


cdef inline bint succeeds(Worker* worker, Status status) noexcept nogil:
    if status != OK:
        crew_fail(worker.crew, status)
    return status == OK
