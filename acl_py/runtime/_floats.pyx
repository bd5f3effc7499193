"""The standard floating-point mode, for the arithmetic that Python code and NumPy do on behalf of a product."""

import functools

cimport cython
from libc.stdint cimport uint64_t

from acl_py._ukernels._float_mode cimport STANDARD_FLOATS, swap_float_mode


@cython.final
@cython.auto_pickle(False)
cdef class StandardFloats:
    """`with StandardFloats():` rounds to nearest and keeps subnormals, and then puts the thread's own mode back."""

    cdef uint64_t _before

    def __enter__(self):
        self._before = swap_float_mode(STANDARD_FLOATS)

    def __exit__(self, kind, error, traceback, /):
        swap_float_mode(self._before)


def in_standard_floats(function):
    """A decorator that runs `function` in that mode."""
    @functools.wraps(function)
    def wrapper(*arguments, **keywords):
        with StandardFloats():
            return function(*arguments, **keywords)

    return wrapper
