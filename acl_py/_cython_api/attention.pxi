# Attention, and its caches.

cdef bint _are_sound(const Heads* heads) noexcept nogil:
    """Both each head, and the heads' first elements taken as a column."""
    cdef Matrix column = Matrix(heads.first.data, heads.first.dtype, heads.count, 1, heads.stride, 0)
    if heads.first.rows == 0 or heads.first.cols == 0:
        column.cols = 0
    return _is_sound(&heads.first) and _is_sound(&column)


cdef bint _are_distinct(const Heads* heads) noexcept nogil:
    """Whether each step clears all that the shorter steps span, so that no two elements share memory."""
    cdef double[3] lengths = [heads.count, heads.first.rows, heads.first.cols]
    cdef double[3] steps = [fabs(heads.stride), fabs(heads.first.row_stride), fabs(heads.first.col_stride)]
    cdef double span
    cdef int axis, other
    if lengths[0] * lengths[1] * lengths[2] == 0:
        return True
    for axis in range(3):
        span = itemsize(heads.first.dtype)
        for other in range(3):
            if other != axis and steps[other] <= steps[axis]:
                span += (lengths[other] - 1) * steps[other]
        if lengths[axis] > 1 and steps[axis] < span:
            return False
    return True


cdef Addresses _addresses_of_heads(const Heads* heads) noexcept nogil:
    if not heads:
        return Addresses(0, 0)
    cdef Py_ssize_t[3] shape = [heads.count, heads.first.rows, heads.first.cols]
    cdef Py_ssize_t[3] strides = [heads.stride, heads.first.row_stride, heads.first.col_stride]
    return _rules.addresses_of(heads.first.data, itemsize(heads.first.dtype), 3, shape, strides)


cdef _call.Operand _operand(const Heads* heads) noexcept nogil:
    """Axes of length 1 are broadcast."""
    return _call.Operand(
        _floats.SINGLE,
        heads.stride if heads.count != 1 else 0,
        heads.first.row_stride if heads.first.rows != 1 else 0,
        heads.first.col_stride if heads.first.cols != 1 else 0,
    )


cdef inline bint _are_floats(const Heads* heads) noexcept nogil:
    return heads.first.dtype == FLOAT32 and _are_sound(heads) and 0 < heads.first.cols <= _call.MAX_HEAD_SIZE


cdef int _check_heads(const Heads* q, const Heads* k, const Heads* v, const Heads* out) noexcept nogil:
    if not q or not k or not v or not out:
        return NULL_ARGUMENT
    if not (_are_floats(q) and _are_floats(k) and _are_floats(v)):
        return BAD_HEADS
    if k.count == 0 or q.count % k.count or k.first.cols != q.first.cols:
        return BAD_HEADS
    if v.count != k.count or v.first.rows != k.first.rows:
        return BAD_HEADS
    if not _are_floats(out) or not _are_distinct(out):
        return BAD_OUT
    if out.count != q.count or out.first.rows != q.first.rows or out.first.cols != v.first.cols:
        return BAD_HEADS
    return OK


cdef int _bind_mask(_call.Attention* call, _call.Sequence* sequence, const Heads* mask) noexcept nogil:
    if not mask:
        return OK
    if mask.first.dtype not in (FLOAT32, UINT8) or not _are_sound(mask) or mask.count not in (1, call.heads):
        return BAD_MASK
    if mask.first.rows not in (1, sequence.queries) or mask.first.cols not in (1, _call.all_keys(sequence)):
        return BAD_MASK
    call.mask = _operand(mask)
    call.mask_is_boolean = mask.first.dtype == UINT8
    sequence.mask = <const char*>mask.first.data
    return OK


cdef int attention(
    const Heads* q, const Heads* k, const Heads* v, const Heads* out, const AttentionOptions* given
) noexcept nogil:
    cdef AttentionOptions options = attention_options()
    cdef int status = _read_options(&options, given, sizeof(options)) or _check_heads(q, k, v, out)
    if status != OK:
        return status
    if fabs(options.scale) > FLT_MAX:
        return BAD_SCALE
    cdef _call.Sequence sequence = _call.Sequence(
        q=<const char*>q.first.data, k=<const char*>k.first.data, v=<const char*>v.first.data, mask=NULL,
        out=<char*>out.first.data, queries=q.first.rows, new_keys=k.first.rows, cache=<_call.PageCache*>options.cache,
        batch_index=0,
    )
    cdef _call.Attention call = _call.Attention(
        sequences=&sequence, sequence_count=1, heads=q.count, kv_heads=k.count, key_size=q.first.cols,
        value_size=v.first.cols, q=_operand(q), k=_operand(k), v=_operand(v), out=_operand(out),
        mask=_call.Operand(_floats.SINGLE, 0, 0, 0), mask_is_boolean=False, is_causal=options.causal != 0,
        scale=_call.default_scale(q.first.cols) if isnan(options.scale) else narrowed(options.scale),
    )
    status = _bind_mask(&call, &sequence, options.mask) or _check_threads(options.threads)
    if status != OK:
        return status
    cdef Addresses[5] used = [
        _addresses_of_heads(out), _addresses_of_heads(q), _addresses_of_heads(k), _addresses_of_heads(v),
        _addresses_of_heads(options.mask),
    ]
    if _outputs_overlap(used, 1, 5):
        return BAD_OVERLAP
    if sequence.cache and not _pages.cache_adopt_shape(sequence.cache, 1, k.count, call.key_size, call.value_size):
        return BAD_CACHE
    return _published(run_attention(&call, options.threads, False))


cdef int kv_cache_create(const KVCache* source, KVCache** cache) noexcept nogil:
    if not cache:
        return NULL_ARGUMENT
    cdef _call.PageCache* pages = <_call.PageCache*>calloc(1, sizeof(_call.PageCache))
    if pages and source and not _pages.cache_copy(pages, <const _call.PageCache*>source):
        free(pages)
        pages = NULL
    cache[0] = <KVCache*>pages
    return OK if pages else NO_MEMORY


cdef void kv_cache_free(KVCache* cache) noexcept nogil:
    if cache:
        _pages.cache_truncate(<_call.PageCache*>cache, 0)
        free(cache)


cdef int kv_cache_length(const KVCache* cache, Py_ssize_t* length) noexcept nogil:
    if not cache or not length:
        return NULL_ARGUMENT
    length[0] = (<const _call.PageCache*>cache).length
    return OK


cdef int kv_cache_truncate(KVCache* cache, Py_ssize_t length) noexcept nogil:
    if not cache:
        return NULL_ARGUMENT
    if not 0 <= length <= (<_call.PageCache*>cache).length:
        return BAD_CACHE
    _pages.cache_truncate(<_call.PageCache*>cache, length)
    return OK
