# Top-k search.

cdef inline Vectors _vectors(const Matrix* matrix) noexcept nogil:
    return Vectors(_view(matrix), NULL, _element(matrix.dtype), matrix.rows, matrix.cols)


cdef int _bind_metric(Search* search, const TopkOptions* options) noexcept nogil:
    cdef Floats scale = options.corpus_scale
    if not DOT <= options.metric <= L2 or (scale.count and options.metric != DOT):
        return BAD_METRIC
    if scale.count and (not scale.data or (scale.count != 1 and scale.count != search.corpus.count)):
        return BAD_SCALE
    search.metric = _scores.L2 if options.metric == L2 else _scores.COSINE if options.metric == COSINE else (
        _scores.SCALED_DOT if scale.count else _scores.DOT
    )
    search.scales, search.scale_size = View(<char*>scale.data, 0, 4 if scale.count > 1 else 0), 4
    search.mask = View(<char*>options.where, 0, 1)
    return OK


cdef int _bind_results(Search* search, const Matrix* scores, const Matrix* indices) noexcept nogil:
    if scores.dtype != (FLOAT32 if _scores.has_float_scores(search.metric) else INT64) or indices.dtype != INT64:
        return BAD_OUT
    if not _is_writable(scores) or not _is_writable(indices):
        return BAD_OUT
    if search.queries.depth != search.corpus.depth or scores.cols != indices.cols or not (
        search.queries.count == scores.rows == indices.rows
    ):
        return BAD_SHAPES
    search.k, search.scores, search.indices = scores.cols, _view(scores), _view(indices)
    return OK if search.k else BAD_K


cdef int _topk(
    const Matrix* a, Right b, const Matrix* scores, const Matrix* indices, const TopkOptions* given
) noexcept nogil:
    cdef TopkOptions options = topk_options()
    cdef Search search
    if not scores or not indices:
        return NULL_ARGUMENT
    cdef int status = _read_options(&options, given, sizeof(options)) or _check_operands(False, a, b)
    if status != OK:
        return status
    search.queries, search.corpus = _vectors(a), _vectors(b.plain) if b.plain else packed_vectors(b.packed)
    status = _bind_metric(&search, &options) or _bind_results(&search, scores, indices)
    status = status or _check_threads(options.threads)
    if status != OK:
        return status
    cdef Addresses[6] used = [
        _addresses(scores), _addresses(indices), _addresses(a), _addresses(b.plain),
        _run_of(options.corpus_scale.data, 4 * options.corpus_scale.count), _run_of(options.where, search.corpus.count),
    ]
    if _outputs_overlap(used, 2, 6):
        return BAD_OVERLAP
    cdef _status.Status ending = run_search(&search, options.threads, False)
    return BAD_K if ending == _status.INVALID_ARGUMENT else _published(ending)


cdef int topk(
    const Matrix* a, const Matrix* b, const Matrix* scores, const Matrix* indices, const TopkOptions* options
) noexcept nogil:
    return _topk(a, _plain(b), scores, indices, options)


cdef int topk_packed(
    const Matrix* a, const Packed* b, const Matrix* scores, const Matrix* indices, const TopkOptions* options
) noexcept nogil:
    return _topk(a, _packed(b), scores, indices, options)
