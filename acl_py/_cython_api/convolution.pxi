# Convolution, and borrowed filters.

cdef void* _packed_filters_type = <void*>PackedFilters


cdef int filters_borrow(PyObject* packed, const Filters** filters) noexcept nogil:
    if filters:
        filters[0] = NULL
    if not packed or not filters:
        return NULL_ARGUMENT
    if <void*>packed.ob_type != _packed_filters_type or not (<PackedFilters>packed).filters.groups:
        return BAD_FILTERS
    filters[0] = <const Filters*>&(<PackedFilters>packed).filters
    return OK


cdef bint _are_sound_images(const Images* images) noexcept nogil:
    cdef double extent = 0
    cdef double elements = 1
    cdef int axis
    for axis in range(4):
        if not 0 <= images.shape[axis] <= <int64_t>1 << LENGTH_BITS:
            return False
        extent += images.shape[axis] * fabs(images.strides[axis])
        elements *= max(images.shape[axis], 1)
    if max(extent, elements) > <int64_t>1 << ADDRESS_BITS:
        return False
    return images.data != NULL or _addresses_of_images(images).end == 0


cdef Addresses _addresses_of_images(const Images* images) noexcept nogil:
    return _rules.addresses_of(images.data, itemsize(images.dtype), 4, images.shape, images.strides)


cdef bint _is_allowed(Sliding sliding) noexcept nogil:
    if min(sliding.stride, sliding.dilation) < 1 or min(sliding.before, sliding.after) < 0:
        return False
    return max(sliding.stride, sliding.dilation, sliding.before, sliding.after) <= _conv.LARGEST_SETTING


cdef bint _fit_axis(_conv.Axis* axis, const Images* x, int index, Py_ssize_t kernel, Sliding given) noexcept nogil:
    cdef _conv.Sliding sliding = _conv.Sliding(given.stride, given.dilation, given.before, given.after)
    return _is_allowed(given) and _conv.fit_axis(axis, x.shape[index], x.strides[index], kernel, sliding)


cdef int _bind_input(_conv.Convolution* job, const Images* x, const Sliding* given) noexcept nogil:
    cdef Sliding plain = Sliding(1, 1, 0, 0)
    if not _is_byte(x.dtype) or not _are_sound_images(x) or x.shape[3] != _conv.channels_in(job):
        return BAD_IMAGES
    job.x = <const char*>x.data
    job.images = x.shape[0]
    job.image_stride = x.strides[0]
    job.channel_stride = x.strides[3]
    if not _fit_axis(&job.down, x, 1, job.filters.height, given[0] if given else plain):
        return BAD_SLIDING
    return OK if _fit_axis(&job.across, x, 2, job.filters.width, given[1] if given else plain) else BAD_SLIDING


cdef int _bind_result(_conv.Convolution* job, const Images* out) noexcept nogil:
    if not _are_sound_images(out):
        return BAD_OUT
    if out.shape[0] != job.images or out.shape[3] != job.filters.outputs:
        return BAD_IMAGES
    if out.shape[1] != job.down.outputs or out.shape[2] != job.across.outputs:
        return BAD_IMAGES
    cdef Matrix pixels = Matrix(
        out.data, out.dtype, _conv.pixels_out(job), out.shape[3], out.strides[2], out.strides[3]
    )
    cdef bint is_even = _conv.join_axes(out.shape[1], out.strides[1], out.shape[2], &pixels.row_stride)
    cdef Heads matrices = Heads(pixels, out.shape[0], out.strides[0])
    if not has_empty_result(job) and not (is_even and _are_distinct(&matrices)):
        return BAD_OUT
    job.terms.views.of[<int>_product.OUT] = _view(&pixels)
    job.out_image_stride = out.strides[0]
    return OK


cdef int conv(
    const Images* x, const Filters* filters, const Images* out, const Sliding* sliding, const MatmulOptions* given
) noexcept nogil:
    cdef MatmulOptions options = matmul_options()
    cdef _conv.Convolution job
    cdef Call call
    if not x or not filters or not out:
        return NULL_ARGUMENT
    job.filters = <const _conv.Filters*>filters
    job.terms = &call.product
    _product.product_init(job.terms, _element(x.dtype), job.filters.element)
    cdef int status = (_read_options(&options, given, sizeof(options)) or _bind_input(&job, x, sliding)
                       or _bind_result(&job, out))
    if status != OK:
        return status
    job.terms.m, job.terms.n, job.terms.k = job.images, job.filters.outputs, _conv.patch_size(job.filters)
    call.written = _addresses_of_images(out)
    call.overlaps = _rules.meet(_addresses_of_images(x), call.written)
    status = _bind_terms(&call, &options, out.dtype) or _check_threads(options.threads)
    if status != OK:
        return status
    cdef Options how = plain_options(options.threads, False)
    return BAD_OVERLAP if call.overlaps else _published(run_convolution(&job, &how))
