"""Checks the arguments of a product and turns them into a Product. Nothing is written here."""

import numbers
from types import SimpleNamespace

import numpy as np

cimport cython
from libc.math cimport isfinite
from libc.stdint cimport INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN, int32_t

from acl_py._ukernels._contract cimport ACL_STAGE_DEQUANTIZE, ACL_STAGE_GEMMLOWP, ACL_STAGE_ONNX, ACL_STAGE_RUY
from acl_py._bind._arrays cimport (
    as_array,
    as_output,
    check_apart,
    element_of,
    overlap,
    set_batch_shape,
    set_batch_strides,
)
from acl_py._bind._packed_matrix cimport PackedMatrix
from acl_py._engine._product cimport (
    A,
    A_ZERO,
    B,
    B_ZERO,
    BIAS,
    COL_BIAS,
    COL_SCALE,
    FLOAT32,
    MULTIPLIER,
    OUT,
    ROW_SCALE,
    SHIFT,
    Element,
    View,
    constant_view,
    largest_difference,
    lowest_of,
    may_leave_int32,
    product_init,
)
from acl_py.runtime._integers cimport checked_integer

from acl_py._bind import _values
from acl_py._bind._stages import Dequantize, Requantize

cnp.import_array()

cdef object _INT32 = np.dtype(np.int32), _INT64 = np.dtype(np.int64)
cdef dict _ROUNDINGS = {"onnx": ACL_STAGE_ONNX, "gemmlowp": ACL_STAGE_GEMMLOWP, "ruy": ACL_STAGE_RUY}


cdef tuple _shape(const cnp.npy_intp* lengths, int ndim):
    return tuple([lengths[axis] for axis in range(ndim)])


cdef inline bint _is_plain(cnp.ndarray array, int kind) noexcept:
    return cnp.PyArray_TYPE(array) == kind and cnp.PyArray_ISCARRAY_RO(array) and cnp.PyArray_ISNOTSWAPPED(array)


cdef (int64_t, int64_t) _extremes(cnp.ndarray array) noexcept:
    cdef const int32_t* values = <int32_t*>array.data
    cdef Py_ssize_t count = cnp.PyArray_SIZE(array), i
    cdef int32_t low = values[0] if count else 0, high = low
    for i in range(count):
        low, high = min(low, values[i]), max(high, values[i])
    return low, high


cdef float _real(str name, value) except? -1:
    if type(value) is not float and (isinstance(value, bool) or not isinstance(value, numbers.Real)):
        raise TypeError(f"{name} must be a real number, not {type(value).__name__}")
    cdef float number = value if type(value) is float else _values.as_float(name, value)
    if not isfinite(number):
        raise ValueError(f"{name} must be finite in float32, not {value}")
    return number


cdef Arguments new_arguments(str out_name, bint copies_overlap):
    cdef Arguments arguments = Arguments.__new__(Arguments)
    arguments.arrays = [None] * <int>OPERANDS
    arguments.out_name, arguments.copies_overlap = out_name, copies_overlap
    return arguments


