"""The raw 8-bit product as a kernel."""

import numpy as np

cimport cython
cimport numpy as cnp

from acl_py._bind._arguments cimport new_arguments
from acl_py._bind._arrays cimport as_array, as_bytes, as_output, check_apart
from acl_py._engine._plan cimport GRID, Plan, Wishes, make_plan
from acl_py._engine._product cimport A, B, OUT, Product
from acl_py._ukernels._isa cimport machine
from acl_py.kernels._product_job cimport ProductJob
from acl_py.runtime._crew cimport Crew
from acl_py.runtime._integers cimport checked_integer, round_up
from acl_py.runtime._kernel cimport Job, Kernel
from acl_py.runtime._threads cimport MAX_THREADS
from acl_py.runtime._window cimport Extent, Window

cnp.import_array()

cdef enum:
    PAGE = 4096


@cython.final
@cython.internal
@cython.auto_pickle(False)
cdef class _GemmJob(ProductJob):
    cdef cnp.ndarray workspace
    cdef char* first_slice
    cdef Py_ssize_t slice_size

    cdef Py_ssize_t workspace_size(self, int threads) noexcept:
        return threads * self.slice_size + PAGE  # a page for aligning the first slice

    cdef int check_threads(self, int threads) except -1:
        if self.workspace is not None and self.workspace.size < self.workspace_size(threads):
            raise ValueError(f"workspace has {self.workspace.size} bytes, but thread_id {threads - 1} needs "
                             f"workspace_size({threads}) = {self.workspace_size(threads)}")
        return 0

    cdef void execute(self, const Extent* window, Crew* crew, int thread_id, int slot) noexcept nogil:
        self.multiply(window, crew, thread_id, self.first_slice + slot * self.slice_size if self.first_slice else NULL)


cdef Py_ssize_t _most_scratch(Product product, const Wishes* wishes) noexcept:
    """Over all layouts, since a run may be given other arrays of the same shapes."""
    cdef Py_ssize_t most = 0
    cdef int spread
    cdef Plan plan
    for spread in range(8):
        product.views.of[<int>A].col_stride = 1 << (spread & 1)
        product.views.of[<int>B].col_stride = 1 << (spread >> 1 & 1)
        product.views.of[<int>OUT].col_stride = 4 << (spread >> 2)
        make_plan(&plan, &product, wishes, machine(), 1)
        most = max(most, plan.scratch.size)
    return most


cdef object _matrix(str name, dict tensors, bint transposed):
    cdef object array = as_array(name, tensors[name])
    tensors[name] = array
    if array.ndim < 2:
        raise ValueError(f"{name} must have 2 or more axes, not shape {array.shape}")
    return array.swapaxes(-1, -2) if transposed else array


@cython.auto_pickle(False)
cdef class GemmLowpKernel(Kernel):
    """`c = alpha * a @ b + beta * c` for 8-bit `a` and `b` and int32 `c`, wrapping, with no zero points."""

    @classmethod
    def validate(cls, a, b, c, alpha=1, beta=0, *, transpose_a=False, transpose_b=False, workspace=None):
        """Raise what `configure` would."""
        cls().configure(a, b, c, alpha, beta, transpose_a=transpose_a, transpose_b=transpose_b, workspace=workspace)

    def configure(self, a, b, c, alpha=1, beta=0, *, transpose_a=False, transpose_b=False, workspace=None):
        """Leading axes are batches and broadcast. The window is (columns, rows, batches).

        A transposed operand is given as (..., K, M) or (..., N, K). Without a workspace, each run borrows one.
        """
        self._configure(
            {"a": a, "b": b, "c": c},
            {"alpha": alpha, "beta": beta, "transpose_a": bool(transpose_a), "transpose_b": bool(transpose_b),
             "workspace": workspace},
        )

    def workspace_size(self, threads=1):
        """Return the bytes that `thread_id` 0 to `threads` - 1 need: a 4096-aligned slice each."""
        cdef _GemmJob job = self._bind(None, {"workspace": None})
        return job.workspace_size(checked_integer("threads", threads, 1, MAX_THREADS))

    def set_workspace(self, workspace):
        """Use a writable, contiguous buffer as scratch, or with None go back to borrowing."""
        self._change_option("workspace", workspace)

    cdef Job _make_job(self, dict tensors, dict options):
        cdef _GemmJob job = _GemmJob()
        cdef Wishes wishes = Wishes(GRID, 0, 0)
        tensors["c"] = as_output("c", tensors["c"])
        job.arguments = new_arguments("c", False)
        job.arguments.bind_matrices(_matrix("a", tensors, options["transpose_a"]),
                                    _matrix("b", tensors, options["transpose_b"]), tensors["c"], True, False)
        job.arguments.bind_factors(options["alpha"], options["beta"])
        job.arguments.bind_result(np.dtype(np.int32))
        make_plan(&job.plan, &job.arguments.product, &wishes, machine(), 1)
        job.slice_size = round_up(_most_scratch(job.arguments.product, &wishes), PAGE)
        for operand, name in enumerate("abc"):
            job.watch(tensors[name], job.arguments.arrays[operand])
        if options["workspace"] is not None:
            job.workspace = as_bytes("workspace", options["workspace"], True)
            job.first_slice = job.workspace.data + (-<size_t>job.workspace.data) % PAGE
            job.check_threads(1)
            job.watch(options["workspace"], job.workspace)
            for name, array in tensors.items():
                check_apart("workspace", job.workspace, name, array)
        job.window = Window(job.arguments.product.n, job.arguments.product.m, job.arguments.product.batches)
        job.split_dimension = -1
        return job
