"""Seeded searches against the oracle. For a longer one: pytest tests/proof/test_properties.py --examples 20000."""

import numpy as np
import oracle
import pytest
from oracle import SIGN_PAIRS, assert_same, bell_shaped, full_range, product
from support import require_module

import acl_py
from acl_py.functions import GemmInterleaved

hypothesis = require_module("hypothesis")
st = require_module("hypothesis.strategies")

pytestmark = pytest.mark.timeout(0)  # --examples decides how long they take
MOST_PRODUCTS = 6_000_000


@pytest.fixture
def for_all(request, isa):
    def search(check):
        @hypothesis.settings(
            max_examples=request.config.getoption("--examples"),
            derandomize=True,
            deadline=None,
            database=None,
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        @hypothesis.given(st.data())
        def run(data):
            check(Draws(data.draw))

        run()

    return search


class Draws:
    def __init__(self, draw):
        self.draw, self.rng = draw, np.random.default_rng(draw(st.integers(0, 2**32)))

    def one_of(self, *values):
        return self.draw(st.sampled_from(values))

    def between(self, low, high):
        return self.draw(st.integers(low, high))

    def sizes(self):
        m, n = (self.between(*self.one_of((0, 3), (1, 1), (2, 40), (41, 600))) for _ in range(2))
        k = self.between(*self.one_of((0, 9), (10, 300), (301, 9000)))
        return m, n, min(k, MOST_PRODUCTS // max(m * n, 600))

    def broadcastable(self, shape):
        return tuple(self.one_of(length, 1) for length in shape[self.between(0, len(shape)) :])

    def laid_out(self, array):
        """The same values with other strides."""
        if not array.ndim or self.one_of(True, False):
            return array
        order = self.draw(st.permutations(range(array.ndim)))
        steps = [self.one_of(1, -1, 2) for _ in order]
        room = np.zeros([array.shape[axis] * abs(steps[axis]) for axis in order], array.dtype)
        view = room.transpose(np.argsort(order))[tuple(slice(None, None, step) for step in steps)]
        view[...] = array
        return view

    def matrix(self, shape, dtype):
        spread = self.one_of(None, 20, 36)
        values = bell_shaped(self.rng, shape, spread, dtype) if spread else full_range(self.rng, shape, dtype)
        if values.size and self.one_of(False, False, False, True):
            return np.broadcast_to(values.take([0], self.between(0, values.ndim - 1)), shape)
        return self.laid_out(values)

    def parameter_shape(self, batches, rows, columns):
        return self.one_of((), (rows * columns,), self.broadcastable(batches) + self.one_of((rows, columns), (1, 1)))

    def integers(self, shape, dtype):
        return self.laid_out(np.asarray(full_range(self.rng, shape, dtype), self.one_of(dtype, np.int32, np.int64)))


def draw_stage(draws, sums, batches):
    """Returns matmul's options, and its result for those sums."""
    m, n = sums.shape[-2:]
    kind = draws.one_of(np.int32, np.int64, "onnx", "gemmlowp", "ruy", "twice_up", "dequantize")
    if kind == "dequantize":
        a_scale, b_scale, bias = (
            draws.rng.random(draws.parameter_shape(batches, *lengths)) for lengths in [(m, 1), (1, n), (1, n)]
        )
        activation = draws.one_of(None, "relu", (-1e3, 1e4))
        stage = acl_py.Dequantize(a_scale, b_scale, bias=bias, activation=activation)
        return {"stage": stage}, oracle.dequantize(sums, a_scale, b_scale, bias, activation)
    if not isinstance(kind, str):
        return {"dtype": kind}, sums.astype(kind)
    dtype, rounding = draws.one_of(np.int8, np.uint8, np.int16), kind if 0 < sums.size < 2000 else "onnx"
    scale = draws.rng.random(draws.one_of((), n)) * 2 * np.iinfo(dtype).max / np.abs(sums).max(initial=1)
    arguments = scale, draws.between(0, 127), dtype
    options = {"rounding": rounding, "clamp": draws.one_of(None, (5, 99))}
    return {"stage": acl_py.Requantize(*arguments, **options)}, oracle.requantize(sums, *arguments, **options)


def test_matmul(for_all):
    @for_all
    def check(draws):
        (m, n, k), types = draws.sizes(), draws.one_of(*SIGN_PAIRS)
        outer = draws.one_of((), (3,), (2, 2))
        a = draws.matrix((*draws.broadcastable(outer), m, k), types[0])
        b = draws.matrix((*draws.broadcastable(outer), k, n), types[1])
        batches = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        candidates = {"a_zero_point": (m, 1, types[0]), "b_zero_point": (1, n, types[1]), "bias": (1, n, np.int16)}
        vectors = {
            name: draws.integers(draws.parameter_shape(batches, rows, columns), dtype)
            for name, (rows, columns, dtype) in candidates.items()
            if draws.one_of(False, True)
        }
        options, expected = draw_stage(draws, product(a, b, **vectors), batches)
        if draws.one_of(False, True):
            options["out"] = draws.laid_out(np.full_like(expected, 7))
            if "dtype" in options and draws.one_of(False, True):
                options["accumulate"], expected = True, expected + 7
        right = acl_py.pack(b, threads=draws.between(1, 3)) if draws.one_of(False, True) else b
        result = acl_py.matmul(a, right, threads=draws.between(1, 8), **vectors, **options)
        assert_same(result, expected, expected.dtype)


def test_gemm_interleaved(for_all):
    @for_all
    def check(draws):
        (m, n, k), types = draws.sizes(), draws.one_of(*SIGN_PAIRS, None)
        a_axes, b_axes = draws.one_of(((), ()), ((3,), ()), ((2,), (2,)), ((2, 2), (2,)))
        if types:
            a, b = draws.matrix((*a_axes, m, k), types[0]), draws.matrix((*b_axes, k, n), types[1])
        else:
            shapes = (*a_axes, m, k), (*b_axes, k, n)
            a, b = (draws.laid_out(draws.rng.integers(-9, 9, shape).astype(np.float32)) for shape in shapes)
        c = draws.laid_out(draws.rng.integers(-99, 99, (*a_axes, m, n)).astype(np.int32 if types else np.float32))
        alpha, beta = draws.between(-3, 3), draws.between(-3, 3)
        expected = (alpha * product(a, b[:, None] if len(a_axes) == 2 else b) + beta * c).astype(c.dtype)
        sizes = {name: draws.one_of(None, draws.between(1, 200)) for name in ("inner_block_size", "outer_block_size")}
        function = GemmInterleaved()
        function.configure(a, b, c, alpha, beta, pretranspose_b=draws.one_of(False, True), **sizes)
        function.run(threads=draws.between(1, 8))
        assert_same(c, expected, c.dtype)
