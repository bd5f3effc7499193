"""A right-hand operand, packed once."""

import numpy as np

cimport cython

from acl_py._bind._arrays cimport as_operand, dtype_of, element_of, set_batch_shape, set_batch_strides
from acl_py._engine._pack cimport packed_create, packed_free, packed_nbytes
from acl_py._engine._product cimport B, Element, View, product_init
from acl_py._engine._unpack cimport unpack_all
from acl_py.runtime._status cimport Status, raise_for
from acl_py.runtime._threads cimport checked_threads

from acl_py import _stored
from acl_py._bind import _habits

cnp.import_array()

cdef object _matmul = None, _gemm = None


def multiply_with(matmul, gemm):
    """Give the operator `@` its functions, which lie in a higher layer."""
    global _matmul, _gemm
    _matmul, _gemm = matmul, gemm


cdef int describe_source(Product* source, cnp.ndarray b) except -1:
    cdef Element element = <Element>element_of("b", b, True, True)
    cdef int batch_ndim = max(b.ndim - 2, 0)
    if b.ndim == 0:
        raise ValueError("b must have at least one axis")
    product_init(source, element, element)
    source.k, source.n = b.shape[batch_ndim], b.shape[b.ndim - 1] if b.ndim > 1 else 1
    source.views.of[<int>B] = View(b.data, b.strides[batch_ndim], b.strides[b.ndim - 1] if b.ndim > 1 else 0)
    set_batch_shape(source, batch_ndim, b.shape)
    set_batch_strides(source, B, batch_ndim, b.shape, batch_ndim, b.shape, b.strides)
    return 0


cdef cnp.ndarray outline_of(const Packed* packed, tuple shape):
    """An array that is never read: only its shape, dtype and strides count."""
    cdef cnp.ndarray outline = np.ndarray(shape, dtype_of(packed.element), bytes(4), strides=(0,) * len(shape))
    cdef Py_ssize_t stride = packed.panels * packed.panel_stride
    cdef int axis
    for axis in range(outline.ndim - 3, -1, -1):
        outline.strides[axis] = stride
        stride *= outline.shape[axis]
    return outline


@cython.final
@cython.no_gc
cdef class PackedMatrix:
    """A matrix in the layout of this CPU's kernel, made by `pack`. Immutable, so threads may share it.

    `a @ packed` is `matmul(a, packed)`, or `gemm` for float32. `numpy.asarray(packed)` is the plain matrix.
    """

    def __init__(self):
        raise TypeError("make a PackedMatrix with acl_py.pack(b)")

    def __dealloc__(self):
        packed_free(&self.packed)

    def __repr__(self):
        return f"PackedMatrix(shape={self.shape}, dtype={self.dtype})"

    def __reduce__(self):
        return _stored.reduce("PackedMatrix", matrix=self.unpack())

    def __array__(self, dtype=None, copy=None):
        return _habits.plain_array(self, dtype, copy)

    def __rmatmul__(self, a):
        return _multiply(a, self)

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        return _habits.apply_ufunc(PackedMatrix, _multiply, ufunc, method, inputs, options)

    @property
    def shape(self):
        return _outline(self).shape

    @property
    def ndim(self):
        return _outline(self).ndim

    @property
    def dtype(self):
        return _outline(self).dtype

    @property
    def nbytes(self):
        """The memory that it holds."""
        _outline(self)
        return packed_nbytes(&self.packed)

    def unpack(self):
        """Return the plain matrix."""
        cdef cnp.ndarray plain = np.empty(self.shape, self.dtype)
        cdef char* data = plain.data
        cdef Status status
        with nogil:
            status = unpack_all(&self.packed, data)
        raise_for(status)
        return plain


def _multiply(a, b, **options):
    return (_gemm if getattr(b, "dtype", None) == np.float32 else _matmul)(a, b, **options)


cdef object _outline(PackedMatrix matrix):
    if matrix.outline is None:
        raise ValueError("this PackedMatrix was not made by acl_py.pack(b)")
    return matrix.outline


def pack(b, *, threads=None):
    """Pack an int8, uint8 or float32 matrix, or a stack of them, for use as `b` in many products."""
    cdef int thread_count = checked_threads("threads", threads)
    if isinstance(b, PackedMatrix):
        return b
    cdef cnp.ndarray array = as_operand("b", b)
    cdef PackedMatrix matrix = PackedMatrix.__new__(PackedMatrix)
    cdef Product source
    cdef Status status
    describe_source(&source, array)
    with nogil:
        status = packed_create(&matrix.packed, &source, thread_count, True)
    raise_for(status)
    matrix.outline = outline_of(&matrix.packed, (<object>array).shape)
    return matrix


_stored.register("PackedMatrix", lambda matrix: pack(matrix))
