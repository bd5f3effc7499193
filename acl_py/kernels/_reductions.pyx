"""Row sums of A and column sums of B, as kernels of their own."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int8_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

from acl_py._bind._arrays cimport as_operand, as_output, check_apart
from acl_py._bind._batched cimport Batched, batch_data, describe_batched
from acl_py.runtime._crew cimport Crew, crew_stopped
from acl_py.runtime._kernel cimport Job, Kernel
from acl_py.runtime._window cimport Extent, Window

from acl_py._bind import _checks

cnp.import_array()

cdef enum:
    LINES_AT_ONCE = 512
    BYTES_BETWEEN_POLLS = 1 << 20

ctypedef fused byte:
    int8_t
    uint8_t


cdef void _add_lines(const byte* data, Py_ssize_t lines, Py_ssize_t line_stride, Py_ssize_t depth,
                     Py_ssize_t depth_stride, uint32_t* sums) noexcept nogil:
    cdef Py_ssize_t line, i
    cdef uint32_t total
    if line_stride == 1:
        for i in range(depth):
            for line in range(lines):
                sums[line] += data[i * depth_stride + line]
        return
    for line in range(lines):
        total = 0
        for i in range(depth):
            total += data[line * line_stride + i * depth_stride]
        sums[line] += total


@cython.final
@cython.internal
@cython.auto_pickle(False)
cdef class _ReductionJob(Job):
    cdef tuple arrays
    cdef Batched src, dst
    cdef bint is_signed
    cdef uint32_t scalar
    # Lines come in blocks of `block`; a plain matrix is one block.
    cdef Py_ssize_t k, block, block_stride, line_stride, depth_stride

    cdef void execute(self, const Extent* window, Crew* crew, int thread_id, int slot) noexcept nogil:
        cdef uint32_t[LINES_AT_ONCE] sums
        cdef Py_ssize_t batch, line, lines, first, depth, i
        cdef char* data
        for batch in range(window.spans[1].start, window.spans[1].end):
            line = window.spans[0].start
            while line < window.spans[0].end:
                lines = min(window.spans[0].end - line, self.block - line % self.block, <Py_ssize_t>LINES_AT_ONCE)
                data = batch_data(&self.src, batch) + line // self.block * self.block_stride
                data += line % self.block * self.line_stride
                memset(sums, 0, 4 * lines)
                first = 0
                while True:
                    if crew_stopped(crew, thread_id):
                        return
                    depth = min(self.k - first, BYTES_BETWEEN_POLLS // lines)
                    if self.is_signed:
                        _add_lines(<int8_t*>data, lines, self.line_stride, depth, self.depth_stride, sums)
                    else:
                        _add_lines(<uint8_t*>data, lines, self.line_stride, depth, self.depth_stride, sums)
                    first += depth
                    if first == self.k:
                        break
                    data += depth * self.depth_stride
                data = batch_data(&self.dst, batch)
                for i in range(lines):
                    sums[i] *= self.scalar
                    memcpy(data + (line + i) * self.dst.col_stride, sums + i, 4)
                line += lines


@cython.auto_pickle(False)
cdef class _ReductionKernel(Kernel):
    @classmethod
    def validate(cls, src, dst, *, k=None, is_reshaped=False, scalar=None):
        """Raise what `configure` would."""
        cls().configure(src, dst, k=k, is_reshaped=is_reshaped, scalar=scalar)

    def configure(self, src, dst, *, k=None, is_reshaped=False, scalar=None):
        """Sum the first `k` entries of each line of `src`, times `scalar`, into int32 `dst`.

        Leading axes are batches. The window is (lines, batches).
        """
        self._configure({"src": src, "dst": dst}, {"k": k, "is_reshaped": bool(is_reshaped), "scalar": scalar})

    cdef Job _make_job(self, dict tensors, dict options):
        cdef _ReductionJob job = _ReductionJob()
        cdef bint of_rows = isinstance(self, MatrixAReductionKernel)
        src = tensors["src"] = as_operand("src", tensors["src"])
        dst = tensors["dst"] = as_output("dst", tensors["dst"])
        batches, lines, job.k, scalar = _checks.check_reduction("a" if of_rows else "b", src, dst, **options)
        check_apart("dst", dst, "src", src)
        describe_batched(&job.src, src, 2)
        describe_batched(&job.dst, dst, 1)
        if options["is_reshaped"]:
            job.block, job.block_stride = _checks.A_INTERLEAVE if of_rows else _checks.B_INTERLEAVE, job.src.row_stride
            job.line_stride, job.depth_stride = job.src.col_stride, job.block * job.src.col_stride
        else:
            job.block = lines
            job.line_stride = job.src.row_stride if of_rows else job.src.col_stride
            job.depth_stride = job.src.col_stride if of_rows else job.src.row_stride
        job.arrays, job.is_signed, job.scalar = (src, dst), src.dtype.kind == "i", scalar % 2**32
        job.window, job.split_dimension = Window(lines, batches), -1
        return job


@cython.auto_pickle(False)
cdef class MatrixAReductionKernel(_ReductionKernel):
    """Row sums of an 8-bit (..., M, K) matrix, plain or reshaped by `interleave4x4`, into (..., M)."""


@cython.auto_pickle(False)
cdef class MatrixBReductionKernel(_ReductionKernel):
    """Column sums of an 8-bit (..., K, N) matrix, plain or reshaped by `transpose1xw`, into (..., N)."""
