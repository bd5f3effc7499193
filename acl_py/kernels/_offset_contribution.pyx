"""The zero points' share of a product, as a kernel of its own."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport uint32_t
from libc.string cimport memcpy

from acl_py._bind._arrays cimport as_array, as_output, check_apart
from acl_py._bind._batched cimport Batched, batch_data, describe_batched
from acl_py.runtime._crew cimport Crew, crew_stopped
from acl_py.runtime._kernel cimport Job, Kernel
from acl_py.runtime._window cimport Extent, Window

from acl_py._bind import _checks

cnp.import_array()

cdef enum:
    VALUES_BETWEEN_POLLS = 1 << 16


cdef inline uint32_t _read(const char* data) noexcept nogil:
    cdef uint32_t value
    memcpy(&value, data, 4)
    return value


cdef inline void _add_to_row(char* out, Py_ssize_t stride, const char* sums, Py_ssize_t sums_stride, uint32_t factor,
                             uint32_t constant, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
    cdef Py_ssize_t col
    cdef uint32_t value
    for col in range(first, end):
        value = _read(out + col * stride) + constant + (factor * _read(sums + col * sums_stride) if factor else 0)
        memcpy(out + col * stride, &value, 4)


@cython.final
@cython.internal
@cython.auto_pickle(False)
cdef class _OffsetJob(Job):
    cdef dict arrays
    cdef Batched result, col_sums, row_sums
    cdef uint32_t a_offset, b_offset, constant

    cdef void execute(self, const Extent* window, Crew* crew, int thread_id, int slot) noexcept nogil:
        cdef Py_ssize_t first, end, batch, row, since_poll = 0
        for batch in range(window.spans[2].start, window.spans[2].end):
            for row in range(window.spans[1].start, window.spans[1].end):
                first = window.spans[0].start
                while first < window.spans[0].end:
                    end = min(first + VALUES_BETWEEN_POLLS, window.spans[0].end)
                    self._add(batch, row, first, end)
                    since_poll += end - first
                    first = end
                    if since_poll >= VALUES_BETWEEN_POLLS:
                        since_poll = 0
                        if crew_stopped(crew, thread_id):
                            return

    cdef inline void _add(self, Py_ssize_t batch, Py_ssize_t row, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
        cdef char* out = batch_data(&self.result, batch) + row * self.result.row_stride
        cdef const char* col_sums = batch_data(&self.col_sums, batch)
        cdef uint32_t constant = self.constant
        if self.b_offset:
            constant += self.b_offset * _read(batch_data(&self.row_sums, batch) + row * self.row_sums.col_stride)
        if self.result.col_stride == 4 and (self.col_sums.col_stride == 4 or not self.a_offset):
            _add_to_row(out, 4, col_sums, 4, self.a_offset, constant, first, end)  # vectorised
        else:
            _add_to_row(out, self.result.col_stride, col_sums, self.col_sums.col_stride, self.a_offset, constant,
                        first, end)


@cython.auto_pickle(False)
cdef class OffsetContributionKernel(Kernel):
    """`mm_result += a_offset * vector_sum_col + b_offset * vector_sum_row + a_offset * b_offset * k`, wrapping.

    Offsets are *added* to the operands, so an offset is minus the zero point.
    """

    @classmethod
    def validate(cls, mm_result, vector_sum_col, vector_sum_row, k, a_offset, b_offset):
        """Raise what `configure` would."""
        cls().configure(mm_result, vector_sum_col, vector_sum_row, k, a_offset, b_offset)

    def configure(self, mm_result, vector_sum_col, vector_sum_row, k, a_offset, b_offset):
        """Leading axes collapse into batches: row sums have as many as `mm_result`, column sums as many or one.

        Sums may be None when their offset is 0. The window is (columns, rows, batches).
        """
        self._configure({"mm_result": mm_result, "vector_sum_col": vector_sum_col, "vector_sum_row": vector_sum_row},
                        {"k": k, "a_offset": a_offset, "b_offset": b_offset})

    cdef Job _make_job(self, dict tensors, dict options):
        cdef _OffsetJob job = _OffsetJob()
        result = tensors["mm_result"] = as_output("mm_result", tensors["mm_result"])
        for name in "vector_sum_col", "vector_sum_row":
            if tensors[name] is not None:
                tensors[name] = as_array(name, tensors[name])
                check_apart("mm_result", result, name, tensors[name])
        checked = _checks.check_offset_contribution(**tensors, **options)
        describe_batched(&job.result, result, 2)
        if checked.a_offset:
            describe_batched(&job.col_sums, tensors["vector_sum_col"], 1)
        if checked.b_offset:
            describe_batched(&job.row_sums, tensors["vector_sum_row"], 1)
        job.a_offset, job.b_offset = checked.a_offset % 2**32, checked.b_offset % 2**32
        job.constant = checked.a_offset * checked.b_offset * checked.k % 2**32
        job.arrays, job.window, job.split_dimension = dict(tensors), Window(checked.n, checked.m, checked.batches), 1
        return job
