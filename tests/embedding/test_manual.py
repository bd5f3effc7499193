"""The Cython blocks of docs/embedding.md compile as they stand, and do what it says."""

import importlib
import re

import numpy as np
import oracle
import pytest
from downstream import HERE, build
from oracle import assert_same, full_range

import acl_py


@pytest.fixture(scope="module")
def mine(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    page = (HERE.parents[1] / "docs/embedding.md").read_text(encoding="utf-8")
    (folder / "mine.pyx").write_text("\n".join(re.findall(r"(?ms)^```cython\n(.*?)^```$", page)), encoding="utf-8")
    build(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        return importlib.import_module("mine")


def test_product(mine, rng):
    a, b, out = full_range(rng, (9, 40), np.uint8), full_range(rng, (40, 7), np.int8), np.empty((9, 7), np.int32)
    mine.product(a, b, out, 3)
    assert_same(out, oracle.product(a, b, 3))
    with pytest.raises(ValueError, match="zero point"):
        mine.product(a, b, out, 256)


def test_epilogue(mine, rng):
    x = full_range(rng, (300, 70), np.int8)
    assert mine.acute_pairs(x) == np.count_nonzero(oracle.product(x, x.T) > 0)


def test_layer(mine, rng):
    layer, x = acl_py.Linear(rng.standard_normal((7, 40))), rng.standard_normal((9, 40), np.float32)
    assert_same(mine.run_layer(layer, x), layer(x), np.float32)


def test_attention(mine, rng):
    q, k, v = rng.standard_normal((3, 4, 20, 16), np.float32)
    assert_same(mine.attend_in_turn(q, k, v), acl_py.attention(q, k, v, causal=True), np.float32)


def test_convolution(mine, rng):
    x, w = full_range(rng, (2, 5, 6, 7), np.uint8), full_range(rng, (4, 3, 3, 7), np.int8)
    assert_same(mine.padded_by_one(x, acl_py.pack_filters(w)), acl_py.conv(x, w, padding=1))


def test_scheduler_kernel(mine, rng):
    a, b = full_range(rng, (2, 203, 30), np.int8)
    assert_same(mine.row_dots(a, b), (a.astype(np.int64) * b).sum(axis=1), np.int64)


@pytest.mark.parametrize(("rows", "threads"), [(50, 1), (50, 3), (2, 4)])
def test_buffer_manager(mine, rng, rows, threads):
    a, codes = full_range(rng, (rows, 90), np.uint8), full_range(rng, (700, 90), np.uint8)
    table = full_range(rng, 256, np.int8)
    assert_same(mine.coded_product(a, codes, table, threads), oracle.product(a, table[codes].T))


def test_a_failure_frees_the_other_threads(mine):
    a, codes = np.zeros((2, 70_000), np.uint8), np.zeros((260, 70_000), np.uint8)
    a[1] = 255
    with pytest.raises(ValueError, match="does not fit"):
        mine.coded_product(a, codes, np.full(256, 127, np.int8), 2)


def test_rounding_and_search(mine, rng):
    x = rng.standard_normal((300, 40), np.float32)
    scale, zero_point = oracle.choose_scale(x, np.int8, True, (0,))
    values, scales = mine.round_rows(x)
    assert_same(values, oracle.quantize(x, scale, zero_point, np.int8), np.int8)
    assert_same(scales, scale[:, 0], np.float32)
    expected = oracle.nearest(values[:5], values, 7, corpus_scale=scales)
    for found, wanted in zip(mine.nearest(values[:5], values, scales, 7), expected, strict=True):
        assert_same(found, wanted, wanted.dtype)
