"""The compiled side of a Conv: it holds the engine's Layer and the settings, and checks each call's arrays."""

import numpy as np

cimport cython
cimport numpy as cnp

from acl_py._bind._arguments cimport set_activation
from acl_py._bind._arrays cimport overlap
from acl_py._bind._float_arrays cimport as_floats, float_type
from acl_py._engine._floats cimport FloatType
from acl_py._engine._layer cimport Layer
from acl_py._engine._product cimport INT8, OUT, UINT8, Product, product_init
from acl_py._engine._rules cimport Extremes, needs_wide, range_of
from acl_py._engine._run cimport Options, plain_options
from acl_py._engine.conv._convolution cimport SAME, Convolution, Sliding, join_axes, patch_size, pixels_out
from acl_py._engine.conv._round_images cimport run_rounding_images
from acl_py._engine.conv._round_patches cimport run_rounding_patches
from acl_py._ukernels._contract cimport ACL_STAGE_DEQUANTIZE
from acl_py.functions._conv._filters cimport PackedFilters, checked_packed
from acl_py.functions._conv._geometry cimport (
    Settings,
    describe_input,
    describe_result,
    is_worth_releasing_gil,
    read_settings,
    result_for,
)
from acl_py.runtime._status cimport NOT_FINITE, Status, raise_for
from acl_py.runtime._threads cimport checked_threads

from acl_py._bind import _slabs
from acl_py.functions._linear._call import refusal

cnp.import_array()

cdef object _FLOAT32 = np.dtype(np.float32)


cdef const float* _data_of(array) except? NULL:
    if array is None:
        return NULL
    return <const float*>(<cnp.ndarray?>array).data


cdef inline bint _pads_a_single_tap(Sliding sliding) noexcept:
    """SAME does not."""
    return sliding.before > 0 or sliding.after > 0


@cython.final
@cython.auto_pickle(False)
cdef class ConvCall:
    """It checks the stride, the padding and the dilation. The other arguments are checked already."""

    cdef PackedFilters _packed
    cdef tuple _owners
    cdef Layer _layer
    cdef Settings _settings
    cdef bint _rounds_patches

    def __init__(self, PackedFilters packed not None, scale, bias, activation, transform, stride, padding, dilation):
        cdef Layer* layer = &self._layer
        cdef Product product
        self._packed = checked_packed(packed, 1)
        self._owners = scale, bias, transform.factors
        read_settings(&self._settings, len(packed.plain_shape) - 2, stride, padding, dilation)
        cdef bint is_padded = _pads_a_single_tap(self._settings.down) or _pads_a_single_tap(self._settings.across)
        cdef bint is_pointwise = packed.filters.height == packed.filters.width == 1 and not is_padded
        self._rounds_patches = packed.filters.groups == 1 and (is_pointwise or self._settings.axes == 1)

        product_init(&product, UINT8, INT8)
        product.k = patch_size(&packed.filters)
        layer.packed = packed.filters.packed
        layer.scale = _data_of(scale)
        layer.bias = _data_of(bias)
        layer.input_factors = _data_of(transform.factors)
        layer.rotation_size = transform.run
        layer.wide = needs_wide(&product, range_of(UINT8), Extremes(0, 0), Extremes(0, 0))
        layer.stage = product.stage
        layer.stage.kind = ACL_STAGE_DEQUANTIZE
        set_activation(&layer.stage, activation)

    def settings(self):
        """The stride, the padding and the dilation, each with an entry for each axis unless it is "same"."""
        axes = [self._settings.down, self._settings.across][2 - self._settings.axes:]
        padding = tuple([(axis["before"], axis["after"]) for axis in axes])
        return {
            "stride": tuple([axis["stride"] for axis in axes]),
            "padding": "same" if self._settings.across.before == SAME else padding,
            "dilation": tuple([axis["dilation"] for axis in axes]),
        }

    cdef bint _describe_result(self, Convolution* conv, cnp.ndarray result) noexcept:
        if not describe_result(conv, result):
            return False
        cdef Py_ssize_t* row_stride = &conv.terms.views.of[<int>OUT].row_stride
        return not self._rounds_patches or join_axes(conv.images, conv.out_image_stride, pixels_out(conv), row_stride)

    cdef Status _run(self, const Convolution* conv, FloatType type, const Options* options) noexcept nogil:
        if self._rounds_patches:
            return run_rounding_patches(&self._layer, conv, type, options)
        return run_rounding_images(&self._layer, conv, type, options)

    def run(self, x, out, threads):
        cdef Options options = plain_options(checked_threads("threads", threads), True)
        cdef cnp.ndarray real = as_floats("x", x)
        cdef FloatType type = <FloatType>float_type(real)
        cdef Convolution conv
        cdef Product terms
        cdef Status status
        shape = describe_input(&conv, real, &self._packed.filters, &self._settings, "weight")
        product_init(&terms, UINT8, INT8)
        conv.terms = &terms
        cdef cnp.ndarray result = result_for(shape, _FLOAT32, out)
        cdef cnp.ndarray written = result
        if not self._describe_result(&conv, result) or overlap(real, result):
            written = result_for(shape, _FLOAT32, None)
            self._describe_result(&conv, written)
        if is_worth_releasing_gil(&conv):
            with nogil:
                status = self._run(&conv, type, &options)
        else:
            status = self._run(&conv, type, &options)
        if status == NOT_FINITE:
            raise refusal("x", real)
        raise_for(status)
        if written is not result:
            _slabs.copy_into(result, written)
        return result if out is None else out
