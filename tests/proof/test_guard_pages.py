"""Every array against an inaccessible page: one byte too many, read or written, kills the process."""

import numpy as np
import oracle
import pytest
from layouts.placing import fenced_bytes
from oracle import assert_same, bell_shaped, full_range, product
from routes import every_route

import acl_py
from acl_py import kernels


def guarded(array, at_end, gap, order="C"):
    """A copy of the array, `gap` bytes from a page that may not be touched."""
    memory = fenced_bytes(array.nbytes + gap)
    start = len(memory) - array.nbytes - gap if at_end else gap
    copy = np.ndarray(array.shape, array.dtype, memory, start, order=order)
    copy[...] = array
    return copy


@pytest.fixture(params=[(False, 0), (True, 0), (False, 1), (True, 1)], ids=["start", "end", "odd-start", "odd-end"])
def place(request):
    return lambda array, order="C": guarded(array, *request.param, order)


@every_route
def test_matmul(isa, rng, place, route):
    m, n, k = route.shape
    a, b = place(full_range(rng, (m, k), np.int8), route.a_order), place(bell_shaped(rng, (k, n)), route.b_order)
    shapes = {"a_zero_point": m, "b_zero_point": n, "bias": n}
    vectors = {name: place(rng.integers(-128, 128, length, np.int32)) for name, length in shapes.items()}
    sums, scales = product(a, b, **vectors), [place(rng.random(length, np.float32) / 99) for length in (m, n)]
    for options, expected in [
        ({"accumulate": True}, sums.astype(np.int32) + 1),
        ({"accumulate": True}, sums + 1),
        ({"stage": acl_py.Requantize(scales[1])}, oracle.requantize(sums, scales[1])),
        ({"stage": acl_py.Requantize.fixed_point(2**30, -1, 0, np.int16)}, sums.clip(-32768, 32767).astype(np.int16)),
        ({"stage": acl_py.Dequantize(*scales)}, oracle.dequantize(sums, *scales)),
    ]:
        out = place(np.ones_like(expected))
        assert_same(route.matmul(a, b, out=out, **vectors, **options), expected, expected.dtype)


@every_route
def test_gemm(isa, rng, place, route):
    m, n, k = route.shape
    a, b, out, bias = (rng.integers(-9, 9, shape).astype(np.float32) for shape in [(m, k), (k, n), (m, n), n])
    result = route.gemm(place(a, route.a_order), place(b, route.b_order), beta=1, bias=place(bias), out=place(out))
    assert_same(result, a @ b + out + bias, np.float32)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("order", "CF")
def test_each_remainder(isa, rng, place, dtype, order):
    multiply, result_type = (acl_py.gemm, np.float32) if dtype == np.float32 else (acl_py.matmul, np.int32)
    for length in range(1, 68):
        for m, n, k in (length, length, length), (1, length, 68 - length), (length, 1, 68 - length):
            a, b = full_range(rng, (m, k), np.uint8), full_range(rng, (k, n), np.uint8)
            left, right = place(a.astype(dtype), order), place(b.astype(dtype), order)
            for given in right, acl_py.pack(right):
                out = place(np.ones((m, n), result_type))
                assert_same(multiply(left, given, out=out), product(a, b), result_type)


@pytest.mark.parametrize("length", [1, 3, 7, 15, 17, 31, 33, 65])
def test_quantization(isa, rng, place, length):
    x = rng.standard_normal((3, length), np.float32)
    assert_same(acl_py.Linear(place(x), place(x[:, 0]))(place(x)), oracle.linear(x, x, x[:, 0]), np.float32)
    for axis in 0, 1:
        scale, zero = oracle.choose_scale(x, np.uint8, False, (axis,))
        values = oracle.quantize(x, scale, zero, np.uint8)
        assert_same(acl_py.quantize(place(x), np.uint8, axis=axis)[0], values, np.uint8)
        for dtype in np.uint8, np.int16, np.int32:
            restored = acl_py.dequantize(place(values.astype(dtype)), place(scale), place(zero))
            assert_same(restored, (values.astype(np.float32) - zero) * scale, np.float32)


@pytest.mark.parametrize("shape", [(1, 1, 1), (5, 19, 7), (17, 67, 33)])
def test_the_parts(isa, rng, place, shape):
    def run(kernel, *arguments, prepare=lambda kernel: None, **options):
        kernel.configure(*arguments, **options)
        prepare(kernel)
        kernel.run()

    def give_workspace(kernel):
        kernel.set_workspace(place(np.zeros(kernel.workspace_size(), np.uint8)))

    def give_buffer(kernel):
        kernel.pretranspose_b(place(np.zeros(kernel.pretransposed_size, np.uint8)), b)

    m, n, k = shape
    a, b = place(full_range(rng, (m, k), np.uint8)), place(full_range(rng, (k, n), np.int8))
    c, rows, columns = (place(np.zeros(size, np.int32)) for size in [(m, n), m, n])
    for is_reshaped in False, True:
        left, right = (place(kernels.interleave4x4(a)), place(kernels.transpose1xw(b))) if is_reshaped else (a, b)
        run(kernels.GemmLowpKernel(), a, b, c, prepare=give_workspace)
        run(kernels.MatrixAReductionKernel(), left, rows, is_reshaped=is_reshaped)
        run(kernels.MatrixBReductionKernel(), right, columns, is_reshaped=is_reshaped)
        run(kernels.OffsetContributionKernel(), c, columns, rows, k, -3, -5)
        assert_same(c, product(a, b, 3, 5))
    run(kernels.GemvPretransposedKernel(), a, b, c, bias=columns, prepare=give_buffer)
    assert_same(c, product(a, b, bias=columns))
