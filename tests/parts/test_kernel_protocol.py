"""What every kernel promises: any sub-window, any schedule, rebinding, and errors for misuse."""

import gc
from typing import NamedTuple

import numpy as np
import pytest
from oracle import assert_same, full_range, product

from acl_py import kernels
from acl_py.runtime import Scheduler, Window


class Case(NamedTuple):
    kernel: object
    tensors: dict
    out: np.ndarray
    expected: np.ndarray
    columns_per_step: int = 1


def reduction(kind, axis, reshape=None):
    def make(rng):
        plain, kernel = full_range(rng, (3, 37, 37), np.int8), kind()
        tensors = {"src": reshape(plain) if reshape else plain, "dst": full_range(rng, (3, 37), np.int32)}
        kernel.configure(**tensors, is_reshaped=bool(reshape))
        return Case(kernel, tensors, tensors["dst"], plain.sum(axis))

    return make


def offset_contribution(rng):
    c, columns, rows = (full_range(rng, shape, np.int32) for shape in [(3, 9, 37), 37, (3, 9)])
    kernel, tensors = kernels.OffsetContributionKernel(), {"mm_result": c, "vector_sum_col": columns}
    kernel.configure(c, columns, rows, 11, -3, 5)
    return Case(kernel, {**tensors, "vector_sum_row": rows}, c, c - 3 * columns + 5 * rows[..., None] - 165)


def gemm_lowp(rng):
    a, b = full_range(rng, (3, 21, 35), np.int8), full_range(rng, (3, 35, 37), np.uint8)
    kernel, c = kernels.GemmLowpKernel(), full_range(rng, (3, 21, 37), np.int32)
    kernel.configure(a, b, c, 2, 1)
    return Case(kernel, {"a": a, "b": b, "c": c}, c, (2 * product(a, b) + c).astype(np.int32))


def gemv(rng):
    """960 columns are a whole number of tiles on every ISA."""
    a, b = full_range(rng, (3, 35), np.uint8), full_range(rng, (3, 35, 2900), np.int8)
    kernel, c = kernels.GemvPretransposedKernel(), full_range(rng, (3, 2900), np.int32)
    bias = full_range(rng, (3, 2900), np.int16)
    kernel.configure(a, b, c, bias=bias, activation="relu", inner_block_size=16, outer_block_size=960)
    kernel.pretranspose_b(bytearray(kernel.pretransposed_size), b)
    return Case(kernel, {"a": a, "c": c, "bias": bias}, c, (product(a[:, None], b)[:, 0] + bias).clip(0), 960)


MAKERS = {
    "rows": reduction(kernels.MatrixAReductionKernel, 2),
    "rows-reshaped": reduction(kernels.MatrixAReductionKernel, 2, kernels.interleave4x4),
    "columns": reduction(kernels.MatrixBReductionKernel, 1),
    "columns-reshaped": reduction(kernels.MatrixBReductionKernel, 1, kernels.transpose1xw),
    "offsets": offset_contribution,
    "gemm": gemm_lowp,
    "gemv": gemv,
}


@pytest.fixture(params=MAKERS)
def make(request, rng):
    return lambda: MAKERS[request.param](rng)


def test_a_window_writes_its_outputs_and_no_others(isa, rng, make):
    for _ in range(25):
        case = make()
        spans = [sorted(rng.integers(0, length + 1, 2)) for length in case.kernel.window.shape]
        where = (*(slice(*span) for span in spans[:0:-1]), slice(*(case.columns_per_step * at for at in spans[0])))
        expected = case.out.copy()
        expected[where] = case.expected[where]
        case.kernel.run(Window(*spans), thread_id=3)
        assert_same(case.out, expected)


@pytest.mark.parametrize("strategy", ["static", "dynamic", "2d"])
def test_any_schedule(isa, make, strategy):
    for threads in 1, 2, 3, 8:
        case = make()
        Scheduler(threads).schedule(case.kernel, strategy=strategy)
        assert_same(case.out, case.expected)


@pytest.mark.parametrize("form", [dict, lambda tensors: tuple(tensors.values())])
def test_tensors_are_rebound_for_one_run(make, form):
    case = make()
    before = case.out.copy()
    for run in case.kernel.run, lambda tensors: Scheduler(2).schedule(case.kernel, tensors=tensors):
        copies = {name: np.array(array, order="F") for name, array in case.tensors.items()}
        run(tensors=form(copies))
        assert_same(next(copies[name] for name in copies if case.tensors[name] is case.out), case.expected)
        assert_same(case.out, before)
    case.kernel.run()
    assert_same(case.out, case.expected)


def test_a_kernel_keeps_its_arrays_alive(make):
    kernel, tensors, out, expected, _ = make()
    del tensors
    gc.collect()
    make()  # would take over the freed memory
    kernel.run()
    assert_same(out, expected)


def test_an_array_changed_after_configure(make):
    for name in make().tensors:
        case = make()
        case.tensors[name].resize(1, refcheck=False)
        with pytest.raises(ValueError, match=rf"\b{name}\b"):
            case.kernel.run()
    case = make()
    case.out.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        case.kernel.run()


def test_run_before_configure(make):
    kernel = type(make().kernel)()
    for call in kernel.run, lambda: kernel.window, lambda: Scheduler().schedule(kernel):
        with pytest.raises(RuntimeError, match=f"{kernel.name} is not configured"):
            call()


def test_misuse_of_run_writes_nothing(make):
    kernel, tensors, out, _, _ = make()
    before, (name, array), (first, *others) = out.copy(), next(iter(tensors.items())), kernel.window
    for arguments, error, message in [
        ({"window": Window(first[1] + 1, *others)}, ValueError, "outside"),
        ({"window": Window((0, first[1], 2), *others)}, ValueError, "steps"),
        ({"window": Window(1)}, ValueError, "dimensions"),
        ({"window": tuple(kernel.window)}, TypeError, "^window"),
        ({"thread_id": -1}, ValueError, "^thread_id"),
        ({"thread_id": 4096}, ValueError, "^thread_id"),
        ({"tensors": {"z": array}}, ValueError, "^tensors"),
        ({"tensors": (array,)}, ValueError, "^tensors"),
        ({"tensors": array}, TypeError, "^tensors"),
        ({"tensors": {name: array[:-1]}}, ValueError, rf"\b({name}|dst|vector_sum_row)\b"),
        ({"tensors": {name: array.astype(np.int64)}}, TypeError, f"^{name}"),
    ]:
        with pytest.raises(error, match=message):
            kernel.run(**arguments)
    assert_same(out, before)
