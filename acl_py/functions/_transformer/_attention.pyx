"""Attention for arrays: over a batch of equal sequences, or over sequences that are packed one after another."""

import numpy as np

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Calloc, PyMem_Free

from acl_py._bind._arrays cimport as_array, overlap
from acl_py._bind._float_arrays cimport (
    are_finite,
    as_float32_output,
    as_floats,
    checked_number,
    float_type,
    new_float32,
    shape_tuple,
)
from acl_py._engine._floats cimport SINGLE, FloatType
from acl_py._engine._product cimport MAX_AXES
from acl_py._engine.attention._call cimport MAX_HEAD_SIZE, Attention, Operand, Sequence, all_keys, default_scale
from acl_py._engine.attention._pages cimport cache_adopt_shape
from acl_py._engine.attention._plan cimport attention_microseconds
from acl_py._engine.attention._run cimport run_attention
from acl_py._ukernels._float_mode cimport narrowed
from acl_py.functions._transformer._cache cimport KVCache
from acl_py.runtime._durations cimport RELEASES_GIL_MICROSECONDS
from acl_py.runtime._integers cimport checked_integer
from acl_py.runtime._status cimport NOT_FINITE, Status, raise_for
from acl_py.runtime._threads cimport checked_threads

from acl_py._bind import _slabs

cnp.import_array()

# Axes count from the last, which is 0.
cdef enum:
    ITEM_AXIS = 0
    SEQUENCE_AXES = 3  # The batch axes come before these.


cdef inline Py_ssize_t _length(cnp.ndarray array, int axis) noexcept:
    return array.shape[array.ndim - 1 - axis] if axis < array.ndim else 1


cdef inline Py_ssize_t _stride(cnp.ndarray array, int axis) noexcept:
    """Axes of length 1 are broadcast."""
    return array.strides[array.ndim - 1 - axis] if _length(array, axis) != 1 else 0


cdef Operand _operand(cnp.ndarray array, int head_axis, int token_axis) except *:
    cdef int type = SINGLE if cnp.PyArray_ISBOOL(array) else float_type(array)
    return Operand(<FloatType>type, _stride(array, head_axis), _stride(array, token_axis), _stride(array, ITEM_AXIS))


cdef cnp.ndarray _as_mask(mask):
    # Not all of PyTorch's floats can become arrays as they are.
    if not cnp.PyArray_CheckExact(mask) and getattr(getattr(mask, "dtype", None), "is_floating_point", False):
        return as_floats("mask", mask)
    cdef cnp.ndarray array = as_array("mask", mask)
    if cnp.PyArray_ISINTEGER(array):
        raise TypeError(f"mask must hold booleans, or floats to add, not {array.dtype}: for 0 and 1, pass mask != 0")
    return array if cnp.PyArray_ISBOOL(array) else as_floats("mask", array)


