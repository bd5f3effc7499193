"""The compiled side of a Linear: it holds the engine's Layer, and checks each call's arrays."""

import numpy as np

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t

from acl_py._bind._arguments cimport set_activation
from acl_py._bind._arrays cimport as_output, overlap
from acl_py._bind._packed_matrix cimport PackedMatrix
from acl_py._engine._floats cimport BFLOAT, DOUBLE, HALF, SINGLE, Floats, FloatType
from acl_py._engine._layer cimport run_layer_releasing_gil
from acl_py._engine._product cimport MAX_AXES, UINT8, Product, View, product_init
from acl_py._engine._rules cimport Extremes, extremes_of, needs_wide, range_of
from acl_py._engine._run cimport Options, plain_options
from acl_py._engine._unpack cimport unpack_column
from acl_py._ukernels._contract cimport ACL_MERGE_OVERREAD, ACL_STAGE_DEQUANTIZE, ACL_STAGE_FLOAT, acl_rotation
from acl_py._ukernels._isa cimport machine
from acl_py.runtime._status cimport NOT_FINITE, Status, raise_for
from acl_py.runtime._threads cimport checked_threads

from acl_py._bind import _slabs, _values
from acl_py.runtime._floats import StandardFloats

cnp.import_array()

cdef enum:
    OTHER_TYPE = -1


cdef int _float_type(cnp.ndarray array) except -2:
    cdef int kind = cnp.PyArray_TYPE(array)
    if not cnp.PyArray_ISNOTSWAPPED(array):
        return OTHER_TYPE
    if kind == cnp.NPY_FLOAT32 or kind == cnp.NPY_FLOAT64 or kind == cnp.NPY_FLOAT16:
        return SINGLE if kind == cnp.NPY_FLOAT32 else DOUBLE if kind == cnp.NPY_FLOAT64 else HALF
    return BFLOAT if array.dtype.type.__name__ == "bfloat16" else OTHER_TYPE


cdef Floats _rows_of(cnp.ndarray array, int type) noexcept:
    cdef int last = array.ndim - 1, axis
    cdef Floats x = Floats(array.data, <FloatType>type, 1, 0, array.strides[last], 0, <Py_ssize_t*>array.shape,
                           <Py_ssize_t*>array.strides)
    for axis in range(last - 1, -1, -1):
        if x.rows == 1:
            x.row_stride = array.strides[axis]
        elif array.shape[axis] != 1 and array.strides[axis] != x.rows * x.row_stride:
            x.axes = last
        x.rows *= array.shape[axis]
    return x


cdef cnp.ndarray _new_result(cnp.ndarray x, Py_ssize_t outputs):
    cdef cnp.npy_intp[<int>MAX_AXES] shape
    cdef int axis
    for axis in range(x.ndim):
        shape[axis] = x.shape[axis] if axis + 1 < x.ndim else outputs
    try:
        return cnp.PyArray_EMPTY(x.ndim, shape, cnp.NPY_FLOAT32, False)
    except ValueError:
        raise MemoryError(f"a result of shape {(*(<object>x).shape[:-1], outputs)} is too large to hold") from None


cdef cnp.ndarray _checked_result(out, cnp.ndarray x, Py_ssize_t outputs):
    cdef cnp.ndarray array = as_output("out", out)
    cdef int last = x.ndim - 1
    if _float_type(array) != SINGLE:
        raise TypeError(f"out must have dtype float32, not {array.dtype}")
    if array.ndim != x.ndim or array.shape[last] != outputs or not cnp.PyArray_CompareLists(array.shape, x.shape, last):
        raise ValueError(f"out must have shape {(*(<object>x).shape[:-1], outputs)}, not {(<object>array).shape}")
    return array


def refusal(str name, x):
    """The error for floats that could not be rounded."""
    for slab in _slabs.slabs(x.shape):
        if not np.isfinite(_slabs.contiguous(x[slab], np.float32)).all():
            return ValueError(f"{name} holds NaN or infinity in float32, which cannot be quantized")
    return ValueError(f"the range of {name} overflows float32")


