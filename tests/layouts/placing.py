"""Copies of arrays in random layouts, between two pages that may not be touched, with canary bytes in every gap."""

import ctypes
import mmap

import numpy as np

PAGE = mmap.PAGESIZE
_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def fenced_bytes(size):
    """At least `size` bytes. Reading or writing one byte before or after them kills the process."""
    size = size // PAGE * PAGE + PAGE
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * PAGE), np.uint8)
    for offset in 0, PAGE + size:
        assert _mprotect(memory.ctypes.data + offset, PAGE, 0) == 0
    return memory[PAGE:-PAGE]


def _pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def _random_strides(rng, values, as_tensor):
    """Most axes stay plain, because the fast paths that could go wrong are those for nearly plain arrays."""
    innermost_first = range(values.ndim)[::-1] if rng.random() < 0.6 else rng.permutation(values.ndim)
    strides, span = [0] * values.ndim, values.itemsize
    for axis in innermost_first:
        if values.strides[axis] == 0 and values.shape[axis] > 1 and values.size:
            continue  # A broadcast axis stays one.
        stride = span
        if rng.random() < 0.25:
            odd_padding = 0 if as_tensor else 1
            stride += _pick(rng, span, span, values.itemsize, 5 * values.itemsize, odd_padding)
        is_reversed = not as_tensor and rng.random() < 0.25
        strides[axis] = -stride if is_reversed else stride
        span = stride * max(values.shape[axis], 1)
    return tuple(strides)


class Placed:
    """`array` has the given values in a random layout: permuted, stepped, reversed, unaligned, against a fence.

    `as_tensor` keeps to what PyTorch and DLPack can describe, and `contiguous` varies only the address.
    """

    def __init__(self, rng, values, *, is_output, as_tensor=False, contiguous=False):
        strides = values.copy().strides if contiguous else _random_strides(rng, values, as_tensor)
        reaches = [(length - 1) * stride for length, stride in zip(values.shape, strides, strict=True) if values.size]
        size = sum(map(abs, reaches)) + values.itemsize * (values.size > 0)
        gap = 0 if as_tensor else _pick(rng, 0, 0, 0, 1, 3)
        self.memory = fenced_bytes(size + gap)
        lowest = _pick(rng, gap, len(self.memory) - size - gap)
        self._offset = lowest - sum(reach for reach in reaches if reach < 0)
        self._is_output = is_output

        # Around floats that are read, the canaries are NaN, which spoils a sum even when it is multiplied by 0.
        self.memory[:] = 0xFF if values.dtype.kind == "f" and not is_output else 0xA5
        self.array = np.ndarray(values.shape, values.dtype, self.memory, self._offset, strides)
        self.array[...] = values
        self.array.flags.writeable = is_output or as_tensor
        self._before = self.memory.copy()

    def is_intact(self):
        """Whether every byte is as it was, apart from the elements of an output."""
        if self._is_output:
            array = self.array
            np.ndarray(array.shape, array.dtype, self._before, self._offset, array.strides)[...] = array
        return np.array_equal(self.memory, self._before)

    def __repr__(self):
        role, array = "output" if self._is_output else "input", self.array
        return f"{role} {array.dtype}{list(array.shape)} with strides {array.strides}, at byte {self._offset}"
