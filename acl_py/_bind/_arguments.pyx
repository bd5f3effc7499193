"""Checks the arguments of a product and turns them into a Product. Nothing is written here."""

from types import SimpleNamespace

import numpy as np

cimport cython
from libc.math cimport isfinite
from libc.stdint cimport INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN

from acl_py._bind._arrays cimport (
    as_array,
    as_operand,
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
    TRAITS,
    Element,
    View,
    constant_view,
    is_per_row,
    parameter_view,
    product_init,
)
from acl_py._engine._rules cimport (
    extremes_of,
    is_within,
    needs_wide,
    range_of,
    set_accumulate,
    set_dequantize,
    set_requantize,
)
from acl_py._engine._run cimport run_releasing_gil
from acl_py._ukernels._contract cimport (
    ACL_STAGE_GEMMLOWP,
    ACL_STAGE_INTEGER,
    ACL_STAGE_ONNX,
    ACL_STAGE_RUY,
    ACL_STAGE_TWICE_UP,
    acl_curve,
    acl_stage,
)
from acl_py._ukernels._float_mode cimport narrowed
from acl_py.runtime._integers cimport checked_integer
from acl_py.runtime._status cimport OVERFLOW, Status, raise_for

from acl_py._bind import _curves, _values
from acl_py._bind._stages import Dequantize, Requantize

cnp.import_array()

cdef object _INT32 = np.dtype(np.int32), _INT64 = np.dtype(np.int64)
cdef dict _ROUNDINGS = {
    "onnx": ACL_STAGE_ONNX, "gemmlowp": ACL_STAGE_GEMMLOWP, "ruy": ACL_STAGE_RUY, "twice_up": ACL_STAGE_TWICE_UP
}


cdef tuple _shape(const cnp.npy_intp* lengths, int ndim):
    return tuple([lengths[axis] for axis in range(ndim)])


cdef inline bint _is_plain(cnp.ndarray array, int kind) noexcept:
    return cnp.PyArray_TYPE(array) == kind and cnp.PyArray_ISCARRAY_RO(array) and cnp.PyArray_ISNOTSWAPPED(array)


cdef inline int _axis_along(int operand, int ndim) noexcept:
    """Of a parameter's array: the one that follows the result's rows, or its columns."""
    return ndim - 1 - (is_per_row(operand) and ndim > 1)


cdef float _real(str name, value) except? -1:
    if isinstance(value, bool):
        raise TypeError(f"{name} must be a real number, not bool")
    cdef float number = narrowed(value if type(value) is float else _values.as_float(name, value))
    if not isfinite(number):
        raise ValueError(f"{name} must be finite in float32, not {value}")
    return number


cdef str _overflow_message(const acl_stage* stage, bint has_out):
    if stage.kind != ACL_STAGE_INTEGER:
        return ("a sum of the product, bias included, does not fit the integer type that the stage takes: "
                "int32 for Requantize, int64 for Dequantize")
    what = "adding the product to out gives a value that" if stage.is_checked else "a value of the product"
    if stage.out_size == 8:
        return f"{what} does not fit int64"
    return f"{what} does not fit int32; such sums need {'an int64 out' if has_out else 'dtype=np.int64'}"


cdef const acl_curve* _curve_of(activation) except? NULL:
    curve = _curves.CURVES.get(activation) if isinstance(activation, str) else None
    return NULL if curve is None else <acl_curve*>(<cnp.ndarray>curve).data