@cython.final
@cython.no_gc
@cython.freelist(4)
@cython.auto_pickle(False)
cdef class Arguments:
    """Call bind_matrices first, then bind the parameters, and bind_result last."""

    cdef cnp.ndarray _apart(self, str name, cnp.ndarray array):
        out = self.arrays[<int>OUT]
        if out is None or self.is_dry or not overlap(array, <cnp.ndarray>out):
            return array
        if self.copies_overlap:
            return array.copy("K")
        check_apart(self.out_name, out, name, array)
        return array

    cdef void _set_batch_strides(self, int operand, cnp.ndarray array, int ndim) noexcept:
        set_batch_strides(&self.product, operand, self.batch_ndim, self.result_shape, ndim, array.shape, array.strides)

    cdef int bind_matrices(self, a, b, out, bint integer, bint floating) except -1:
        cdef Product* product = &self.product
        cdef cnp.ndarray left, right
        if out is not None:
            self.arrays[<int>OUT] = as_array(self.out_name, out) if self.is_dry else as_output(self.out_name, out)
        if isinstance(a, PackedMatrix):
            raise TypeError("a must be a plain array: only b can be a PackedMatrix")
        left = self._apart("a", as_array("a", a))
        if isinstance(b, PackedMatrix) and b.ndim:
            self.packed, right = b, (<PackedMatrix>b).outline
        else:
            right = self._apart("b", as_array("b", b))
        if self.b_skips_last_batch_axis:
            right = (<object>right)[..., None, :, :]
        self.arrays[<int>A], self.arrays[<int>B] = left, right
        cdef Element element = <Element>element_of("a", left, integer, floating)
        product_init(product, element, <Element>element_of("b", right, element != FLOAT32, element == FLOAT32))
        if left.ndim == 0 or right.ndim == 0:
            raise ValueError(f"{'a' if left.ndim == 0 else 'b'} must have at least one axis")

        self.has_rows, self.has_cols = left.ndim > 1, right.ndim > 1
        cdef int a_batch = left.ndim - 1 - self.has_rows, b_batch = right.ndim - 1 - self.has_cols, axis
        product.m, product.k = left.shape[a_batch] if self.has_rows else 1, left.shape[left.ndim - 1]
        product.n = right.shape[b_batch + 1] if self.has_cols else 1
        if right.shape[b_batch] != product.k:
            raise ValueError(f"a of shape {_shape(left.shape, left.ndim)} has K = {product.k}, but b of shape "
                             f"{_shape(right.shape, right.ndim)} has K = {right.shape[b_batch]}")
        cdef cnp.npy_intp from_a, from_b
        self.batch_ndim = max(a_batch, b_batch)
        for axis in range(self.batch_ndim):
            from_a = left.shape[a_batch - 1 - axis] if axis < a_batch else 1
            from_b = right.shape[b_batch - 1 - axis] if axis < b_batch else 1
            if from_a != from_b and from_a != 1 and from_b != 1:
                raise ValueError(f"the batch axes of a {_shape(left.shape, a_batch)} and of b "
                                 f"{_shape(right.shape, b_batch)} do not broadcast")
            self.result_shape[self.batch_ndim - 1 - axis] = from_b if from_a == 1 else from_a
        self.result_ndim = self.batch_ndim + self.has_rows + self.has_cols
        if self.has_rows:
            self.result_shape[self.batch_ndim] = product.m
        if self.has_cols:
            self.result_shape[self.result_ndim - 1] = product.n

        set_batch_shape(product, self.batch_ndim, self.result_shape)
        product.views.of[<int>A] = View(left.data, left.strides[a_batch], left.strides[left.ndim - 1])
        product.views.of[<int>B] = View(right.data, right.strides[b_batch], right.strides[right.ndim - 1])
        if self.packed is not None:
            product.packed = &(<PackedMatrix>b).packed
            product.views.of[<int>B].data = product.packed.data
        self._set_batch_strides(A, left, a_batch)
        self._set_batch_strides(B, right, b_batch)
        return 0

    cdef int _bind_parameter(self, int operand, str name, cnp.ndarray array) except -1:
        cdef bint per_row = operand == A_ZERO or operand == ROW_SCALE
        cdef Py_ssize_t wanted = self.product.m if per_row else self.product.n
        cdef int ndim = array.ndim, own_batch = max(ndim - 2, 0), along = ndim - 1 - (per_row and ndim > 1), axis
        self.arrays[operand] = array = self._apart(name, array)
        self.product.views.of[operand] = constant_view(array.data)
        if cnp.PyArray_SIZE(array) == 1:
            return 0
        cdef bint fits = array.shape[along] == wanted or array.shape[along] == 1
        fits = fits and own_batch <= self.batch_ndim and (ndim == 1 or array.shape[ndim - 2 + per_row] == 1)
        for axis in range(own_batch if fits else 0):
            fits &= array.shape[axis] == 1 or array.shape[axis] == self.result_shape[self.batch_ndim - own_batch + axis]
        if not fits:
            full = _shape(self.result_shape, self.batch_ndim) + (wanted if per_row else 1, 1 if per_row else wanted)
            raise ValueError(f"{name} must be a scalar, have length {wanted} (one per {'row' if per_row else 'column'})"
                             f" or broadcast to {full}, but has shape {_shape(array.shape, ndim)}")
        if array.shape[along] > 1 and per_row:
            self.product.views.of[operand].row_stride = array.strides[along]
        elif array.shape[along] > 1:
            self.product.views.of[operand].col_stride = array.strides[along]
        self._set_batch_strides(operand, array, own_batch)
        return 0

    cdef int bind_integers(self, int operand, str name, value, int64_t low, int64_t high) except -1:
        cdef cnp.ndarray array
        cdef int64_t lowest, highest
        cdef int size = 4
        if type(value) is int:
            self.scalars[operand] = lowest = highest = checked_integer(name, value, low, high)
            self.product.views.of[operand], size = constant_view(&self.scalars[operand]), 8
        else:
            array = as_array(name, value)
            if _is_plain(array, cnp.NPY_INT32):
                lowest, highest = _extremes(array)
            elif cnp.PyArray_ISINTEGER(array) and cnp.PyArray_ITEMSIZE(array) < 4:
                array = cnp.PyArray_FROM_OTF(array, cnp.NPY_INT32, cnp.NPY_ARRAY_CARRAY)
                lowest, highest = _extremes(array)
            else:
                array, size = _values.checked_integers(name, array, low, high, _INT64), 8
                lowest, highest = (array.min(), array.max()) if cnp.PyArray_SIZE(array) else (0, 0)
            if lowest < low or highest > high:
                raise ValueError(f"{name} must be from {low} to {high}, but holds "
                                 f"{lowest if lowest < low else highest}")
            self._bind_parameter(operand, name, array)
        self.lowest[operand], self.highest[operand] = lowest, highest
        if operand == BIAS:
            self.product.bias_size = size
        return 0

    cdef int bind_floats(self, int operand, str name, value) except -1:
        cdef cnp.ndarray array = as_array(name, value)
        if not _is_plain(array, cnp.NPY_FLOAT32):
            if not isinstance(value, (int, float, list, tuple)):
                element_of(name, array, False, True)
            array = _values.frozen(_values.real_array(name, array), np.float32)
        return self._bind_parameter(operand, name, array)

    cdef int bind_factors(self, alpha, beta) except -1:
        if self.product.a_element == FLOAT32:
            (<float*>&self.scalars[<int>ROW_SCALE])[0] = _real("alpha", alpha)
            self.product.views.of[<int>ROW_SCALE] = constant_view(&self.scalars[<int>ROW_SCALE])
            self.product.float_beta = _real("beta", beta)
        else:
            self.product.alpha = checked_integer("alpha", alpha, INT32_MIN, INT32_MAX)
            self.product.beta = checked_integer("beta", beta, INT32_MIN, INT32_MAX)
        return 0

    cdef int bind_activation(self, activation) except -1:
        if activation is not None:
            self.product.float_low, self.product.float_high = _values.activation_bounds(activation)
        return 0

    cdef int check_result(self, dtype) except -1:
        if self.arrays[<int>OUT] is None:
            return 0
        cdef cnp.ndarray out = <cnp.ndarray>self.arrays[<int>OUT]
        if <object>out.descr is not dtype and out.dtype != dtype:
            raise TypeError(f"{self.out_name} must have dtype {dtype}, not {out.dtype}")
        if out.ndim != self.result_ndim or not cnp.PyArray_CompareLists(out.shape, self.result_shape, out.ndim):
            raise ValueError(f"{self.out_name} must have shape {_shape(self.result_shape, self.result_ndim)}, "
                             f"not {_shape(out.shape, out.ndim)}")
        return 0

    cdef object bind_result(self, dtype):
        """Check the array given for the result, or make one, and return it."""
        cdef cnp.ndarray out = <cnp.ndarray>self.arrays[<int>OUT]
        self.check_result(dtype)
        if out is None:
            try:
                out = cnp.PyArray_EMPTY(self.result_ndim, self.result_shape, (<cnp.dtype>dtype).type_num, False)
            except ValueError:
                raise MemoryError(f"a result of shape {_shape(self.result_shape, self.result_ndim)} "
                                  "is too large to hold") from None
            self.arrays[<int>OUT] = out
        self.product.out_size = cnp.PyArray_ITEMSIZE(out)
        self.product.views.of[<int>OUT] = View(out.data, out.strides[self.batch_ndim] if self.has_rows else 0,
                                               out.strides[out.ndim - 1] if self.has_cols else 0)
        self._set_batch_strides(OUT, out, self.batch_ndim)
        return out


