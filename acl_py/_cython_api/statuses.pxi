# Statuses.

cdef const char* status_message(int status) noexcept nogil:
    if status == OK:
        return "no error"
    elif status == NO_MEMORY:
        return "acl_py could not allocate memory"
    elif status == OUT_OF_RANGE:
        return "a value of the product does not fit the result type; sums beyond int32 need an INT64 out"
    elif status == ABORTED:
        return "the buffer manager was aborted"
    elif status == OUT_OF_TURN:
        return "the buffer manager's users are not set, or the block is not in the state that this call needs"
    elif status == TIMED_OUT:
        return "timed out waiting for a block"
    elif status == NULL_ARGUMENT:
        return "a pointer that is needed is NULL"
    elif status == BAD_A:
        return "a has the wrong dtype, NULL data, or impossible sizes or strides (to quantize: empty or gapped rows)"
    elif status == BAD_B:
        return "b has the wrong dtype, NULL data, or impossible sizes or strides, or is not one packed matrix"
    elif status == BAD_OUT:
        return "an output has the wrong dtype, NULL data, impossible sizes or strides, or elements that share memory"
    elif status == BAD_SHAPES:
        return "a, b and out must be M x K, K x N (for topk, N x K) and M x N (for topk, M x k; to quantize, M x K)"
    elif status == BAD_OVERLAP:
        return "the address range of an output meets that of another argument"
    elif status == BAD_OPTIONS:
        return "options must start from the matching ..._options() of an acl_py no newer than this one"
    elif status == BAD_THREADS:
        return "threads must be from 0 to 4096"
    elif status == BAD_ZERO_POINT:
        return "a zero point lies outside its matrix's dtype, or has the wrong count or NULL data"
    elif status == BAD_BIAS:
        return "a bias is not finite, or has the wrong count or NULL data"
    elif status == BAD_STAGE:
        return "stage is unknown, goes with accumulate, or does not use one of the options that are set"
    elif status == BAD_SCALE:
        return "a scale, multiplier, shift, alpha or beta is missing or out of range, or has the wrong count"
    elif status == BAD_BOUNDS:
        return "low and high are NaN or out of order, or leave no value of out's dtype"
    elif status == BAD_WINDOW:
        return "window needs 1 to 6 dimensions, each with 0 <= start <= end <= 2**60 and a step from 1 to 2**60"
    elif status == BAD_SPLIT:
        return "strategy is unknown, or dimension is neither LONGEST nor one of the window's (not for STATIC_2D)"
    elif status == BAD_COUNT:
        return "num_users and num_buffers must be from 1 to 65536, and all users must give the same num_users"
    elif status == BAD_INDEX:
        return "index must be from 0 to 2**46 - 1"
    elif status == BAD_TIMEOUT:
        return "timeout must not be negative or NaN"
    elif status == NOT_FINITE:
        return "an input holds NaN or infinity, or its range overflows float32"
    elif status == BAD_LINEAR:
        return "linear is not an acl_py.Linear"
    elif status == BAD_METRIC:
        return "metric is unknown, or is not DOT and has a corpus_scale"
    elif status == BAD_K:
        return "k, the number of columns of scores, must be from 1 to the number of vectors that where selects"
    elif status == BAD_HEADS:
        return "q, k, v and out must be FLOAT32 of (H, T, d), (G, S, d), (G, S, dv) and (H, T, dv), where G divides H"
    elif status == BAD_MASK:
        return "mask must be FLOAT32 or UINT8, and broadcast to (H, T, S), where S counts the cached keys too"
    elif status == BAD_CACHE:
        return "cache holds keys and values of another shape, or length is negative or more than it holds"
    elif status == BAD_IMAGES:
        return "x must be INT8 or UINT8 with the filters' input channels, and out must have the shape of the result"
    elif status == BAD_FILTERS:
        return "filters were not made by acl_py.pack_filters"
    elif status == BAD_SLIDING:
        return "a stride, dilation or padding is out of range, or the kernel is larger than the padded x"
    return "not a status of acl_py"


cdef int _published(_status.Status status) noexcept nogil:
    if status == _status.OK:
        return OK
    elif status == _status.NO_MEMORY:
        return NO_MEMORY
    elif status == _status.OVERFLOW:
        return OUT_OF_RANGE
    elif status == _status.NOT_FINITE:
        return NOT_FINITE
    elif status == _status.OUT_OF_TURN:
        return OUT_OF_TURN
    return TIMED_OUT if status == _status.TIMED_OUT else ABORTED
