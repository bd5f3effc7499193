"""The operators that take each token alone: the two norms, the gate and the rotary embedding."""

import numpy as np

cimport numpy as cnp

from acl_py._bind._arrays cimport as_output, check_apart, overlap
from acl_py._bind._float_arrays cimport (
    are_finite,
    as_float32_output,
    as_floats,
    checked_number,
    float_type,
    has_shape,
    new_float32,
    rows_of,
)
from acl_py._engine._floats cimport SINGLE, float32_rows
from acl_py._engine._tokenwise cimport GATE, NORM, TURN, Tokenwise, run_tokenwise, tokenwise_microseconds
from acl_py._ukernels._contract cimport acl_curve
from acl_py._ukernels._float_mode cimport narrowed
from acl_py._ukernels._transformer cimport acl_turn
from acl_py.runtime._durations cimport RELEASES_GIL_MICROSECONDS
from acl_py.runtime._status cimport NOT_FINITE, Status, raise_for
from acl_py.runtime._threads cimport checked_threads

from acl_py._bind import _curves, _slabs

cnp.import_array()

cdef enum:
    OVERLAP_WORK = 10000  # NumPy gives up on telling whether two arrays share memory after this much.

cdef cnp.ndarray _SILU = _curves.CURVES["silu"]


cdef Status _run(const Tokenwise* job, int threads) noexcept:
    if tokenwise_microseconds(job) < RELEASES_GIL_MICROSECONDS:
        return run_tokenwise(job, threads, True)
    with nogil:
        return run_tokenwise(job, threads, True)


cdef inline bint _has_adjacent_rows(cnp.ndarray array) noexcept:
    return array.strides[array.ndim - 1] == 4 or array.shape[array.ndim - 1] < 2


cdef inline bint _is_same_view(cnp.ndarray one, cnp.ndarray other) noexcept:
    return (one.data == other.data and has_shape(one, other.ndim, other.shape)
            and cnp.PyArray_CompareLists(one.strides, other.strides, one.ndim))


cdef bint _may_be_overwritten(cnp.ndarray source, cnp.ndarray written) except -1:
    """Before it is read, that is. Each element is read before the same element is written."""
    if written is None or not overlap(source, written) or _is_same_view(source, written):
        return False
    return np.may_share_memory(source, written, max_work=OVERLAP_WORK)


cdef cnp.ndarray _readable(cnp.ndarray source, cnp.ndarray out, cnp.ndarray residual):
    """`source` if the micro-kernels can read it in place, and otherwise a copy."""
    cdef bint is_plain = float_type(source) == SINGLE and _has_adjacent_rows(source)
    if is_plain and not _may_be_overwritten(source, out) and not _may_be_overwritten(source, residual):
        return source
    return _slabs.copied(source, np.float32)


cdef cnp.ndarray _as_tokens(str name, value):
    cdef cnp.ndarray array = as_floats(name, value)
    if array.ndim == 0:
        raise ValueError(f"{name} must have at least one axis")
    return array


cdef cnp.ndarray _as_parameter(str name, value, cnp.ndarray x, cnp.ndarray out, cnp.ndarray residual):
    """A float for each of the features of `x`."""
    if value is None:
        return None
    cdef cnp.ndarray array = as_floats(name, value)
    if not has_shape(array, 1, x.shape + x.ndim - 1):
        raise ValueError(f"{name} must have shape ({x.shape[x.ndim - 1]},), not {(<object>array).shape}")
    if residual is not None and overlap(array, residual):
        return _slabs.copied(array, np.float32)
    return _readable(array, out, None)


cdef cnp.ndarray _result_for(cnp.ndarray x, cnp.ndarray out):
    """`out` if the micro-kernels can write to it, and otherwise a new array."""
    return out if out is not None and _has_adjacent_rows(out) else new_float32(x.ndim, x.shape)


cdef int _copy_back(cnp.ndarray given, cnp.ndarray used) except -1:
    if given is not None and given is not used:
        _slabs.copy_into(given, used)
    return 0


cdef object _norm_refusal(cnp.ndarray x, cnp.ndarray residual):
    name, values = ("x", x) if residual is None else ("residual + x", residual)
    if are_finite(values):
        return ValueError(f"{name} is so large that its variance overflows float32")
    return ValueError(f"{name} holds NaN or infinity in float32")