cdef object _bind_stage(Arguments arguments, stage):
    cdef Product* product = &arguments.product
    if isinstance(stage, Dequantize):
        product.stage = ACL_STAGE_DEQUANTIZE
        product.float_low, product.float_high = stage._bounds
        arguments.bind_floats(ROW_SCALE, "a_scale", stage.a_scale)
        arguments.bind_floats(COL_SCALE, "b_scale", stage.b_scale)
        if stage.bias is not None:
            arguments.bind_floats(COL_BIAS, "the stage's bias", stage.bias)
    elif isinstance(stage, Requantize):
        product.stage, product.zero_point = _ROUNDINGS[stage.rounding], stage.zero_point
        product.low, product.high = stage._bounds
        if product.stage == ACL_STAGE_ONNX:
            arguments.bind_floats(COL_SCALE, "scale", stage.scale)
        else:
            from_scale = stage.scale is not None
            arguments._bind_parameter(MULTIPLIER, "scale" if from_scale else "multiplier", stage.multiplier)
            arguments._bind_parameter(SHIFT, "scale" if from_scale else "shift", stage.shift)
    else:
        raise TypeError(f"stage must be a Requantize, a Dequantize or None, not {type(stage).__name__}")
    return stage.dtype


cdef object bind_matmul(Arguments arguments, a, b, a_zero_point, b_zero_point, bias, stage, dtype, out, accumulate):
    """Bind all but the result, and return its dtype."""
    cdef Product* product = &arguments.product
    arguments.bind_matrices(a, b, out, True, False)
    cdef int a_low = lowest_of(product.a_element), b_low = lowest_of(product.b_element)
    if type(a_zero_point) is not int or a_zero_point:
        arguments.bind_integers(A_ZERO, "a_zero_point", a_zero_point, a_low, a_low + 255)
    if type(b_zero_point) is not int or b_zero_point:
        arguments.bind_integers(B_ZERO, "b_zero_point", b_zero_point, b_low, b_low + 255)
    if bias is not None:
        arguments.bind_integers(BIAS, "bias", bias, INT64_MIN, INT64_MAX)
    if accumulate is not False and not isinstance(accumulate, (int, np.bool_)):
        raise TypeError(f"accumulate must be True or False, not {type(accumulate).__name__}")
    if accumulate:
        if out is None or stage is not None:
            raise ValueError("accumulate=True needs out" if stage is None else "stage excludes accumulate=True")
        product.beta = 1

    if stage is not None:
        if dtype is not None:
            raise ValueError("stage excludes dtype: the stage decides the result's type")
        dtype = _bind_stage(arguments, stage)
    elif dtype is not None:
        dtype = _values.checked_dtype("dtype", dtype, ("int32", "int64"))
    elif out is None or cnp.PyArray_TYPE(<cnp.ndarray>arguments.arrays[<int>OUT]) == cnp.NPY_INT32:
        dtype = _INT32
    else:
        dtype = _values.checked_dtype("the dtype of out", arguments.arrays[<int>OUT].dtype, ("int32", "int64"))

    product.wide = (<cnp.dtype>dtype).itemsize == 8 or (not product.beta and may_leave_int32(
        product.k,
        largest_difference(product.a_element, arguments.lowest[<int>A_ZERO], arguments.highest[<int>A_ZERO]),
        largest_difference(product.b_element, arguments.lowest[<int>B_ZERO], arguments.highest[<int>B_ZERO]),
        max(-<double>arguments.lowest[<int>BIAS], <double>arguments.highest[<int>BIAS]),
    ))
    return dtype