@cython.final
@cython.internal
@cython.no_gc
@cython.freelist(4)
@cython.auto_pickle(False)
cdef class _Call:
    """The checked arguments, and what the two functions do alike."""

    cdef Attention call
    cdef Sequence* sequences
    cdef cnp.ndarray q, k, v, mask
    cdef cnp.ndarray result  # `out`, unless that is None or overlaps an input
    cdef cnp.ndarray out
    cdef list claimed
    cdef int head_axis, token_axis, threads

    def __dealloc__(self):
        PyMem_Free(self.sequences)

    cdef int bind_inputs(self, q, k, v, mask, int head_axis, int token_axis) except -1:
        cdef Attention* call = &self.call
        self.head_axis, self.token_axis = head_axis, token_axis
        self.q, self.k, self.v = as_floats("q", q), as_floats("k", k), as_floats("v", v)
        self.mask = None if mask is None else _as_mask(mask)
        call.heads = _length(self.q, head_axis)
        call.kv_heads = _length(self.k, head_axis)
        call.key_size = _length(self.q, ITEM_AXIS)
        call.value_size = _length(self.v, ITEM_AXIS)
        self._check_shapes()
        call.q = _operand(self.q, head_axis, token_axis)
        call.k = _operand(self.k, head_axis, token_axis)
        call.v = _operand(self.v, head_axis, token_axis)
        if self.mask is not None:
            call.mask = _operand(self.mask, 2, 1)
            call.mask_is_boolean = cnp.PyArray_ISBOOL(self.mask)
        return 0

    cdef int _check_shapes(self) except -1:
        cdef const Attention* call = &self.call
        if self.q.ndim < 2 or self.k.ndim < 2 or self.v.ndim < 2:
            raise self.shape_error("q, k and v must each have an axis of tokens and one of their features")
        if _length(self.k, ITEM_AXIS) != call.key_size:
            raise self.shape_error("q and k must end in axes of the same length")
        if not (0 < call.key_size <= MAX_HEAD_SIZE and 0 < call.value_size <= MAX_HEAD_SIZE):
            raise self.shape_error(f"the last axes of q, k and v must have lengths from 1 to {<int>MAX_HEAD_SIZE}")
        if _length(self.v, self.token_axis) != _length(self.k, self.token_axis):
            raise self.shape_error("k and v must have the same number of tokens")
        if _length(self.v, self.head_axis) != call.kv_heads:
            raise self.shape_error("k and v must have the same number of heads")
        if call.kv_heads == 0 or call.heads % call.kv_heads:
            raise self.shape_error("the number of heads in k must divide that in q")
        return 0

    cdef object shape_error(self, str rule):
        q, k, v = [(<object>array).shape for array in (self.q, self.k, self.v)]
        return ValueError(f"{rule}, but q has shape {q}, k {k} and v {v}")

    cdef int bind_options(self, causal, scale, threads) except -1:
        if causal is not True and causal is not False and not isinstance(causal, np.bool_):
            raise TypeError(f"causal must be True or False, not {causal!r}")
        self.call.is_causal = causal
        if scale is None:
            self.call.scale = default_scale(self.call.key_size)
        else:
            self.call.scale = narrowed(checked_number("scale", scale))
        self.threads = checked_threads("threads", threads)
        return 0

    cdef int bind_result(self, out) except -1:
        cdef cnp.npy_intp[<int>MAX_AXES] shape
        cdef int ndim = self.q.ndim, axis
        for axis in range(ndim - 1):
            shape[axis] = self.q.shape[axis]
        shape[ndim - 1] = self.call.value_size
        if out is not None:
            self.out = as_float32_output("out", out, ndim, shape)
        self.result = new_float32(ndim, shape) if out is None or self._overlaps_input(self.out) else self.out
        self.call.out = _operand(self.result, self.head_axis, self.token_axis)
        return 0

    cdef bint _overlaps_input(self, cnp.ndarray out) noexcept:
        return (overlap(out, self.q) or overlap(out, self.k) or overlap(out, self.v)
                or (self.mask is not None and overlap(out, self.mask)))

    cdef int make_sequences(self, Py_ssize_t count) except -1:
        self.sequences = <Sequence*>PyMem_Calloc(count, sizeof(Sequence))
        if not self.sequences:
            raise MemoryError("acl_py could not allocate its working memory")
        self.call.sequences = self.sequences
        self.call.sequence_count = count
        return 0

    cdef KVCache claim(self, cache, Py_ssize_t batch):
        """`release_caches` must follow, even if this raises."""
        cdef const Attention* call = &self.call
        if not isinstance(cache, KVCache):
            raise TypeError(f"cache must be a KVCache, not {type(cache).__name__}")
        cdef KVCache own = cache
        if self.claimed is None:
            self.claimed = []
        own.claim()
        self.claimed.append(own)
        if not cache_adopt_shape(&own.pages, batch, call.kv_heads, call.key_size, call.value_size):
            held = (own.pages.batch, own.pages.kv_heads, own.pages.key_size, own.pages.value_size)
            given = (batch, call.kv_heads, call.key_size, call.value_size)
            raise ValueError(
                f"cache is for other keys and values: (batch, heads, key size, value size) is {held}, not {given}"
            )
        if own.pages.layout.method != (<KVCache>self.claimed[0]).pages.layout.method:
            raise ValueError("the caches were packed for different instruction sets")
        return own

    cdef void release_caches(self) noexcept:
        if self.claimed is not None:
            for cache in self.claimed:
                (<KVCache>cache).release()

    cdef int run(self) except -1:
        cdef Status status
        if attention_microseconds(&self.call) < RELEASES_GIL_MICROSECONDS:
            status = run_attention(&self.call, self.threads, True)
        else:
            with nogil:
                status = run_attention(&self.call, self.threads, True)
        if status == NOT_FINITE:
            raise self._refusal()
        raise_for(status)
        if self.out is not None and self.out is not self.result:
            _slabs.copy_into(self.out, self.result)
        return 0

    cdef object _refusal(self):
        for name, array in ("q", self.q), ("k", self.k), ("v", self.v):
            if not are_finite(array):
                return ValueError(f"{name} holds NaN or infinity in float32, which cannot be quantized")
        if self.mask is not None and not self.call.mask_is_boolean:
            if not are_finite(np.asarray(np.maximum(_slabs.without_repeats(self.mask).max(initial=0), 0))):
                return ValueError("mask holds NaN or plus infinity in float32")
        return ValueError("q, k, v or scale is so large that attention overflows float32")


