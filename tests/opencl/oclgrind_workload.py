"""Runs every portable kernel on ragged shapes, for oclgrind to watch."""

import numpy as np
import pytest
from pyopencl.array import to_device

from acl_py import Dequantize, Requantize, opencl, topk
from acl_py.opencl import _methods
from acl_py.opencl._dispatcher import Dispatcher, choose_dispatcher

# The pool rounds sizes up, which would hide an access just past the end.
Dispatcher.scratch = Dispatcher.allocate
rng = np.random.default_rng(0)
queue = opencl.default_queue()


def check_products(a_shape, b_shape):
    a, b = rng.integers(0, 256, a_shape, np.uint8), rng.integers(-128, 128, b_shape, np.int8)
    za, zb = rng.integers(0, 256, a_shape[-2], np.uint8), rng.integers(-128, 128, b_shape[-1], np.int8)
    exact = (a.astype(np.int64) - za[:, None]) @ (b.astype(np.int64) - zb)
    options = {"a_zero_point": za, "b_zero_point": zb}
    np.testing.assert_array_equal(opencl.matmul(a, b, **options), exact)
    if a_shape[-1] < 100:
        stage = Dequantize(np.ones(len(za), np.float32), np.ones(len(zb), np.float32))
        np.testing.assert_array_equal(opencl.matmul(a, b, stage=stage, **options), exact.astype(np.float32))
        stage = Requantize(np.ones(len(zb)), rounding="ruy")
        np.testing.assert_array_equal(opencl.matmul(a, b, stage=stage, **options), exact.clip(-128, 127))


def check_split_products():
    # A K that splits of its own accord is slow to simulate.
    _methods._MIN_SPLIT_BLOCKS, choose_dispatcher(queue, {}).compute_units = 1, 64
    for m in (1, 5):
        a, b = rng.integers(0, 256, (2, m, 150), np.uint8), rng.integers(-128, 128, (2, 150, 7), np.int8)
        np.testing.assert_array_equal(opencl.matmul(a, b), a.astype(np.int32) @ b)
    with pytest.raises(OverflowError):
        opencl.matmul(a, b, bias=2**31 - 1)


def check_parts():
    matrices = rng.integers(-128, 128, (2, 19, 37), np.int8)
    rows, columns = to_device(queue, np.zeros((2, 19), np.int32)), to_device(queue, np.zeros((2, 37), np.int32))
    for kernel, sums in [(opencl.MatrixAReductionKernel(), rows), (opencl.MatrixBReductionKernel(), columns)]:
        kernel.configure(matrices, sums)
        kernel.run()
    result = np.zeros(matrices.shape, np.int32)
    kernel = opencl.OffsetContributionKernel()
    kernel.configure(result, columns, rows, 5, 2, 3)
    kernel.run()
    np.testing.assert_array_equal(result, 2 * matrices.sum(1, keepdims=True) + 3 * matrices.sum(2, keepdims=True) + 30)


def check_searches():
    corpus, scales = rng.integers(-128, 128, (270, 16), np.int8), rng.standard_normal(270, np.float32)
    # Sorting is slow to simulate, so the longer corpus has few candidates.
    for count, size, options in (1, 37, {"metric": "cosine"}), (5, 270, {"corpus_scale": scales, "where": scales > 1}):
        queries = rng.integers(0, 256, (count, 16), np.uint8)
        found = opencl.topk(queries, to_device(queue, corpus[:size]), 3, **options)
        np.testing.assert_array_equal(found, topk(queries, corpus[:size], 3, **options))


check_searches()
check_products((2, 2, 80), (2, 80, 33))
check_products((66, 21), (21, 68))
check_products((5, 272), (272, 7))
check_parts()
check_split_products()
print(queue.device.name)
