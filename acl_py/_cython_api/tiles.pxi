# Products whose Sink is the caller's callback.

cdef struct Tiling:
    _product.Sink sink
    TileCallback callback
    void* context
    int dtype
    uint64_t callers_float_mode
    int64_t status  # the callback's first failure


cdef _status.Status _begin_tiles(_product.Sink* sink, int threads) noexcept nogil:
    return _status.OK


cdef _status.Status _pass_tile(_product.Sink* sink, const _product.Tile* tile, int thread_id) noexcept nogil:
    cdef Tiling* tiling = <Tiling*>sink
    cdef Matrix values = Matrix(<void*>tile.data, tiling.dtype, tile.rows, tile.cols, tile.stride,
                                itemsize(tiling.dtype))
    cdef uint64_t our_mode = swap_float_mode(tiling.callers_float_mode)
    cdef int status = tiling.callback(tiling.context, &values, tile.first_row, tile.first_col, thread_id)
    swap_float_mode(our_mode)
    if status == OK:
        return _status.OK
    _atomics.replace(&tiling.status, OK, status)
    return _status.ABORTED


cdef int _matmul_tiles(
    const Matrix* a, Right b, int dtype, TileCallback callback, void* context, const MatmulOptions* given
) noexcept nogil:
    cdef Tiling tiling = Tiling(_product.Sink(_begin_tiles, _pass_tile, 0, 0), callback, context, dtype,
                                acl_get_float_mode(), OK)
    cdef MatmulOptions options = matmul_options()
    cdef Call call
    if not callback:
        return NULL_ARGUMENT
    cdef int status = _read_options(&options, given, sizeof(options)) or _bind_operands(&call, False, a, b, NULL)
    if status != OK:
        return status
    call.product.sink = &tiling.sink
    status = BAD_STAGE if options.accumulate else _run_matmul(&call, &options, dtype)
    return tiling.status or status


cdef int matmul_tiles(
    const Matrix* a, const Matrix* b, int dtype, TileCallback callback, void* context, const MatmulOptions* options
) noexcept nogil:
    return _matmul_tiles(a, _plain(b), dtype, callback, context, options)


cdef int matmul_packed_tiles(
    const Matrix* a, const Packed* b, int dtype, TileCallback callback, void* context, const MatmulOptions* options
) noexcept nogil:
    return _matmul_tiles(a, _packed(b), dtype, callback, context, options)
