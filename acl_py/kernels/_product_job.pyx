"""What the kernels that multiply have in common."""

cimport cython

from acl_py._engine._nest cimport Worker, multiply_region, new_worker
from acl_py._engine._product cimport Views, locate_batch
from acl_py.runtime._crew cimport crew_fail
from acl_py.runtime._integers cimport checked_integer
from acl_py.runtime._memory cimport pool_return, pool_take
from acl_py.runtime._status cimport NO_MEMORY


cdef Py_ssize_t checked_block_size(str name, size) except -1:
    return 0 if size is None else checked_integer(name, size, 1, 2**31 - 1)


@cython.auto_pickle(False)
cdef class ProductJob(Job):
    cdef void multiply(
        self, Region region, Py_ssize_t first_batch, Py_ssize_t end_batch, Crew* crew, int thread_id, char* workspace
    ) noexcept nogil:
        """Without a `workspace`, scratch comes from the shared pool."""
        cdef char* scratch = workspace if workspace else pool_take(NULL, self.plan.scratch_size)
        cdef Worker worker = new_worker(&self.arguments.product, &self.plan, crew, thread_id, scratch)
        cdef Views views
        cdef Py_ssize_t batch
        if not scratch:
            crew_fail(crew, NO_MEMORY)
            return
        for batch in range(first_batch, end_batch):
            locate_batch(worker.product, batch, &views)
            multiply_region(&worker, &views, region)
        if not workspace:
            pool_return(NULL, scratch)
