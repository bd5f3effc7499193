"""The compiled side of a Linear: it holds the engine's Layer, and checks each call's arrays."""

import numpy as np

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t

from acl_py._bind._arguments cimport set_activation
from acl_py._bind._arrays cimport overlap
from acl_py._bind._float_arrays cimport OTHER_TYPE, are_finite, as_float32_output, float_type, new_float32, rows_of
from acl_py._bind._packed_matrix cimport PackedMatrix
from acl_py._engine._floats cimport SINGLE, Floats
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
from acl_py._ukernels._aligned import aligned, whole_lines_of
from acl_py.runtime._floats import StandardFloats

cnp.import_array()


cdef cnp.ndarray _result_for(cnp.ndarray x, Py_ssize_t outputs, out):
    cdef cnp.npy_intp[<int>MAX_AXES] shape
    cdef int axis
    for axis in range(x.ndim):
        shape[axis] = x.shape[axis] if axis + 1 < x.ndim else outputs
    return new_float32(x.ndim, shape) if out is None else as_float32_output("out", out, x.ndim, shape)


cdef _aligned_rows(Py_ssize_t rows, Py_ssize_t cols):
    """Float32 zeros, with each row starting a cache line."""
    return aligned(np.zeros, (rows, whole_lines_of(cols)), np.float32)


def refusal(str name, x):
    """The error for floats that could not be rounded."""
    if are_finite(x):
        return ValueError(f"the range of {name} overflows float32")
    return ValueError(f"{name} holds NaN or infinity in float32, which cannot be quantized")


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
        if transform.factors is not None:
            factors = _aligned_rows(1, len(transform.factors))
            factors[0, :len(transform.factors)] = transform.factors
            self.layer.input_factors = <const float*>self._keep(factors)
        self.layer.rotation_size = transform.run
        self.layer.float_columns = <const int32_t*>self._keep(transform.float_columns)
        self.layer.float_count = len(transform.float_columns)
        self._set_terms(float_weight.T)

    cdef const void* _keep(self, array) except? NULL:
        self._owners.append(array)
        return NULL if array is None else (<cnp.ndarray?>array).data

    cdef int _set_terms(self, factors) except -1:
        terms, outputs = factors.shape
        padded = _aligned_rows(terms, outputs + ACL_MERGE_OVERREAD)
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
        cdef cnp.ndarray result = _result_for(real, outputs, out)
        cdef Floats target = rows_of(result, SINGLE)
        if target.axes:
            _slabs.copy_into(result, self.run(real, None, threads))
            return out
        cdef int type = float_type(real)
        if type == OTHER_TYPE or (out is not None and overlap(real, result)):
            real, type = _slabs.copied(real, np.float32), SINGLE
        cdef Floats rows = rows_of(real, type)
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
