"""Vector times a matrix that was packed into the caller's buffer."""

import struct

import numpy as np

cimport cython
cimport numpy as cnp
from libc.stdint cimport INT32_MAX, INT32_MIN, int32_t
from libc.string cimport memcmp, memcpy

from acl_py._bind._arguments cimport Arguments, new_arguments
from acl_py._bind._arrays cimport as_array, as_bytes, as_output, check_apart
from acl_py._bind._packed_matrix cimport describe_source
from acl_py._engine._pack cimport packed_describe, packed_fill, packed_place, packed_size
from acl_py._engine._plan cimport BATCHES, COLS, GRID, Wishes, make_plan
from acl_py._engine._product cimport (
    A,
    B,
    BIAS,
    COL_BIAS,
    FLOAT32,
    OUT,
    Packed,
    Product,
    Views,
    element_at,
    locate_batch,
)
from acl_py._engine._rules cimport Extremes
from acl_py._ukernels._isa cimport machine
from acl_py.kernels._product_job cimport ProductJob, checked_block_size
from acl_py.runtime._crew cimport Crew
from acl_py.runtime._integers cimport ceil_div
from acl_py.runtime._kernel cimport Job, Kernel
from acl_py.runtime._status cimport Status, raise_for
from acl_py.runtime._threads cimport DEFAULT_THREADS
from acl_py.runtime._window cimport Extent, Span, Window

from acl_py._version import __version__
from acl_py._bind import _values

cnp.import_array()

cdef enum:
    TAG_BYTES = 127  # then one byte: the padding that aligned the panels where they were packed
    ALIGNMENT = 64


@cython.final
@cython.internal
@cython.auto_pickle(False)
cdef class _GemvJob(ProductJob):
    cdef Packed packed
    cdef cnp.ndarray buffer
    cdef bytes header  # as it was when the buffer was attached
    cdef Py_ssize_t block
    cdef int32_t low, high

    cdef bytes tag(self):
        return struct.pack(f"<qqqq{TAG_BYTES - 32}s", <int>self.packed.element, self.packed.count, self.packed.k,
                           self.packed.n, f"acl_py {__version__} ".encode() + self.packed.method.name)

    cdef Py_ssize_t buffer_size(self) noexcept:
        return TAG_BYTES + ALIGNMENT + packed_size(&self.packed)

    cdef cnp.ndarray checked_buffer(self, buffer, bint to_write):
        cdef cnp.ndarray array = as_bytes("buffer", buffer, to_write)
        if array.size < self.buffer_size():
            raise ValueError(f"buffer has {array.size} bytes, but pretransposed_size is {self.buffer_size()}")
        return array

    cdef int attach(self, buffer) except -1:
        self.buffer = self.checked_buffer(buffer, False)
        cdef unsigned char padding = self.buffer.data[TAG_BYTES]
        if self.buffer.data[:TAG_BYTES] != self.tag() or padding >= ALIGNMENT:
            raise ValueError("buffer was not filled by pretranspose_b for this shape, dtype, ISA and release")
        self.header = self.buffer.data[:TAG_BYTES + 1]
        if cnp.PyArray_Check(buffer):  # any other buffer cannot move while it is viewed
            self.watch(buffer, self.buffer)
        packed_place(&self.packed, self.buffer.data + TAG_BYTES + 1 + padding)
        if <size_t>self.packed.data % 8:
            raise ValueError("buffer is a copy whose address differs from the original's by other than a multiple of 8")
        self.arguments.product.views.of[<int>B].data = self.packed.data
        if self.arguments.product.batch_axes:
            self.arguments.product.batch_strides[0][<int>B] = self.packed.panels * self.packed.panel_stride
        return 0

    cdef bint is_current(self) except -1:
        return (self.buffer is not None and ProductJob.is_current(self)
                and memcmp(self.buffer.data, <char*>self.header, TAG_BYTES + 1) == 0)

    cdef int check_threads(self, int threads) except -1:
        if self.buffer is None:
            raise RuntimeError("B is not set: call pretranspose_b() or set_pretransposed_b() first")
        return 0

    cdef void execute(self, const Extent* window, Crew* crew, int thread_id, int slot) noexcept nogil:
        cdef const Product* product = &self.arguments.product
        cdef Py_ssize_t first = window.spans[0].start * self.block, multi, row, col
        cdef Py_ssize_t end = min(product.n, window.spans[0].end * self.block)
        cdef Views views
        cdef int32_t value
        cdef Extent part = self.plan.window
        part.spans[<int>COLS], part.spans[<int>BATCHES] = Span(first, end, 1), window.spans[1]
        if product.m:
            self.multiply(&part, crew, thread_id, NULL)
        if self.low == INT32_MIN and self.high == INT32_MAX:
            return
        for multi in range(window.spans[1].start, window.spans[1].end):
            locate_batch(product, multi, &views)
            for row in range(product.m):
                for col in range(first, end):
                    memcpy(&value, element_at(&views, OUT, row, col), 4)
                    value = min(max(value, self.low), self.high)
                    memcpy(element_at(&views, OUT, row, col), &value, 4)


