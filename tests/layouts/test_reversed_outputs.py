"""Rows narrower than a vector may be stored whole only where later rows follow them, which reversed ones do not."""

import numpy as np
import pytest
from oracle import assert_same, full_range, product

import acl_py


def test_a_reversed_vector(isa):
    out = np.zeros(100, np.int32)[::-1]
    assert_same(acl_py.matmul(np.ones((100, 8), np.int8), np.ones(8, np.int8), out=out), np.full(100, 8))


@pytest.mark.parametrize("prepare", [np.asarray, acl_py.pack])
@pytest.mark.parametrize("reversed_axes", [(0,), (1,), (0, 1)])
def test_the_other_cells_of_a_table_stay(isa, rng, prepare, reversed_axes):
    for columns in range(1, 18):
        for width in columns, 20:
            a, b = full_range(rng, (3, 100, 8), np.int8), full_range(rng, (3, 8, columns), np.int8)
            table, expected = np.full((2, 5, 100, width), -1, np.int32)
            np.flip(expected[1:-1], reversed_axes)[..., :columns] = product(a, b)
            acl_py.matmul(a, prepare(b), out=np.flip(table[1:-1], reversed_axes)[..., :columns])
            assert_same(table, expected)