cdef bint _broadcasts(cnp.ndarray array, cnp.ndarray q, int first_axis) noexcept:
    """Whether the axes of `array`, from `first_axis` to the front, can be broadcast to those of `q`."""
    cdef int axis
    for axis in range(first_axis, array.ndim):
        if _length(array, axis) != 1 and _length(array, axis) != _length(q, axis):
            return False
    return array.ndim <= q.ndim


cdef char* _batch_entry(cnp.ndarray array, cnp.ndarray q, Py_ssize_t index) noexcept:
    cdef char* entry = array.data
    cdef int axis
    for axis in range(SEQUENCE_AXES, q.ndim):
        entry += index % _length(q, axis) * _stride(array, axis)
        index //= _length(q, axis)
    return entry


cdef int _bind_batch(_Call call, cache) except -1:
    cdef cnp.ndarray q = call.q, mask = call.mask
    cdef Py_ssize_t batch = 1, keys = _length(call.k, 1), index
    cdef Sequence* sequence
    cdef KVCache own = None
    cdef int axis
    for axis in range(SEQUENCE_AXES, q.ndim):
        batch *= _length(q, axis)
    if cache is not None:
        own = call.claim(cache, batch)
        keys += own.pages.length
    if mask is not None and not (_broadcasts(mask, q, 1) and _length(mask, ITEM_AXIS) in (1, keys)):
        scores = (*shape_tuple(q.ndim - 1, q.shape), keys)
        raise ValueError(f"mask must broadcast to the scores' shape {scores}, not have shape {(<object>mask).shape}")
    call.make_sequences(batch)
    for index in range(batch):
        sequence = call.sequences + index
        sequence.q = _batch_entry(q, q, index)
        sequence.k = _batch_entry(call.k, q, index)
        sequence.v = _batch_entry(call.v, q, index)
        sequence.out = _batch_entry(call.result, q, index)
        sequence.queries = _length(q, 1)
        sequence.new_keys = _length(call.k, 1)
        if mask is not None:
            sequence.mask = _batch_entry(mask, q, index)
        if own is not None:
            sequence.cache = &own.pages
            sequence.batch_index = index
    return 0


