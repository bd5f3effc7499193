"""What a user of NumPy tries without reading the manual."""

import doctest

import numpy as np
import pytest
from oracle import assert_same, full_range, product
from support import require_module

import acl_py
from acl_py import kernels


@pytest.mark.parametrize("a_shape", [(40,), (5, 40), (2, 5, 40)])
def test_the_operator_multiplies_exactly(rng, a_shape):
    a, b = full_range(rng, a_shape, np.uint8), full_range(rng, (40, 7), np.int8)
    packed, expected = acl_py.pack(b), product(a, b)
    for result in a @ packed, np.matmul(a, packed), memoryview(a) @ packed:
        assert_same(result, expected)
    out = np.empty(expected.shape, np.int64)
    assert np.matmul(a, packed, out=out) is out
    assert_same(out, expected, np.int64)
    assert_same(np.float32(a) @ acl_py.pack(np.float32(b)), expected, np.float32)


def test_the_operator_takes_a_tensor(rng):
    a, b = full_range(rng, (5, 40), np.uint8), full_range(rng, (40, 7), np.int8)
    assert_same(require_module("torch").from_numpy(a) @ acl_py.pack(b), product(a, b))


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "1.25.0", reason="NumPy has no @= yet")
@pytest.mark.parametrize("shape", [(4,), (3, 4)])
def test_the_operator_in_place(shape):
    x = np.ones(shape, np.float32)
    x @= acl_py.pack(np.full((4, 4), 2, np.float32))
    assert_same(x, np.full(shape, 8), np.float32)


def test_the_operator_never_falls_back_on_numpys_wrapping_product():
    b = np.full((4, 4), 100, np.int8)
    with pytest.raises(TypeError, match="only b"):
        acl_py.pack(b) @ b
    with pytest.raises(TypeError, match=r"^a must be int8 or uint8, not float64"):
        np.ones(4) @ acl_py.pack(b)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.float32])
def test_a_packed_matrix_is_its_matrix_to_numpy(rng, dtype):
    b = full_range(rng, (2, 9, 5), np.int8).astype(dtype)
    packed = acl_py.pack(b)
    assert_same(np.asarray(packed), b, dtype)
    assert_same(np.array(packed, np.float64), b, np.float64)
    assert np.array_equal(packed, b) and (packed == b).all() and not (b != packed).any()
    assert np.max(packed) == b.max()
    with pytest.raises(ValueError, match="without a copy"):
        packed.__array__(copy=False)
    for write in lambda: np.add(b, b, out=packed), lambda: np.add.at(packed, 0, 1):
        with pytest.raises(TypeError, match="immutable"):
            write()
    with pytest.raises(TypeError, match=r"^out must be an array to write into"):
        acl_py.gemm(np.ones((2, 9, 1), np.float32), np.ones((1, 5), np.float32), out=packed)


@pytest.mark.parametrize("true", [1, 255], ids=["bool", "Pillow's bool"])
def test_booleans_count_as_0_and_1(isa, rng, true):
    ones = rng.integers(0, 2, (33, 300), np.uint8)
    mask, b = (ones * np.uint8(true)).view(bool), full_range(rng, (300, 33), np.int8)
    assert_same(b.T @ acl_py.pack(mask.T), product(b.T, ones.T))
    sums, kernel = np.empty(33, np.int32), kernels.MatrixAReductionKernel()
    kernel.configure(mask, sums)
    kernel.run()
    assert_same(sums, ones.sum(axis=1))


def test_a_sparse_operand_is_told_how_to_become_dense():
    sparse, dense = require_module("scipy.sparse"), np.eye(3, dtype=np.int8)
    for operand in sparse.csr_matrix(dense), sparse.coo_array(dense):
        for call in acl_py.pack, acl_py.quantize, lambda a: acl_py.matmul(a, dense):
            with pytest.raises(TypeError, match=r"not a sparse .*toarray\(\)"):
                call(operand)


def test_tensors_that_numpy_cannot_read_are_told_what_to_call():
    torch, dense = require_module("torch"), np.eye(3, dtype=np.int8)
    with pytest.raises(TypeError, match=r"^a .*to_dense\(\)"):
        acl_py.matmul(torch.from_numpy(dense).to_sparse(), dense)
    with pytest.raises(TypeError, match=r"^b is torch.bfloat16.*acl_py.quantize"):
        acl_py.matmul(dense, torch.eye(3, dtype=torch.bfloat16))


@pytest.mark.parametrize(
    ("function", "dtype", "advice"),
    [
        *((acl_py.matmul, dtype, "acl_py.quantize.*acl_py.Linear.*acl_py.gemm") for dtype in ["f2", "f4", "f8"]),
        *((acl_py.matmul, dtype, r"astype\(np.int8\).*numpy.matmul") for dtype in ["i2", "u4", "i8", "u8"]),
        *((acl_py.gemm, dtype, r"astype\(np.float32\)$") for dtype in ["f2", "f8", ">f4", "i8"]),
        (acl_py.gemm, "i1", "acl_py.matmul"),
        (acl_py.matmul, "c8", "not complex64$"),
    ],
)
def test_an_operand_of_another_type_is_told_what_to_call(function, dtype, advice):
    with pytest.raises(TypeError, match=advice):
        function(np.ones((2, 2), dtype), np.ones((2, 2), dtype))


def test_the_tour_in_help_runs():
    failed, attempted = doctest.testmod(acl_py)
    assert attempted >= 8 and not failed