cdef object _normalize(given_x, given_weight, given_bias, eps, given_residual, given_out, threads, bint is_centred):
    cdef cnp.ndarray x = _as_tokens("x", given_x), residual = None, out = None
    if given_residual is not None:
        residual = as_float32_output("residual", given_residual, x.ndim, x.shape)
    if given_out is not None:
        out = as_float32_output("out", given_out, x.ndim, x.shape)
    if residual is not None and out is not None and not _is_same_view(out, residual):
        check_apart("out", out, "a part of residual", residual)
    cdef cnp.ndarray weight = _as_parameter("weight", given_weight, x, out, residual)
    cdef cnp.ndarray bias = _as_parameter("bias", given_bias, x, out, residual)
    cdef double checked_eps = checked_number("eps", eps)
    if checked_eps < 0:
        raise ValueError(f"eps must not be negative, not {eps}")
    cdef int thread_count = checked_threads("threads", threads)

    cdef cnp.ndarray result = _result_for(x, out)
    cdef cnp.ndarray stream = None if residual is None else _readable(residual, None, None)
    cdef Tokenwise job
    x = _readable(x, out, residual)
    job.kind = NORM
    job.width = x.shape[x.ndim - 1]
    job.x = rows_of(x, SINGLE)
    job.out = rows_of(result, SINGLE)
    job.other = float32_rows(NULL, 0, 0, 0) if stream is None else rows_of(stream, SINGLE)
    job.norm.weight = NULL if weight is None else weight.data
    job.norm.bias = NULL if bias is None else bias.data
    job.norm.size = job.width
    job.norm.eps = narrowed(checked_eps)
    job.norm.is_centred = is_centred
    cdef Status status = _run(&job, thread_count)
    if status == NOT_FINITE:
        raise _norm_refusal(x, stream)
    raise_for(status)
    _copy_back(residual, stream)
    _copy_back(out, result)
    return result if given_out is None else given_out


def layer_norm(x, weight=None, bias=None, *, eps=1e-5, residual=None, out=None, threads=None):
    """Return (x - mean) / sqrt(variance + eps) * weight + bias along the last axis, as float32.

    `residual` is a float32 array that is first updated in place, `residual += x`, and the norm is then taken of that.
    `out` may be `x` or `residual`. A row's result has the same bits on every CPU and thread count.
    """
    return _normalize(x, weight, bias, eps, residual, out, threads, True)


def rms_norm(x, weight=None, *, eps=1e-6, residual=None, out=None, threads=None):
    """Return x / sqrt(mean(x ** 2) + eps) * weight along the last axis, as float32.

    `residual` and `out` are as for `layer_norm`.
    """
    return _normalize(x, weight, None, eps, residual, out, threads, False)


def gate(x, up, *, out=None, threads=None):
    """Return silu(x) * up. `out` may be either input."""
    cdef cnp.ndarray gates = _as_tokens("x", x), ups = as_floats("up", up)
    cdef cnp.ndarray target = None if out is None else as_float32_output("out", out, gates.ndim, gates.shape)
    cdef Tokenwise job
    if not has_shape(ups, gates.ndim, gates.shape):
        raise ValueError(f"up must have shape {(<object>gates).shape}, not {(<object>ups).shape}")
    cdef cnp.ndarray result = _result_for(gates, target)
    gates, ups = _readable(gates, target, None), _readable(ups, target, None)
    job.kind = GATE
    job.width = gates.shape[gates.ndim - 1]
    job.x = rows_of(gates, SINGLE)
    job.other = rows_of(ups, SINGLE)
    job.out = rows_of(result, SINGLE)
    job.curve = <const acl_curve*>_SILU.data
    raise_for(_run(&job, checked_threads("threads", threads)))
    _copy_back(target, result)
    return result if out is None else out


def rotate_positions(x, table, *, interleaved=False, threads=None):
    """Apply a rotary embedding in place to `x`, which is (tokens, heads, d), given each token's row of `rotary_table`.

    Pair i of a head is its values i and i + d / 2, or if `interleaved`, 2 i and 2 i + 1.
    """
    cdef cnp.ndarray given = as_output("x", x), angles = as_floats("table", table)
    cdef Tokenwise job
    if float_type(given) != SINGLE:
        raise TypeError(f"x must have dtype float32, not {given.dtype}")
    if given.ndim != 3 or given.shape[2] % 2:
        raise ValueError(f"x must have shape (tokens, heads, d) with an even d, not {(<object>given).shape}")
    cdef cnp.npy_intp[3] shape = [given.shape[0], 2, given.shape[2] // 2]
    if not has_shape(angles, 3, shape):
        raise ValueError(f"table must have shape {tuple(shape)}, not {(<object>angles).shape}")
    cdef cnp.ndarray heads = _readable(given, None, None)
    angles = _readable(angles, heads, None)
    job.kind = TURN
    job.width = heads.shape[1] * heads.shape[2]
    job.out = float32_rows(heads.data, heads.shape[0], heads.strides[0], 4)
    job.other = float32_rows(angles.data, angles.shape[0], angles.strides[0], 4)
    job.sines_at = angles.strides[1]
    job.turn = acl_turn(NULL, heads.shape[1], heads.strides[1], angles.shape[2], NULL, NULL, interleaved)
    raise_for(_run(&job, checked_threads("threads", threads)))
    _copy_back(given, heads)
