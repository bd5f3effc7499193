"""Results do not depend on the caller's rounding or flushing of subnormals, and its mode is left as it was."""

import float_modes
import numpy as np
import oracle
import pytest
from hosting import run_host

import acl_py
from acl_py import Dequantize, Linear, Requantize, dequantize, gemm, matmul, quantize
from acl_py.functions import GemmInterleaved
from acl_py.kernels import GemvPretransposedKernel
from acl_py.runtime import Scheduler, Window

RNG = np.random.default_rng(17)
A, B = oracle.full_range(RNG, (150, 200), np.uint8), oracle.full_range(RNG, (200, 130), np.int8)
X, W = RNG.standard_normal((150, 200), np.float32), RNG.standard_normal((200, 130), np.float32)
# Made here, so that the tests' own arithmetic is done in the standard mode.
SUBNORMAL, SMALL = np.float32(3e-41), np.float32(1e-20)
SUBNORMAL_X, SMALL_X, SMALL_W = X * SUBNORMAL, X * SMALL, W * SMALL
DOUBLES, SCALES = RNG.standard_normal((130, 200)), RNG.uniform(1e-4, 1e-3, 130)
HUGE_C = np.full((150, 130), 1e38, np.float32)


def by_function(**options):
    function, c = GemmInterleaved(), HUGE_C.copy()
    function.configure(X, W, c, **options)
    function.run()
    return c


def by_kernel():
    kernel, c = GemvPretransposedKernel(), np.empty(130, np.float32)
    kernel.configure(X[0], W, c, bias=0.7, activation=(-0.7, 0.7))
    buffer = np.empty(kernel.pretransposed_size, np.uint8)
    kernel.pretranspose_b(buffer, W)
    Scheduler(2).schedule(kernel)
    return c


CALLS = {
    "Dequantize to subnormals": lambda: matmul(A, B, stage=Dequantize(1e-21, 1e-22), threads=2),
    "Dequantize": lambda: matmul(A, B, stage=Dequantize(0.7, SCALES, bias=0.1, activation=(-0.7, 0.1))),
    "Dequantize of one row": lambda: matmul(A[0], B, stage=Dequantize(SUBNORMAL, 0.7, activation=(0, 1e-40))),
    "Requantize": lambda: matmul(A, B, stage=Requantize(SCALES, dtype=np.int16), threads=2),
    "multipliers": lambda: Requantize([1 - 2**-32 - 2**-53, 1e-310, SUBNORMAL], rounding="ruy").multiplier,
    "gemm": lambda: gemm(X, W, alpha=0.7, bias=0.1, activation=(-0.7, 0.1), threads=2),
    "gemm to subnormals": lambda: gemm(SMALL_X, acl_py.pack(SMALL_W), threads=2),
    "gemm with a subnormal alpha": lambda: gemm(X, W, alpha=SUBNORMAL),
    "gemm with a subnormal beta": lambda: gemm(X, W, beta=1e-39, out=HUGE_C.copy()),
    "GemmInterleaved": lambda: by_function(alpha=0.7, beta=1e-39),
    "a kernel": by_kernel,
    "quantize": lambda: quantize(DOUBLES, np.uint8, axis=0, threads=2),
    "quantize subnormals": lambda: quantize(SUBNORMAL_X, axis=1),
    "quantize by a subnormal": lambda: quantize(SUBNORMAL_X, scale=SUBNORMAL),
    "dequantize": lambda: dequantize(B, SCALES, axis=1),
    "dequantize to subnormals": lambda: dequantize(B, 1e-42),
    "Linear": lambda: Linear(DOUBLES, SCALES, activation=(-0.7, 0.1))(X, threads=2),
    "Linear to subnormals": lambda: Linear(SMALL_W.T)(SMALL_X),
    "Linear of subnormals": lambda: Linear(DOUBLES)(SUBNORMAL_X[0]),
}


def bits(result):
    return [np.asarray(part).tobytes() for part in (result if isinstance(result, tuple) else [result])]


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_every_mode_gives_the_same_bits(call):
    expected = bits(call())
    for mode in float_modes.MODES:
        with float_modes.entered(mode):
            result = call()
        assert bits(result) == expected, mode


def test_a_team_that_was_opened_while_flushing_keeps_subnormals():
    run_host("""
        import acl_py, float_modes
        scale = np.float32(1e-20) * np.float32(1e-20)
        wanted, stage = expected.astype(np.float32) * scale, acl_py.Dequantize(1e-20, 1e-20)
        with float_modes.entered("flushing"):
            assert np.float32(1e-20) * np.float32(1e-20) == 0 and team_size(2)
            first = acl_py.matmul(a, b, stage=stage, threads=2)
        for result in first, *(acl_py.matmul(a, b, stage=stage, threads=2) for _ in range(20)):
            assert result.tobytes() == wanted.tobytes() and result.any()
    """)


@pytest.mark.parametrize("mode", float_modes.MODES)
def test_importing_in_any_mode_loses_no_instruction_set(mode):
    run_host(f"""
        import warnings, float_modes
        warnings.simplefilter("error")
        with float_modes.entered({mode!r}):
            import acl_py
        assert acl_py.available_isas() == {acl_py.available_isas()!r}
        check()
    """)


@pytest.mark.parametrize("mode", float_modes.MODES)
def test_a_users_kernel_runs_in_the_callers_mode_and_an_error_leaves_it(mode):
    class Census:
        window, seen = Window(2), set()

        def run(self, window, thread_id):
            self.seen.add(float_modes.current())

    with float_modes.entered(mode):
        Scheduler(2).schedule(Census())
        for call in lambda: quantize([np.nan]), lambda: gemm(X, W, beta=1e-39), lambda: Requantize(np.nan):
            with pytest.raises(ValueError):
                call()
    assert Census.seen == {mode}
