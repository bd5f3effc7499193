"""`conv`."""

import numpy as np

cimport numpy as cnp

from acl_py._bind._arguments cimport Arguments, bind_matmul, new_arguments
from acl_py._bind._arrays cimport as_operand, as_output, dtype_of, element_of, overlap
from acl_py._engine._product cimport A_ZERO, B_ZERO, BIAS, Element, Product
from acl_py._engine._rules cimport Extremes, needs_wide, range_of
from acl_py._engine._run cimport Options, plain_options
from acl_py._engine.conv._convolution cimport Convolution, Filters, patch_size
from acl_py._engine.conv._exact cimport has_empty_result, run_convolution
from acl_py.functions._conv._filters cimport PackedFilters, checked_packed, describe_filters, fill_filters
from acl_py.functions._conv._geometry cimport (
    Settings,
    describe_input,
    describe_result,
    is_worth_releasing_gil,
    read_settings,
    result_for,
)
from acl_py.runtime._status cimport OVERFLOW, Status, raise_for
from acl_py.runtime._threads cimport checked_threads

from acl_py._bind import _slabs, _values

cnp.import_array()


cdef object _stand_in(Py_ssize_t rows, Py_ssize_t cols, Element element):
    """A matrix of which only the shape and the type count."""
    return np.ndarray((rows, cols), dtype_of(element), b"\0", 0, (0, 0))


cdef object _bind_terms(
    Arguments arguments, Py_ssize_t images, Element element, const Filters* filters, x_zero_point, w_zero_point, bias,
    stage, dtype
):
    """They are those of a product with a row for each image and a column for each output. Returns the dtype."""
    cdef Product* terms = &arguments.product
    cdef const Extremes* extremes = arguments.extremes
    dtype = bind_matmul(arguments, _stand_in(images, 1, element), _stand_in(1, filters.outputs, filters.element), 0, 0,
                        bias, stage, dtype, None, False)
    arguments.bind_integers(A_ZERO, "x_zero_point", x_zero_point, range_of(element))
    arguments.bind_integers(B_ZERO, "w_zero_point", w_zero_point, range_of(filters.element))
    terms.k = patch_size(filters)
    terms.wide = needs_wide(terms, extremes[<int>A_ZERO], extremes[<int>B_ZERO], extremes[<int>BIAS])
    return dtype


cdef bint _overlaps_any(cnp.ndarray result, list inputs) except -1:
    for array in inputs:
        if array is not None and overlap(result, <cnp.ndarray>array):
            return True
    return False


cdef int _run(const Convolution* convolution, const Options* options, bint has_stage) except -1:
    cdef Status status
    if is_worth_releasing_gil(convolution):
        with nogil:
            status = run_convolution(convolution, options)
    else:
        status = run_convolution(convolution, options)
    if status == OVERFLOW and has_stage:
        raise OverflowError("a sum of the convolution, bias included, does not fit the integer type that the stage "
                            "takes: int32 for Requantize, int64 for Dequantize")
    return raise_for(status)


def conv(x, w, *, stride=1, padding=0, dilation=1, groups=1, x_zero_point=0, w_zero_point=0, bias=None, stage=None,
         dtype=None, out=None, threads=None):
    """Convolve `x - x_zero_point` with `w - w_zero_point` and add `bias`, exactly. The kernel is not flipped.

    `x` is `(batch, *space, in)` and `w` is `(out, *kernel, in // groups)`, or `PackedFilters`. Both are int8 or uint8,
    with one or two axes of space. `padding` is an integer, an integer or (before, after) pair for each axis, "same" or
    "valid", and stands for the zero point. `w_zero_point`, `bias` and a stage's parameters may have a value for each
    output channel; `x_zero_point` and `Dequantize`'s `a_scale` may have one for each image. The result is
    `(batch, *space, out)`, of the type that `matmul` would give. A value that does not fit raises OverflowError.
    """
    cdef Options options = plain_options(checked_threads("threads", threads), True)
    cdef cnp.ndarray images = as_operand("x", x)
    cdef Element element = <Element>element_of("x", images, True, False)
    cdef PackedFilters packed
    if isinstance(w, PackedFilters):
        packed = checked_packed(w, groups)
    else:
        w = as_operand("w", w)
        packed = describe_filters("w", w, groups)

    cdef Settings settings
    cdef Convolution convolution
    read_settings(&settings, len(packed.plain_shape) - 2, stride, padding, dilation)
    shape = describe_input(&convolution, images, &packed.filters, &settings, "w")
    if out is not None and stage is None and dtype is None:
        dtype = _values.checked_dtype("the dtype of out", as_output("out", out).dtype, ("int32", "int64"))
    cdef Arguments arguments = new_arguments("out", True)
    dtype = _bind_terms(arguments, convolution.images, element, &packed.filters, x_zero_point, w_zero_point, bias,
                        stage, dtype)
    convolution.terms = &arguments.product

    cdef cnp.ndarray result = result_for(shape, dtype, out)
    cdef cnp.ndarray written = result
    if has_empty_result(&convolution):
        return result if out is None else out
    if packed.values is None:
        fill_filters(packed, w, threads)
    cdef bint overlaps = out is not None and _overlaps_any(result, [images, *arguments.arrays])
    if overlaps or not describe_result(&convolution, result):
        written = result_for(shape, dtype, None)
        describe_result(&convolution, written)
    _run(&convolution, &options, stage is not None)
    if written is not result:
        _slabs.copy_into(result, written)
    return result if out is None else out
