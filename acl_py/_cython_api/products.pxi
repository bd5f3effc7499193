# matmul and gemm.

cdef struct Call:
    Product product
    Addresses written
    bint overlaps


cdef int _bind_operands(Call* call, bint floating, const Matrix* a, Right b, const Matrix* out) noexcept nogil:
    """`out` is NULL where a sink takes its place."""
    cdef Product* product = &call.product
    cdef int status = _check_operands(floating, a, b)
    if status != OK:
        return status
    if out and not _is_writable(out):
        return BAD_OUT
    _product.product_init(product, _element(a.dtype), _element(b.plain.dtype) if b.plain else b.packed.element)
    product.m, product.n, product.k = a.rows, b.plain.cols if b.plain else b.packed.n, a.cols
    if product.k != (b.plain.rows if b.plain else b.packed.k):
        return BAD_SHAPES
    if out and (out.rows != a.rows or out.cols != product.n):
        return BAD_SHAPES
    product.views.of[<int>_product.A], product.packed = _view(a), b.packed
    product.views.of[<int>_product.B] = _view(b.plain) if b.plain else View(b.packed.data, 0, 0)
    if out:
        product.views.of[<int>_product.OUT] = _view(out)
    call.written = _addresses(out)
    call.overlaps = _rules.meet(_addresses(a), call.written) or _rules.meet(_addresses(b.plain), call.written)
    return OK


cdef bint _bind_parameter(Call* call, int operand, const void* data, Py_ssize_t count) noexcept nogil:
    if count == 0:
        return True
    if not data or (count != 1 and count != (call.product.m if _product.is_per_row(operand) else call.product.n)):
        return False
    call.product.views.of[operand] = _product.parameter_view(operand, data, 4 if count > 1 else 0)
    call.overlaps |= _rules.meet(_run_of(data, 4 * count), call.written)
    return True


cdef bint _bind_integers(Call* call, int operand, Integers values, Extremes allowed, Extremes* seen) noexcept nogil:
    if not _bind_parameter(call, operand, values.data, values.count):
        return False
    seen[0] = _rules.extremes_of(values.data, values.count, 4)
    return _rules.is_within(seen[0], allowed)


cdef bint _bind_floats(Call* call, int operand, Floats values, float low) noexcept nogil:
    cdef bint sound = _bind_parameter(call, operand, values.data, values.count)
    cdef Py_ssize_t i
    for i in range(values.count if sound else 0):
        sound &= (values.data[i] >= low) & (fabs(values.data[i]) < INFINITY)
    return sound


cdef int _bind_dequantize(Call* call, const MatmulOptions* options, int dtype) noexcept nogil:
    if dtype != FLOAT32:
        return BAD_OUT
    _rules.set_dequantize(&call.product.stage, options.low, options.high)
    if not (_bind_floats(call, _product.ROW_SCALE, options.a_scale, -INFINITY)
            and _bind_floats(call, _product.COL_SCALE, options.b_scale, -INFINITY)):
        return BAD_SCALE
    return OK if _bind_floats(call, _product.COL_BIAS, options.float_bias, -INFINITY) else BAD_BIAS


cdef _contract.acl_stage_kind _rounding(int stage) noexcept nogil:
    if stage == REQUANTIZE_ONNX:
        return _contract.ACL_STAGE_ONNX
    if stage == REQUANTIZE_TWICE_UP:
        return _contract.ACL_STAGE_TWICE_UP
    return _contract.ACL_STAGE_RUY if stage == REQUANTIZE_RUY else _contract.ACL_STAGE_GEMMLOWP


cdef int _bind_requantize(Call* call, const MatmulOptions* options, int dtype) noexcept nogil:
    cdef Product* product = &call.product
    cdef Extremes seen
    if not _is_byte(dtype) and dtype != INT16:
        return BAD_OUT
    cdef double lowest = -32768 if dtype == INT16 else lowest_of(_element(dtype))
    cdef double highest = 32767 if dtype == INT16 else lowest + 255
    if not lowest <= options.zero_point <= highest:
        return BAD_ZERO_POINT
    lowest, highest = max(lowest, ceil(options.low)), min(highest, floor(options.high))
    if lowest > highest:
        return BAD_BOUNDS
    _rules.set_requantize(&product.stage, _rounding(options.stage), options.zero_point,
                          <int32_t>lowest, <int32_t>highest)
    if options.stage == REQUANTIZE_ONNX:
        if product.n and not options.scale.count:
            return BAD_SCALE
        return OK if _bind_floats(call, _product.COL_SCALE, options.scale, 0) else BAD_SCALE
    if product.n and not options.multiplier.count:
        return BAD_SCALE
    if not _bind_integers(call, _product.MULTIPLIER, options.multiplier, Extremes(0, INT32_MAX), &seen):
        return BAD_SCALE
    if not _bind_integers(call, _product.SHIFT, options.shift, Extremes(-INT32_MAX, INT32_MAX), &seen):
        return BAD_SCALE
    return OK


