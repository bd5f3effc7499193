"""`acl_py.kernels`, `acl_py.functions` and `acl_py.runtime`."""

import numpy as np
from oracle import assert_same, product

from acl_py import kernels
from acl_py.functions import GemmInterleaved
from acl_py.runtime import Scheduler
from layouts.case_products import draw_sizes
from layouts.joining import joins, takes_no_arrays

takes_no_arrays("acl_py.runtime.Window*", "acl_py.runtime.BufferManager*", "acl_py.runtime.MemoryManager*")
takes_no_arrays("acl_py.runtime.WeightsManager*")  # It knows an array by its identity, and never reads it.
takes_no_arrays("acl_py.runtime.Scheduler", "acl_py.runtime.Scheduler.run_workloads")
takes_no_arrays("acl_py.kernels.*Kernel", "acl_py.kernels.GemmLowpKernel.workspace_size")
takes_no_arrays(*(f"acl_py.functions.GemmInterleaved{member}" for member in ("", ".prepare", ".run")))

NOT_ARRAYS = "window thread_id kernel split_dimension strategy alpha beta inner_block_size outer_block_size"


def methods(kernel, *others):
    return [f"acl_py.kernels.{kernel}.{method}" for method in ("validate", "configure", "run", *others)]


def configure(trial, kernel, *arguments, **options):
    trial.call(kernel.validate, *arguments, **options)
    trial.call(kernel.configure, *arguments, **options)
    return kernel


def run(trial, kernel, **replaceable):
    """Run it whole or on a scheduler, and perhaps on other copies of some inputs."""
    tensors = {name: array for name, array in replaceable.items() if trial.chance()}
    if trial.chance():
        trial.call(kernel.run, tensors=tensors)
    else:
        trial.call(Scheduler(trial.threads()).schedule, kernel, strategy="dynamic", tensors=tensors)


def integers(trial, *shape):
    return trial.rng.integers(-999, 999, shape, np.int32)


def scratch(trial, size):
    return trial.output(np.zeros(size, np.uint8), contiguous=True)


@joins(
    *methods("GemmLowpKernel", "set_workspace"),
    "acl_py.runtime.Scheduler.schedule",
    not_arrays=f"{NOT_ARRAYS} transpose_a transpose_b",
)
def gemm_lowp(trial):
    batches, (m, n, k) = trial.one_of((), (2,)), trial.sizes(70, 150, 200)
    a, b, before = trial.bytes(*batches, m, k), trial.bytes(k, n), integers(trial, *batches, m, n)
    c, alpha, beta = trial.output(before), trial.one_of(1, 1, -2), trial.one_of(0, 0, 1, 3)
    kernel = configure(trial, kernels.GemmLowpKernel(), a, b, c, alpha, beta)
    if trial.chance(0.3):
        trial.call(kernel.set_workspace, scratch(trial, kernel.workspace_size(3)))
    elif trial.chance(0.3):
        configure(trial, kernel, a, b, c, alpha, beta, workspace=scratch(trial, kernel.workspace_size(3)))
    run(trial, kernel, a=a, b=b)
    assert_same(c, alpha * product(a, b) + beta * before)


@joins(
    *methods("GemvPretransposedKernel", "pretranspose_b", "set_pretransposed_b"), not_arrays=f"{NOT_ARRAYS} activation"
)
def gemv(trial):
    batches, n, k = trial.sizes(3, 300, 300)
    make, dtype = trial.one_of((trial.bytes, np.int32), (trial.whole_floats, np.float32))
    a, b, bias = make(batches, k), make(k, n), integers(trial, n).astype(dtype)
    c = trial.output(np.zeros((batches, n), dtype))
    kernel = configure(trial, kernels.GemvPretransposedKernel(), a, b, c, bias=bias)
    buffer = scratch(trial, kernel.pretransposed_size)
    trial.call(kernel.pretranspose_b, buffer, b)
    if trial.chance():
        trial.call(kernel.set_pretransposed_b, buffer)
    run(trial, kernel, a=a)
    assert_same(c, product(a, b, bias=bias), dtype)


@joins(
    *methods("MatrixAReductionKernel"),
    *methods("MatrixBReductionKernel"),
    *("acl_py.kernels.interleave4x4", "acl_py.kernels.transpose1xw"),
    not_arrays=f"{NOT_ARRAYS} k is_reshaped scalar",
)
def reductions(trial):
    matrix, is_reshaped = trial.bytes(*trial.one_of((), (2,)), *trial.sizes(150, 150)), trial.chance()
    for kernel, reshape, axis in [
        (kernels.MatrixAReductionKernel(), kernels.interleave4x4, -1),
        (kernels.MatrixBReductionKernel(), kernels.transpose1xw, -2),
    ]:
        expected = matrix.sum(axis, dtype=np.int32)
        source, sums = trial.call(reshape, matrix) if is_reshaped else matrix, trial.output(np.zeros_like(expected))
        run(trial, configure(trial, kernel, source, sums, is_reshaped=is_reshaped), src=source)
        assert_same(sums, expected)


@joins(*methods("OffsetContributionKernel"), not_arrays=f"{NOT_ARRAYS} k a_offset b_offset")
def offset_contribution(trial):
    batches, m, n = trial.sizes(3, 70, 150)
    before, columns, rows = integers(trial, batches, m, n), integers(trial, batches, n), integers(trial, batches, m)
    result = trial.output(before)
    kernel = configure(trial, kernels.OffsetContributionKernel(), result, columns, rows, 11, -3, 5)
    run(trial, kernel, vector_sum_col=columns, vector_sum_row=rows)
    assert_same(result, before - 3 * columns[:, None, :] + 5 * rows[:, :, None] - 3 * 5 * 11)


@joins(
    *("acl_py.functions.GemmInterleaved.validate", "acl_py.functions.GemmInterleaved.configure"),
    not_arrays=f"{NOT_ARRAYS} pretranspose_b",
)
def gemm_interleaved(trial):
    batches, m, n, k = draw_sizes(trial)
    make, dtype = trial.one_of((trial.bytes, np.int32), (trial.whole_floats, np.float32))
    a, b, before = make(*batches[:1], m, k), make(k, n), integers(trial, *batches[:1], m, n).astype(dtype)
    c, alpha, beta = trial.output(before), trial.one_of(1, 1, -2), trial.one_of(0, 0, 1, 3)
    function = configure(trial, GemmInterleaved(), a, b, c, alpha, beta, pretranspose_b=trial.chance())
    trial.call(function.run, threads=trial.threads())
    assert_same(c, alpha * product(a, b) + beta * before, dtype)
