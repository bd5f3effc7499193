"""The layout test, for the Cython API. Its parameters are plain vectors, so only its matrices have a layout."""

import numpy as np
import oracle
import pytest
from convolution import conv_oracle
from downstream import ACL, call, described_images
from layouts.trial import Trial
from operators import operator_oracle
from oracle import assert_same

import acl_py


def product(trial, api, later):
    m, n, k = trial.sizes(150, 150, 300)
    function, make, dtype = trial.one_of((api.matmul, trial.bytes, np.int32), (api.gemm, trial.whole_floats, "f4"))
    a, b, out = make(m, k), make(k, n), trial.output(np.zeros((m, n), dtype))
    right, handle = trial.input(b), 0
    if trial.chance():
        right = handle = call(api.pack, right)[1]
    assert call(function, trial.input(a), right, out, threads=trial.threads()) == ACL.OK
    api.packed_free(handle)
    assert_same(out, oracle.product(a, b), dtype)


def tiles(trial, api, later):
    """The callback stores the result itself, so only the operands have a layout."""
    m, n, k = trial.sizes(150, 150, 300)
    a, b, (out, visits) = trial.bytes(m, k), trial.bytes(k, n), np.zeros((2, m, n), np.int32)
    assert call(later.matmul_tiles, trial.input(a), trial.input(b), out, visits, threads=trial.threads()) == ACL.OK
    assert (visits == 1).all()
    assert_same(out, oracle.product(a, b))


def rounded_rows(trial, api, later):
    """The elements of a row must be adjacent, so the layouts differ in their address and the order of their rows."""
    x, dtype = trial.floats(*trial.sizes(60, 200)), trial.one_of(np.int8, np.uint8)
    expected, step = acl_py.quantize(x, dtype, axis=0), trial.one_of(1, -1)
    rows = trial.input(x[::step], contiguous=True)[::step]
    values = trial.output(np.zeros(x.shape, dtype), contiguous=True)[::step]
    scale, zero_point = np.zeros(len(x), np.float32), np.zeros(len(x), np.int32)
    assert call(later.quantize_rows, rows, values, scale, zero_point, trial.threads()) == ACL.OK
    for found, right in zip((values, scale, zero_point), expected, strict=True):
        np.testing.assert_array_equal(found, right)


def layer(trial, api, later):
    m, n, k = trial.sizes(60, 60, 200)
    linear, x = acl_py.Linear(trial.floats(n, k), bits=trial.one_of(4, 8)), trial.floats(m, k)
    out = trial.output(np.zeros((m, n), np.float32))
    assert call(later.linear_run, linear, trial.input(x), out, trial.threads()) == ACL.OK
    assert_same(out, linear(x), np.float32)


def search(trial, api, later):
    count, size, depth = trial.sizes(20, 400, 70)
    queries, corpus = trial.bytes(count, depth), trial.bytes(size, depth)
    expected = oracle.nearest(queries, corpus, trial.between(1, size))
    results = [trial.output(np.zeros_like(part)) for part in expected]
    assert call(later.topk, trial.input(queries), trial.input(corpus), *results, threads=trial.threads()) == ACL.OK
    for found, right in zip(results, expected, strict=True):
        assert_same(found, right, np.int64)


def attention(trial, api, later):
    heads, queries, keys, size = trial.sizes(3, 20, 150, 40)
    q, k, v = (trial.floats(heads, tokens, size) for tokens in (queries, keys, keys))
    mask, out = trial.floats(heads, queries, keys), trial.output(np.zeros_like(q))
    assert call(later.attention, *map(trial.input, (q, k, v)), out, mask=trial.input(mask)) == ACL.OK
    operator_oracle.assert_same_bits(out, operator_oracle.attention(q, k, v, mask))


def convolution(trial, api, later):
    """The result has one row of pixels, which are then evenly spaced in any layout."""
    images, width, channels, outputs = trial.sizes(2, 30, 40, 40)
    x, w = trial.bytes(images, 2, width + 1, channels), trial.bytes(outputs, 2, 2, channels)
    laid_x, out = trial.input(x), trial.output(np.zeros((images, 1, width, outputs), np.int32))
    assert later.conv(described_images(laid_x), acl_py.pack_filters(w), described_images(out), None) == ACL.OK
    assert_same(out, conv_oracle.conv(x, w))


@pytest.mark.parametrize("case", [product, tiles, rounded_rows, layer, search, attention, convolution])
def test_layouts_change_no_result_and_no_other_byte(isa, api, later, case):
    for number in range(200 if case is product else 40):
        trial = Trial(number, is_tiny=number % 2 == 0)
        case(trial, api, later)
        assert all(placed.is_intact() for placed in trial.placed), trial.placed