def _stand_in(value):
    """An array of the shape and dtype of `value`, wherever that lives, which holds one element."""
    if not isinstance(getattr(value, "dtype", None), np.dtype) or isinstance(value, (np.ndarray, PackedMatrix)):
        return value
    return np.broadcast_to(np.zeros((), value.dtype), tuple(value.shape))


def _spread(Arguments arguments, int operand, dtype, default=None):
    array = arguments.arrays[operand]
    if array is None:
        return None if default is None else np.array([[default]], dtype)
    if array.size == 1 or array.ndim == 1:
        array = array.reshape((-1, 1) if operand == A_ZERO or operand == ROW_SCALE else (1, -1))
    return array.astype(dtype, copy=False)


def describe_matmul(a, b, *, a_zero_point=0, b_zero_point=0, bias=None, stage=None, dtype=None, out=None,
                    accumulate=False):
    """Check `matmul`'s arguments for another back end. Of `a`, `b` and `out` only shape and dtype count.

    The parameters come back with at least two axes, broadcasting to (..., M, 1) or (..., 1, N), or as None
    where unused. `wide` is whether a sum could leave int32, or the result is int64.
    """
    cdef Arguments arguments = new_arguments("out", True)
    arguments.is_dry = True
    dtype = bind_matmul(arguments, _stand_in(a), _stand_in(b), a_zero_point, b_zero_point, bias, stage, dtype,
                        _stand_in(out), accumulate)
    if out is not None and _stand_in(out) is out:
        as_output("out", out)
    arguments.check_result(dtype)
    return SimpleNamespace(
        m=arguments.product.m,
        n=arguments.product.n,
        k=arguments.product.k,
        batch_shape=_shape(arguments.result_shape, arguments.batch_ndim),
        result_shape=_shape(arguments.result_shape, arguments.result_ndim),
        result_dtype=dtype,
        wide=arguments.product.wide,
        a_zero_point=_spread(arguments, A_ZERO, np.int32, arguments.scalars[<int>A_ZERO]),
        b_zero_point=_spread(arguments, B_ZERO, np.int32, arguments.scalars[<int>B_ZERO]),
        bias=_spread(arguments, BIAS, np.int64, None if bias is None else arguments.scalars[<int>BIAS]),
        row_scale=_spread(arguments, ROW_SCALE, np.float32),
        col_scale=_spread(arguments, COL_SCALE, np.float32),
        col_bias=_spread(arguments, COL_BIAS, np.float32),
        multiplier=_spread(arguments, MULTIPLIER, np.int32),
        shift=_spread(arguments, SHIFT, np.int32),
    )