cdef int _bind_epilogue(_GemvJob job, bias, activation) except -1:
    job.low, job.high = INT32_MIN, INT32_MAX
    if job.arguments.product.a_element == FLOAT32:
        job.arguments.bind_activation(activation)
        if bias is not None:
            job.arguments.bind_floats(COL_BIAS, "bias", bias)
        return 0
    bounds = np.clip(_values.activation_bounds(activation), INT32_MIN, INT32_MAX)
    if _values.checked_activation(activation) in _values.CURVES or (bounds % 1).any():
        raise ValueError(f"activation must be a clamp with whole bounds for an int32 result, not {activation!r}")
    job.low, job.high = map(int, bounds)
    if bias is not None:
        job.arguments.bind_integers(BIAS, "bias", bias, Extremes(INT32_MIN, INT32_MAX))
    return 0


@cython.auto_pickle(False)
cdef class GemvPretransposedKernel(Kernel):
    """`c = activation(a @ b + bias)` for a vector `a`: 8-bit to int32 (wrapping), or float32."""

    @classmethod
    def validate(cls, a, b, c, *, bias=None, activation=None, inner_block_size=None, outer_block_size=None):
        """Raise what `configure` would."""
        cls().configure(a, b, c, bias=bias, activation=activation, inner_block_size=inner_block_size,
                        outer_block_size=outer_block_size)

    def configure(self, a, b, c, *, bias=None, activation=None, inner_block_size=None, outer_block_size=None):
        """`b` is (K, N), with `a` ([batches,] K); or (multis, K, N), with `a` (multis, [batches,] K).

        Only the shape and dtype of `b` are kept. Batches run as one GEMM. The window is (column blocks,
        multis); block sizes, along K (inner) and N (outer), are rounded up to the tile.
        """
        plain = as_array("b", b)
        if plain.ndim not in (2, 3):
            raise ValueError(f"b must be (K, N) or (multis, K, N), not shape {(<object>plain).shape}")
        self._configure(
            {"a": a, "c": c, "bias": bias},
            {"b": np.broadcast_to(np.zeros((), plain.dtype), (<object>plain).shape), "activation": activation,
             "depth": checked_block_size("inner_block_size", inner_block_size),
             "cols": checked_block_size("outer_block_size", outer_block_size), "buffer": None},
        )

    @property
    def pretransposed_size(self):
        """The bytes that `pretranspose_b` needs, at most."""
        return (<_GemvJob>self._bind(None, {"buffer": None})).buffer_size()

    def pretranspose_b(self, buffer, b):
        """Pack `b` into a writable buffer, and use that from now on. The buffer's contents are opaque."""
        cdef _GemvJob job = self._bind(None, {"buffer": None})
        cdef cnp.ndarray array = job.checked_buffer(buffer, True)
        plain, expected = as_array("b", b), job.arguments.arrays[<int>B]
        if (<object>plain).shape != expected.shape or plain.dtype != expected.dtype:
            raise ValueError(f"b was configured as {expected.shape} {expected.dtype}, "
                             f"not {(<object>plain).shape} {plain.dtype}")
        check_apart("buffer", array, "b", plain)
        for name, used in ("a", job.arguments.arrays[<int>A]), ("c", job.arguments.arrays[<int>OUT]):
            check_apart("buffer", array, name, used)
        cdef size_t padding = -(<size_t>array.data + TAG_BYTES + 1) % ALIGNMENT
        cdef Product source
        cdef Status status
        describe_source(&source, plain)
        array[:TAG_BYTES] = 0
        packed_place(&job.packed, array.data + TAG_BYTES + 1 + padding)
        with nogil:
            status = packed_fill(&job.packed, &source, DEFAULT_THREADS, True)
        raise_for(status)
        array[:TAG_BYTES + 1] = np.frombuffer(job.tag() + bytes([padding]), np.uint8)
        self.set_pretransposed_b(buffer)

    def set_pretransposed_b(self, buffer):
        """Use a buffer that `pretranspose_b` filled, for this kernel or another with the same B."""
        self._change_option("buffer", buffer)

    cdef Job _make_job(self, dict tensors, dict options):
        cdef _GemvJob job = _GemvJob()
        cdef Arguments arguments = new_arguments("c", False)
        cdef Wishes wishes = Wishes(GRID, options["depth"], options["cols"])
        cdef Product source
        a = tensors["a"] = <object>as_array("a", tensors["a"])
        c = tensors["c"] = <object>as_output("c", tensors["c"])
        b, bias = options["b"], tensors["bias"]
        if a.ndim not in (b.ndim - 1, b.ndim) or (b.ndim == 3 and len(a) != len(b)):
            raise ValueError(f"a of shape {a.shape} is not a vector, or a batch of them, for each b of {b.shape}")
        if c.shape != a.shape[:-1] + b.shape[-1:]:
            raise ValueError(f"c must have shape {a.shape[:-1] + b.shape[-1:]}, not {c.shape}")
        if bias is not None:
            if b.dtype == np.float32 and isinstance(bias, (int, float, list, tuple)):
                bias = _values.checked_floats("bias", bias)
            bias = tensors["bias"] = as_array("bias", bias)
            bias = bias[:, None] if bias.ndim == 2 and b.ndim == 3 else bias
        if a.ndim < b.ndim:
            a, c = a[..., None, :], c[..., None, :]
        job.arguments = arguments
        arguments.bind_matrices(a, b, c, True, True)
        _bind_epilogue(job, bias, options["activation"])
        arguments.bind_result(np.dtype(np.float32 if arguments.product.a_element == FLOAT32 else np.int32))

        describe_source(&source, b)
        packed_describe(&job.packed, &source, machine().isa, NULL)
        if packed_size(&job.packed) < 0:
            raise MemoryError(f"b of shape {b.shape} is too large to pack")
        arguments.product.packed = &job.packed
        if options["buffer"] is not None:
            job.attach(options["buffer"])
            check_apart("c", c, "buffer", job.buffer)
        make_plan(&job.plan, &arguments.product, &wishes, machine(), 1)
        job.watch(tensors["a"], arguments.arrays[<int>A])
        job.watch(tensors["c"], arguments.arrays[<int>OUT])
        job.watch(tensors["bias"], arguments.arrays[<int>COL_BIAS if b.dtype == np.float32 else <int>BIAS])
        job.block = job.plan.cols if options["cols"] else job.plan.method.nr
        job.window, job.split_dimension = Window(ceil_div(source.n, job.block), source.batches), 0
        return job