def attention(q, k, v, *, mask=None, causal=False, scale=None, cache=None, out=None, threads=None):
    """Return softmax(scale * q @ k.T + mask) @ v as float32, with both products in 8 bits.

    `q` is (..., heads, T, d), `k` is (..., kv_heads, S, d) and `v` is (..., kv_heads, S, dv), where `kv_heads` divides
    `heads`. They are floats with any strides. The result is (..., heads, T, dv), and `scale` defaults to 1 / sqrt(d).

    `mask` broadcasts to (..., heads, T, S). It holds booleans, where true attends, or floats that are added. `causal`
    aligns the last query with the last key. A query that sees no key gives zeros.

    With `cache`, a `KVCache`, `k` and `v` are appended to it, and the queries see all that it holds.

    A query's result has the same bits on every CPU and thread count, whatever else is in the call.
    """
    cdef _Call call = _Call.__new__(_Call)
    call.bind_inputs(q, k, v, mask, head_axis=2, token_axis=1)
    if not (_broadcasts(call.k, call.q, SEQUENCE_AXES) and _broadcasts(call.v, call.q, SEQUENCE_AXES)):
        raise call.shape_error("the batch axes of k and v must broadcast to those of q")
    call.bind_options(causal, scale, threads)
    call.bind_result(out)
    try:
        _bind_batch(call, cache)
        call.run()
    finally:
        call.release_caches()
    return call.result if out is None else out


cdef int _place_packed_mask(_Call call, Sequence* sequence) except -1:
    cdef cnp.ndarray mask = call.mask
    cdef Py_ssize_t keys = all_keys(sequence)
    if mask.ndim != 3 or _length(mask, 2) not in (1, call.call.heads) or min(_length(mask, 1), _length(mask, 0)) < keys:
        raise ValueError(f"mask must have shape (heads or 1, P, P) with P >= {keys}, not {(<object>mask).shape}")
    sequence.mask = mask.data + (keys - sequence.queries) * call.call.mask.token_stride
    return 0


cdef int _bind_packed(_Call call, tuple lengths, tuple caches) except -1:
    cdef const Attention* strides = &call.call
    cdef Py_ssize_t rows = call.q.shape[0], start = 0, index
    cdef Sequence* sequence
    if caches is not None and len(caches) != len(lengths):
        raise ValueError(f"there must be a cache for each of the {len(lengths)} lengths, not {len(caches)}")
    call.make_sequences(len(lengths))
    for index in range(len(lengths)):
        sequence = call.sequences + index
        sequence.q = call.q.data + start * strides.q.token_stride
        sequence.k = call.k.data + start * strides.k.token_stride
        sequence.v = call.v.data + start * strides.v.token_stride
        sequence.out = call.result.data + start * strides.out.token_stride
        sequence.queries = checked_integer("a length", lengths[index], 0, rows - start)
        sequence.new_keys = sequence.queries
        if caches is not None:
            sequence.cache = &call.claim(caches[index], 1).pages
        if call.mask is not None:
            _place_packed_mask(call, sequence)
        start += sequence.queries
    if start != rows:
        raise ValueError(f"lengths must add up to the {rows} rows of q, not to {start}")
    return 0


def attend_packed(q, k, v, lengths, *, mask=None, causal=False, scale=None, caches=None, out=None, threads=None):
    """`attention` within each of several sequences, whose tokens lie one after another.

    The arrays are (tokens, heads, features). `caches` has a KVCache for each of the `lengths`. `mask` is indexed by the
    head, the query's position and the key's, which count from the start of the sequence, its cache included.
    """
    cdef _Call call = _Call.__new__(_Call)
    call.bind_inputs(q, k, v, mask, head_axis=1, token_axis=2)
    if not call.q.ndim == call.k.ndim == call.v.ndim == 3 or call.k.shape[0] != call.q.shape[0]:
        raise call.shape_error("q, k and v must have three axes, and the same number of tokens")
    call.bind_options(causal, scale, threads)
    call.bind_result(out)
    try:
        _bind_packed(call, tuple(lengths), None if caches is None else tuple(caches))
        call.run()
    finally:
        call.release_caches()
    return call.result if out is None else out