cdef int set_activation(acl_stage* stage, activation) except -1:
    low, high = _values.activation_bounds(activation)
    stage.float_low, stage.float_high = narrowed(low), narrowed(high)
    stage.curve = _curve_of(activation)
    return 0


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
        self.has_out = out is not None
        if self.has_out:
            self.arrays[<int>OUT] = as_array(self.out_name, out) if self.is_dry else as_output(self.out_name, out)
        if isinstance(a, PackedMatrix):
            raise TypeError("a must be a plain array: only b can be a PackedMatrix")
        left = as_operand("a", a)
        if isinstance(b, PackedMatrix) and b.ndim:
            self.packed, right = b, (<PackedMatrix>b).outline
        else:
            right = as_operand("b", b)
        if self.b_skips_last_batch_axis:
            right = (<object>right)[..., None, :, :]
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
        left, right = self._apart("a", left), self._apart("b", right) if self.packed is None else right
        self.arrays[<int>A], self.arrays[<int>B] = left, right
        product.views.of[<int>A] = View(left.data, left.strides[a_batch], left.strides[left.ndim - 1])
        product.views.of[<int>B] = View(right.data, right.strides[b_batch], right.strides[right.ndim - 1])
        if self.packed is not None:
            product.packed = &(<PackedMatrix>b).packed
            product.views.of[<int>B].data = product.packed.data
        self._set_batch_strides(A, left, a_batch)
        self._set_batch_strides(B, right, b_batch)
        return 0

    cdef int _check_shape(self, int operand, str name, cnp.ndarray array) except -1:
        if cnp.PyArray_SIZE(array) == 1:
            return 0
        cdef bint per_row = is_per_row(operand)
        cdef Py_ssize_t wanted = self.product.m if per_row else self.product.n
        cdef int ndim = array.ndim, own_batch = max(ndim - 2, 0), along = _axis_along(operand, ndim), axis
        cdef bint fits = array.shape[along] == wanted or array.shape[along] == 1
        fits = fits and own_batch <= self.batch_ndim and (ndim == 1 or array.shape[ndim - 2 + per_row] == 1)
        for axis in range(own_batch if fits else 0):
            fits &= array.shape[axis] == 1 or array.shape[axis] == self.result_shape[self.batch_ndim - own_batch + axis]
        if not fits:
            full = _shape(self.result_shape, self.batch_ndim) + (wanted if per_row else 1, 1 if per_row else wanted)
            raise ValueError(f"{name} must be a scalar, have length {wanted} (one per {'row' if per_row else 'column'})"
                             f" or broadcast to {full}, but has shape {_shape(array.shape, ndim)}")
        return 0

    cdef int _bind_parameter(self, int operand, str name, cnp.ndarray array) except -1:
        """Its shape has been checked."""
        cdef int along = _axis_along(operand, array.ndim)
        self.arrays[operand] = array = self._apart(name, array)
        self.product.views.of[operand] = parameter_view(
            operand, array.data, array.strides[along] if array.ndim and array.shape[along] > 1 else 0
        )
        self._set_batch_strides(operand, array, max(array.ndim - 2, 0))
        return 0

    cdef int bind_integers(self, int operand, str name, value, Extremes allowed) except -1:
        cdef cnp.ndarray array
        cdef Extremes seen
        cdef int size = 8
        if type(value) is int:
            self.scalars[operand] = checked_integer(name, value, allowed.lowest, allowed.highest)
            seen.lowest = seen.highest = self.scalars[operand]
            self.product.views.of[operand] = constant_view(&self.scalars[operand])
        else:
            array = as_array(name, value)
            self._check_shape(operand, name, array)
            if cnp.PyArray_ISINTEGER(array) and cnp.PyArray_ITEMSIZE(array) < 4:
                array = cnp.PyArray_FROM_OTF(array, cnp.NPY_INT32, cnp.NPY_ARRAY_CARRAY)
            elif not _is_plain(array, cnp.NPY_INT32) and not _is_plain(array, cnp.NPY_INT64):
                array = _values.checked_integers(name, array, allowed.lowest, allowed.highest, _INT64)
            size = cnp.PyArray_ITEMSIZE(array)
            seen = extremes_of(array.data, cnp.PyArray_SIZE(array), size)
            if not is_within(seen, allowed):
                raise ValueError(f"{name} must be from {allowed.lowest} to {allowed.highest}, but holds "
                                 f"{seen.lowest if seen.lowest < allowed.lowest else seen.highest}")
            self._bind_parameter(operand, name, array)
        self.extremes[operand] = seen
        if operand == BIAS:
            self.product.bias_size = size
        return 0

    cdef int bind_floats(self, int operand, str name, value) except -1:
        cdef cnp.ndarray array = as_array(name, value)
        self._check_shape(operand, name, array)
        if not _is_plain(array, cnp.NPY_FLOAT32):
            if not isinstance(value, (int, float, list, tuple)):
                element_of(name, array, False, True)
            array = _values.frozen(_values.real_array(name, array), np.float32)
        return self._bind_parameter(operand, name, array)

    cdef int bind_factors(self, alpha, beta) except -1:
        if self.product.a_element == FLOAT32:
            (<float*>&self.scalars[<int>ROW_SCALE])[0] = _real("alpha", alpha)
            self.product.views.of[<int>ROW_SCALE] = constant_view(&self.scalars[<int>ROW_SCALE])
            self.product.stage.float_beta = _real("beta", beta)
        else:
            self.product.stage.alpha = checked_integer("alpha", alpha, INT32_MIN, INT32_MAX)
            self.product.stage.beta = checked_integer("beta", beta, INT32_MIN, INT32_MAX)
        return 0

    cdef int bind_activation(self, activation) except -1:
        if activation is not None:
            set_activation(&self.product.stage, activation)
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
        self.product.stage.out_size = cnp.PyArray_ITEMSIZE(out)
        self.product.views.of[<int>OUT] = View(out.data, out.strides[self.batch_ndim] if self.has_rows else 0,
                                               out.strides[out.ndim - 1] if self.has_cols else 0)
        self._set_batch_strides(OUT, out, self.batch_ndim)
        return out

    cdef int run(self, const Options* options) except -1:
        """Only once."""
        cdef Status status = run_releasing_gil(&self.product, options)
        if status == OVERFLOW:
            raise OverflowError(_overflow_message(&self.product.stage, self.has_out))
        return raise_for(status)


