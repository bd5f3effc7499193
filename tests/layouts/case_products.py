"""`matmul` with its stages, `gemm` and `pack`."""

import numpy as np
import oracle
from oracle import assert_same, full_range, product
from routes import ROUTES

import acl_py
from acl_py import _inspect
from layouts.joining import joins, takes_no_arrays

takes_no_arrays("acl_py.PackedMatrix", "acl_py.PackedMatrix.unpack", "acl_py.show_config")
takes_no_arrays("acl_py.available_isas", "acl_py.current_isa", "acl_py.get_num_threads", "acl_py.set_num_threads")

EVERY_ROUTE = set(_inspect.ROUTES)


def draw_sizes(trial):
    """Batches, M, N and K. The larger ones lie near the shapes that are known to take each route."""
    if trial.is_tiny:
        return trial.one_of((), (), (3,), (2, 2)), *trial.sizes(64, 64, 64)
    shape = trial.one_of(*ROUTES.values()).shape
    batches = trial.one_of((), (2,)) if np.prod(shape) < 1_000_000 else ()
    return batches, *(trial.between(length, length + length // 4) for length in shape)


def draw_operands(trial, make):
    batches, m, n, k = draw_sizes(trial)
    a, b = make(*trial.one_of(batches, batches, ()), m, k), make(*trial.one_of(batches, batches, ()), k, n)
    if trial.chance(0.05):
        a = np.broadcast_to(a[..., :1, :], a.shape)
    if trial.chance(0.05):
        b = np.broadcast_to(b[..., :1, :], b.shape)
    if trial.chance(0.05) and m < 400:
        a = trial.input(a)
        b = a.swapaxes(-1, -2)  # One triangle is computed, and mirrored.
    return a, b


def parameter_shape(trial, result_shape, axis):
    """A scalar, one value for each row (axis -2) or column (axis -1), or that for each batch."""
    for_each_batch = (
        (*result_shape[:-2], result_shape[-2], 1) if axis == -2 else (*result_shape[:-2], 1, result_shape[-1])
    )
    return trial.one_of((), (result_shape[axis],), for_each_batch)


def draw_stage(trial, sums):
    """A stage, and what it makes of those sums."""
    n, kind = sums.shape[-1], trial.one_of("dequantize", "scale", "fixed point")
    if kind == "dequantize":
        a_scale, b_scale, bias = (trial.floats(*parameter_shape(trial, sums.shape, axis)) for axis in (-2, -1, -1))
        stage = trial.call(acl_py.Dequantize, a_scale, b_scale, bias=bias)
        return stage, oracle.dequantize(sums, a_scale, b_scale, bias)
    dtype = trial.one_of(np.int8, np.uint8, np.int16)
    if kind == "scale" or sums.size > 300:  # The oracle's fixed point is slow.
        scale = (0.5 + trial.rng.random(n)) * np.iinfo(dtype).max / np.abs(sums).max(initial=1)
        return trial.call(acl_py.Requantize, scale, 3, dtype), oracle.requantize(sums, scale, 3, dtype)
    multiplier, shift = trial.rng.integers(2**30, 2**31, n), trial.rng.integers(4, 12, n)
    stage = trial.call(acl_py.Requantize.fixed_point, multiplier, shift, 3, dtype)
    return stage, oracle.requantize(sums, None, 3, dtype, "gemmlowp", None, multiplier, shift)


def maybe_packed(trial, b):
    return trial.call(acl_py.pack, b, threads=trial.threads()) if trial.chance(0.4) else b


@joins(
    *("acl_py.matmul", "acl_py.pack", "acl_py.Dequantize", "acl_py.Requantize", "acl_py.Requantize.fixed_point"),
    not_arrays="stage dtype accumulate zero_point rounding clamp activation",
    routes=EVERY_ROUTE,
    trials=500,
)
def matmul(trial):
    a, b = draw_operands(trial, trial.bytes)
    shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    options = {}
    if trial.chance():
        for name, axis, dtype in ("a_zero_point", -2, a.dtype), ("b_zero_point", -1, b.dtype), ("bias", -1, np.int16):
            if trial.chance():
                values = full_range(trial.rng, parameter_shape(trial, shape, axis), dtype)
                options[name] = np.asarray(values, trial.one_of(dtype, np.int32, np.int64))
    expected = product(a, b, **options)

    kind = trial.one_of("int32", "int32", "int32", "int64", "stage", "stage")
    if kind == "stage":
        options["stage"], expected = draw_stage(trial, expected)
    expected = expected if kind == "stage" else expected.astype(kind)
    before = trial.rng.integers(0, 100, shape).astype(expected.dtype)
    if kind != "stage" and trial.chance(0.2):
        options["accumulate"], expected = trial.one_of(True, "checked"), expected + before
    if b.ndim == 2 and shape[-1] == 1 and options.keys() <= {"accumulate"}:
        b, before, expected = b[:, 0], before[..., 0], expected[..., 0]
    else:
        b = maybe_packed(trial, b)

    out = trial.output(before)
    trial.call(acl_py.matmul, a, b, out=out, threads=trial.threads(), **options)
    assert_same(out, expected, expected.dtype)


@joins("acl_py.gemm", not_arrays="alpha beta activation", routes={"in place", "grid", "ring"}, trials=160)
def gemm(trial):
    a, b = draw_operands(trial, trial.whole_floats)
    sums, alpha, beta = product(a, b), trial.one_of(1, 1, -2), trial.one_of(0, 0, 1, 3)
    before, bias = trial.whole_floats(*sums.shape), trial.one_of(None, trial.whole_floats(sums.shape[-1]))
    out = trial.output(before)
    options = {"alpha": alpha, "beta": beta, "bias": bias, "out": out, "threads": trial.threads()}
    trial.call(acl_py.gemm, a, maybe_packed(trial, b), **options)
    assert_same(out, alpha * sums + beta * before + (0 if bias is None else bias), np.float32)
