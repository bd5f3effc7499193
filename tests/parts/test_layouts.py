import numpy as np
import pytest
from oracle import assert_same

from acl_py.kernels import interleave4x4, transpose1xw


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.float32])
@pytest.mark.parametrize("shape", [(1, 1), (4, 16), (7, 19), (0, 3)])
def test_layouts_follow_their_formulas(rng, dtype, shape):
    matrices, width = rng.integers(1, 128, (2, *shape)).astype(dtype), 16 // np.dtype(dtype).itemsize
    interleaved = np.zeros((2, -(-shape[0] // 4), 4 * shape[1]))
    transposed = np.zeros((2, -(-shape[1] // width), width * shape[0]))
    for row, column in np.ndindex(shape):
        interleaved[:, row // 4, 4 * column + row % 4] = matrices[:, row, column]
        transposed[:, column // width, width * row + column % width] = matrices[:, row, column]
    assert_same(interleave4x4(matrices), interleaved, dtype)
    assert_same(transpose1xw(matrices), transposed, dtype)


@pytest.mark.parametrize(("reshape", "name"), [(interleave4x4, "a"), (transpose1xw, "b")])
def test_misuse(reshape, name):
    with pytest.raises(TypeError, match=f"^{name} "):
        reshape(np.ones((2, 2)))
    with pytest.raises(ValueError, match=f"^{name} "):
        reshape(np.ones(2, np.int8))
