"""Sets the calling thread's floating-point mode through the C library."""

import contextlib
import ctypes
import platform

import pytest

# Which 32-bit word of glibc's fenv_t is the vector unit's control register, and each mode's bits in it.
_WORD, MODES = {
    "x86_64": (7, {"flushing": 0x8040, "upward": 0x4000, "toward zero": 0x6000}),
    "aarch64": (0, {"flushing": 1 << 24, "upward": 1 << 22, "toward zero": 3 << 22}),
}.get(platform.machine(), (0, {}))
if platform.system() != "Linux" or not MODES:
    pytest.skip("knows only Linux's fenv_t", allow_module_level=True)
_ALL_BITS = MODES["flushing"] | MODES["toward zero"]
_LIBM = ctypes.CDLL(None)


def _environment():
    words = (ctypes.c_uint32 * 8)()
    assert _LIBM.fegetenv(words) == 0
    return words


def current():
    bits = _environment()[_WORD] & _ALL_BITS
    return next(name for name, own in {"standard": 0, **MODES}.items() if own == bits)


@contextlib.contextmanager
def entered(name):
    before, changed = _environment(), _environment()
    changed[_WORD] |= MODES[name]
    _LIBM.fesetenv(changed)
    try:
        yield
        assert current() == name
    finally:
        _LIBM.fesetenv(before)