cdef bint _sets_unused_options(const MatmulOptions* options) noexcept nogil:
    cdef int stage = options.stage
    if stage == NO_STAGE and (options.low != -INFINITY or options.high != INFINITY):
        return True
    if stage != DEQUANTIZE and (options.a_scale.count or options.b_scale.count or options.float_bias.count):
        return True
    if stage < REQUANTIZE_GEMMLOWP and (options.multiplier.count or options.shift.count):
        return True
    if stage != REQUANTIZE_ONNX and options.scale.count:
        return True
    return (stage == NO_STAGE or stage == DEQUANTIZE) and options.zero_point != 0


cdef int _bind_stage(Call* call, const MatmulOptions* options, int dtype) noexcept nogil:
    if not NO_STAGE <= options.stage <= REQUANTIZE_TWICE_UP or _sets_unused_options(options):
        return BAD_STAGE
    if options.stage == NO_STAGE:
        if options.accumulate:
            _rules.set_accumulate(&call.product.stage, False)
        return OK if dtype == INT32 or dtype == INT64 else BAD_OUT
    if options.accumulate:
        return BAD_STAGE
    if not options.low <= options.high:
        return BAD_BOUNDS
    if options.stage == DEQUANTIZE:
        return _bind_dequantize(call, options, dtype)
    return _bind_requantize(call, options, dtype)


cdef int _run(Call* call, int threads) noexcept nogil:
    cdef Options options = plain_options(threads, False)
    return _check_threads(threads) or (
        BAD_OVERLAP if call.overlaps else _published(run_product(&call.product, &options))
    )


cdef int _bind_terms(Call* call, const MatmulOptions* options, int dtype) noexcept nogil:
    """The stage, the zero points and the bias."""
    cdef Product* product = &call.product
    cdef Extremes a_zero, b_zero, bias
    cdef int status = _bind_stage(call, options, dtype)
    if status != OK:
        return status
    product.stage.out_size = itemsize(dtype)
    cdef Extremes a_range = _rules.range_of(product.a_element), b_range = _rules.range_of(product.b_element)
    if not (_bind_integers(call, _product.A_ZERO, options.a_zero_point, a_range, &a_zero)
            and _bind_integers(call, _product.B_ZERO, options.b_zero_point, b_range, &b_zero)):
        return BAD_ZERO_POINT
    if not _bind_integers(call, _product.BIAS, options.bias, Extremes(INT32_MIN, INT32_MAX), &bias):
        return BAD_BIAS
    product.wide = _rules.needs_wide(product, a_zero, b_zero, bias)
    return OK


cdef int _run_matmul(Call* call, const MatmulOptions* options, int dtype) noexcept nogil:
    return _bind_terms(call, options, dtype) or _run(call, options.threads)


cdef int _matmul(const Matrix* a, Right b, const Matrix* out, const MatmulOptions* given) noexcept nogil:
    cdef MatmulOptions options = matmul_options()
    cdef Call call
    if not out:
        return NULL_ARGUMENT
    return (_read_options(&options, given, sizeof(options)) or _bind_operands(&call, False, a, b, out)
            or _run_matmul(&call, &options, out.dtype))


cdef int _gemm(const Matrix* a, Right b, const Matrix* out, const GemmOptions* given) noexcept nogil:
    cdef GemmOptions options = gemm_options()
    cdef Call call
    if not out:
        return NULL_ARGUMENT
    cdef int status = _read_options(&options, given, sizeof(options)) or _bind_operands(&call, True, a, b, out)
    if status != OK:
        return status
    if out.dtype != FLOAT32:
        return BAD_OUT
    if not isfinite(options.beta) or not _bind_floats(&call, _product.ROW_SCALE, Floats(&options.alpha, 1), -INFINITY):
        return BAD_SCALE
    if not _bind_floats(&call, _product.COL_BIAS, options.bias, -INFINITY):
        return BAD_BIAS
    if not options.low <= options.high:
        return BAD_BOUNDS
    call.product.stage.float_beta = options.beta
    call.product.stage.float_low, call.product.stage.float_high = options.low, options.high
    return _run(&call, options.threads)


cdef int matmul(const Matrix* a, const Matrix* b, const Matrix* out, const MatmulOptions* options) noexcept nogil:
    return _matmul(a, _plain(b), out, options)


cdef int matmul_packed(
    const Matrix* a, const Packed* b, const Matrix* out, const MatmulOptions* options
) noexcept nogil:
    return _matmul(a, _packed(b), out, options)


cdef int gemm(const Matrix* a, const Matrix* b, const Matrix* out, const GemmOptions* options) noexcept nogil:
    return _gemm(a, _plain(b), out, options)


cdef int gemm_packed(const Matrix* a, const Packed* b, const Matrix* out, const GemmOptions* options) noexcept nogil:
    return _gemm(a, _packed(b), out, options)