cdef object _bind_stage(Arguments arguments, stage):
    cdef acl_stage* bound = &arguments.product.stage
    if isinstance(stage, Dequantize):
        set_dequantize(bound, narrowed(stage._bounds[0]), narrowed(stage._bounds[1]))
        bound.curve = _curve_of(stage.activation)
        arguments.bind_floats(ROW_SCALE, "a_scale", stage.a_scale)
        arguments.bind_floats(COL_SCALE, "b_scale", stage.b_scale)
        if stage.bias is not None:
            arguments.bind_floats(COL_BIAS, "the stage's bias", stage.bias)
    elif isinstance(stage, Requantize):
        set_requantize(bound, _ROUNDINGS[stage.rounding], stage.zero_point, stage._bounds[0], stage._bounds[1])
        if bound.kind == ACL_STAGE_ONNX:
            arguments.bind_floats(COL_SCALE, "scale", stage.scale)
        else:
            _bind_checked(arguments, MULTIPLIER, "multiplier" if stage.scale is None else "scale", stage.multiplier)
            _bind_checked(arguments, SHIFT, "shift" if stage.scale is None else "scale", stage.shift)
    else:
        raise TypeError(f"stage must be a Requantize, a Dequantize or None, not {type(stage).__name__}")
    return stage.dtype


cdef int _bind_checked(Arguments arguments, int operand, str name, cnp.ndarray array) except -1:
    """For values that a stage has checked."""
    arguments._check_shape(operand, name, array)
    return arguments._bind_parameter(operand, name, array)


cdef int _bind_accumulate(acl_stage* bound, accumulate, stage, out) except -1:
    cdef bint is_checked = isinstance(accumulate, str) and accumulate == "checked"
    if not is_checked and not isinstance(accumulate, (int, np.bool_)):
        given = repr(accumulate) if isinstance(accumulate, str) else type(accumulate).__name__
        raise TypeError(f"accumulate must be True, False or 'checked', not {given}")
    if accumulate:
        if out is None or stage is not None:
            given = "accumulate='checked'" if is_checked else "accumulate=True"
            raise ValueError(f"{given} needs out" if stage is None else f"stage excludes {given}")
        set_accumulate(bound, is_checked)
    return 0


cdef object bind_matmul(Arguments arguments, a, b, a_zero_point, b_zero_point, bias, stage, dtype, out, accumulate):
    """Bind all but the result, and return its dtype."""
    cdef Product* product = &arguments.product
    cdef const Extremes* extremes = arguments.extremes
    arguments.bind_matrices(a, b, out, True, False)
    if type(a_zero_point) is not int or a_zero_point:
        arguments.bind_integers(A_ZERO, "a_zero_point", a_zero_point, range_of(product.a_element))
    if type(b_zero_point) is not int or b_zero_point:
        arguments.bind_integers(B_ZERO, "b_zero_point", b_zero_point, range_of(product.b_element))
    if bias is not None:
        arguments.bind_integers(BIAS, "bias", bias, Extremes(INT64_MIN, INT64_MAX))
    if accumulate is not False:
        _bind_accumulate(&product.stage, accumulate, stage, out)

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

    product.stage.out_size = (<cnp.dtype>dtype).itemsize
    product.wide = needs_wide(product, extremes[<int>A_ZERO], extremes[<int>B_ZERO], extremes[<int>BIAS])
    return dtype


def _stand_in(value):
    """An array of the shape and dtype of `value`, wherever that lives, which holds one element."""
    if not isinstance(getattr(value, "dtype", None), np.dtype) or isinstance(value, (np.ndarray, PackedMatrix)):
        return value
    return np.broadcast_to(np.zeros((), value.dtype), tuple(value.shape))


cdef object _spread(Arguments arguments, int operand, bint is_given):
    array, dtype = arguments.arrays[operand], TRAITS[operand].dtype.decode()
    if array is None:
        return np.array([[arguments.scalars[operand]]], dtype) if is_given else None
    if array.size == 1 or array.ndim == 1:
        array = array.reshape((-1, 1) if is_per_row(operand) else (1, -1))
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
        wide=arguments.product.wide or arguments.product.stage.out_size == 8,
        is_checked=arguments.product.stage.is_checked,
        overflow_message=_overflow_message(&arguments.product.stage, out is not None),
        **{
            TRAITS[operand].name.decode(): _spread(
                arguments, operand, operand < BIAS or (operand == BIAS and bias is not None)
            )
            for operand in range(<int>A_ZERO, <int>OPERANDS)
        },
    )


PER_ROW = frozenset([TRAITS[operand].name.decode() for operand in range(<int>OPERANDS) if is_per_row(operand)])
