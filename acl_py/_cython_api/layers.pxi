# Quantizing rows, and borrowed layers.

cdef inline bint _has_plain_rows(const Matrix* matrix) noexcept nogil:
    return matrix.cols > 0 and (matrix.cols == 1 or matrix.rows == 0 or matrix.col_stride == itemsize(matrix.dtype))


cdef int quantize_rows(
    const Matrix* a, const Matrix* out, float* scale, int32_t* zero_point, int threads
) noexcept nogil:
    if not a or not out or not scale or (not zero_point and out.dtype == UINT8):
        return NULL_ARGUMENT
    if not _is_operand(a, True) or not _has_plain_rows(a):
        return BAD_A
    if not _is_byte(out.dtype) or not _is_writable(out) or not _has_plain_rows(out):
        return BAD_OUT
    if a.rows != out.rows or a.cols != out.cols:
        return BAD_SHAPES
    cdef Addresses[4] used = [
        _addresses(out), _run_of(scale, 4 * a.rows), _run_of(zero_point, 4 * a.rows), _addresses(a)
    ]
    if _outputs_overlap(used, 3, 4):
        return BAD_OVERLAP
    cdef _contract.acl_rows rows = _contract.acl_rows(
        <const char*>a.data, a.row_stride, a.rows, a.cols, <char*>out.data, out.row_stride, scale, zero_point, NULL
    )
    return _check_threads(threads) or _published(quantize_each_row(&rows, out.dtype == INT8, threads))


cdef int linear_borrow(PyObject* layer, const Linear** linear) noexcept:
    if linear:
        linear[0] = NULL
    if not layer or not linear:
        return NULL_ARGUMENT
    call = vars(<object>layer).get("_call") if isinstance(<object>layer, PythonLinear) else None
    if not isinstance(call, LinearCall):
        return BAD_LINEAR
    linear[0] = <const Linear*>&(<LinearCall>call).layer
    return OK


cdef int linear_shape(const Linear* linear, Py_ssize_t* in_features, Py_ssize_t* out_features) noexcept nogil:
    if not linear:
        return NULL_ARGUMENT
    return packed_shape(<const Packed*>(<const Layer*>linear).packed, in_features, out_features, NULL)


cdef int linear_run(const Linear* linear, const Matrix* a, const Matrix* out, int threads) noexcept nogil:
    cdef const Layer* layer = <const Layer*>linear
    if not layer or not a or not out:
        return NULL_ARGUMENT
    if not _is_operand(a, True):
        return BAD_A
    if out.dtype != FLOAT32 or not _is_writable(out):
        return BAD_OUT
    if a.cols != layer.packed.k or out.rows != a.rows or out.cols != layer.packed.n:
        return BAD_SHAPES
    if _rules.meet(_addresses(a), _addresses(out)):
        return BAD_OVERLAP
    cdef _floats.Floats x = _floats.float32_rows(a.data, a.rows, a.row_stride, a.col_stride)
    cdef Options options = plain_options(threads, False)
    return _check_threads(threads) or _published(run_layer(layer, &x, _view(out), &options))