@cython.final
@cython.auto_pickle(False)
cdef class LinearCall:
    """Its arguments are checked already. The weights bind themselves to it before the first `run`."""

    def __init__(self, bias, activation, transform, float_weight):
        cdef Product neutral
        product_init(&neutral, UINT8, UINT8)
        self._owners, self.layer.stage = [], neutral.stage
        self.layer.stage.kind = ACL_STAGE_FLOAT
        set_activation(&self.layer.stage, activation)
        self.layer.bias = <const float*>self._keep(bias)
        self.layer.input_factors = <const float*>self._keep(transform.factors)
        self.layer.rotation_size = transform.run
        self.layer.float_columns = <const int32_t*>self._keep(transform.float_columns)
        self.layer.float_count = len(transform.float_columns)
        self._set_terms(float_weight.T)

    cdef const void* _keep(self, array) except? NULL:
        self._owners.append(array)
        return NULL if array is None else (<cnp.ndarray?>array).data

    cdef int _set_terms(self, factors) except -1:
        terms, outputs = factors.shape
        padded = np.zeros((terms, outputs + ACL_MERGE_OVERREAD), np.float32)
        padded[:, :outputs] = factors
        self.layer.col_factors, self.layer.col_factor_stride = <const float*>self._keep(padded), padded.strides[0]
        self.layer.stage.terms, self.float_weight = terms, padded[:self.layer.float_count, :outputs].T
        return 0

    cdef int bind_packed(self, const Packed* packed, object owner) except -1:
        """All that is needed for a method that rounds its own rows."""
        self._owners.append(owner)
        self.layer.packed = packed
        return 0

    def bind_channels(self, PackedMatrix matrix not None, scale, zero_point, offset):
        cdef Layer* layer = &self.layer
        cdef Product product
        self.bind_packed(&matrix.packed, matrix)
        layer.stage.kind, layer.scale = ACL_STAGE_DEQUANTIZE, <const float*>self._keep(scale)
        layer.zero_point = <const int32_t*>self._keep(zero_point)
        if offset is not None:
            self._set_terms(np.vstack([self.float_weight.T, offset]))
        product_init(&product, UINT8, matrix.packed.element)
        product.k = matrix.packed.k
        zeros = extremes_of(layer.zero_point, matrix.packed.n if layer.zero_point else 0, 4)
        layer.wide = needs_wide(&product, range_of(UINT8), zeros, Extremes(0, 0))

    def run(self, x, out, threads):
        cdef Options options = plain_options(checked_threads("threads", threads), True)
        cdef Py_ssize_t inputs = self.layer.packed.k, outputs = self.layer.packed.n
        cdef bint is_ready = cnp.PyArray_CheckExact(x) and cnp.PyArray_ISFLOAT(x)
        cdef cnp.ndarray real = x if is_ready else _values.float_array("x", x)
        if real.ndim == 0 or real.shape[real.ndim - 1] != inputs:
            raise ValueError(f"x must end in an axis of length {inputs}, not shape {(<object>real).shape}")
        cdef cnp.ndarray result = _new_result(real, outputs) if out is None else _checked_result(out, real, outputs)
        cdef Floats target = _rows_of(result, SINGLE)
        if target.axes:
            _slabs.copy_into(result, self.run(real, None, threads))
            return out
        cdef int type = _float_type(real)
        if type == OTHER_TYPE or (out is not None and overlap(real, result)):
            real, type = _slabs.copied(real, np.float32), SINGLE
        cdef Floats rows = _rows_of(real, type)
        cdef Status status = run_layer_releasing_gil(
            &self.layer, &rows, View(result.data, target.row_stride, target.col_stride), &options
        )
        if status == NOT_FINITE:
            raise refusal("x", real)
        raise_for(status)
        return result if out is None else out


def rotate_rows(float[:, ::1] real, const float[::1] factors, int run):
    """In place."""
    cdef acl_rotation rotation = acl_rotation(NULL, NULL, &factors[0], real.shape[1], run)
    cdef Py_ssize_t row
    with StandardFloats(), nogil:
        for row in range(real.shape[0]):
            rotation.source, rotation.to = <const char*>&real[row, 0], &real[row, 0]
            machine().isa.loops.rotate(&rotation)


def unpack_columns(PackedMatrix matrix not None, const Py_ssize_t[::1] columns):
    """Those columns of an 8-bit matrix, which must exist, as rows."""
    cdef cnp.ndarray lines = np.empty((columns.shape[0], matrix.packed.k), matrix.dtype)
    cdef char* data = lines.data
    cdef Py_ssize_t i
    with nogil:
        for i in range(columns.shape[0]):
            unpack_column(&matrix.packed, columns[i], data + i * matrix.packed.k)
    return lines
