"""What the kernels that multiply have in common."""

cimport cython
cimport numpy as cnp

from acl_py._engine._run cimport multiply_window
from acl_py._engine._worker cimport Worker, worker_init
from acl_py._ukernels._isa cimport machine
from acl_py.runtime._crew cimport crew_fail
from acl_py.runtime._integers cimport checked_integer
from acl_py.runtime._memory cimport pool_return, pool_take
from acl_py.runtime._status cimport NO_MEMORY

cnp.import_array()


cdef Py_ssize_t checked_block_size(str name, size) except -1:
    return 0 if size is None else checked_integer(name, size, 1, 2**31 - 1)


cdef tuple _place_of(cnp.ndarray array):
    cdef Py_ssize_t size = array.ndim * sizeof(cnp.npy_intp)
    return (<size_t>array.data, cnp.PyArray_FLAGS(array), array.descr, (<char*>array.shape)[:size],
            (<char*>array.strides)[:size])


@cython.auto_pickle(False)
cdef class ProductJob(Job):
    def __cinit__(self):
        self.watched = []

    cdef int watch(self, given, used) except -1:
        """The job reads or writes the caller's array `given` through `used`."""
        if given is None or self.watched is None:
            return 0
        # The values of booleans and of int64 are checked when they are bound.
        if (cnp.PyArray_Check(given) and (<cnp.ndarray>given).data == (<cnp.ndarray>used).data
                and given.dtype != bool and given.dtype != "int64"):
            self.watched.append((given, _place_of(given)))
        else:
            self.watched = None
        return 0

    cdef bint is_current(self) except -1:
        if not self.watched or self.plan.isa != machine().isa:
            return False
        for array, place in self.watched:
            if _place_of(array) != place:
                return False
        return True

    cdef void multiply(self, const Extent* window, Crew* crew, int thread_id, char* workspace) noexcept nogil:
        """Without a `workspace`, scratch comes from the shared pool."""
        cdef char* scratch = workspace if workspace else pool_take(NULL, self.plan.scratch.size)
        cdef Worker worker
        if not scratch:
            crew_fail(crew, NO_MEMORY)
            return
        worker_init(&worker, &self.arguments.product, &self.plan, scratch, NULL, crew, thread_id)
        multiply_window(&worker, window)
        if not workspace:
            pool_return(NULL, scratch)
