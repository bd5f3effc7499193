import numpy as np
import pytest
from oracle import assert_same, bell_shaped, full_range, product

import acl_py
from acl_py._inspect import select_isa

WEIGHTS = {
    "int8": lambda rng, shape: full_range(rng, shape, np.int8),
    "uint8": lambda rng, shape: full_range(rng, shape, np.uint8),
    "bell": bell_shaped,
    "narrow bell": lambda rng, shape: bell_shaped(rng, shape, 22, np.uint8),
    "float32": lambda rng, shape: rng.standard_normal(shape, np.float32),
}


@pytest.mark.parametrize("kind", WEIGHTS)
@pytest.mark.parametrize("shape", [(1, 1), (7,), (0, 5), (5, 0), (0, 3, 4), (67, 35), (1030, 270), (2, 3, 41, 19)])
def test_unpack_restores_the_matrix(isa, rng, kind, shape):
    b = WEIGHTS[kind](rng, shape)
    for source in b, np.asfortranarray(b), np.flip(b):
        packed = acl_py.pack(source, threads=3)
        assert (packed.shape, packed.ndim, packed.dtype) == (b.shape, b.ndim, b.dtype)
        assert_same(packed.unpack(), source, b.dtype)


@pytest.mark.parametrize("kind", ["bell", "narrow bell"])
@pytest.mark.parametrize("m", [1, 2, 8, 9, 16, 37])
def test_products_with_typical_weights(isa, rng, kind, m):
    b = WEIGHTS[kind](rng, (2, 2101, 45))
    packed = acl_py.pack(b)
    for dtype in np.uint8, np.int8:
        a = full_range(rng, (m, 2101), dtype)
        assert_same(acl_py.matmul(a, packed, a_zero_point=3, b_zero_point=5), product(a, b, 3, 5))


@pytest.mark.parametrize("kind", WEIGHTS)
@pytest.mark.parametrize("shape", [(256, 256), (257, 257), (259, 273), (289, 256), (256, 289), (300, 321), (768, 768)])
def test_packing_adds_at_most_15_percent(isa, rng, kind, shape):
    b = WEIGHTS[kind](rng, shape)
    assert b.nbytes <= acl_py.pack(b).nbytes <= 1.15 * b.nbytes


def test_a_packed_matrix_is_an_immutable_copy(rng):
    b = full_range(rng, (9, 9), np.int8)
    original, packed = b.copy(), acl_py.pack(b)
    b[:] = packed.unpack()[:] = 0
    assert_same(packed.unpack(), original, np.int8)
    assert acl_py.pack(packed) is packed
    with pytest.raises(AttributeError):
        packed.shape = (81, 1)


def test_a_packed_matrix_outlives_a_change_of_isa(isa, rng):
    from_each = []
    a, b = full_range(rng, (19, 70), np.int8), bell_shaped(rng, (70, 37))
    for name in acl_py.available_isas():
        select_isa(name)
        from_each.append(acl_py.pack(b))
    select_isa(isa)
    for packed in from_each:
        assert_same(acl_py.matmul(a, packed), product(a, b))
