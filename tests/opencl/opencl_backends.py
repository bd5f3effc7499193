"""The back ends under test, behind one interface."""

import numpy as np
import pytest
from layouts.placing import Placed
from support import require_module

import acl_py
import acl_py.kernels


def assert_same_bits(actual, expected):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(actual.view(f"i{actual.itemsize}"), expected.view(f"i{actual.itemsize}"))


def require_opencl():
    require_module("pyopencl")
    import acl_py.opencl

    return acl_py.opencl


def on_device(array):
    from pyopencl.array import to_device

    return to_device(acl_py.opencl.default_queue(), np.ascontiguousarray(array))


class Laid:
    """`array` has the values in a random layout, with canary bytes in the gaps, on the host or on the device."""

    def __init__(self, rng, values, is_output=False):
        from pyopencl.array import Array

        self._placed = Placed(rng, values, is_output=is_output)
        self._memory = None
        self.array = host = self._placed.array
        offset = host.ctypes.data - self._placed.memory.ctypes.data
        if rng.random() < 0.6 and not any(distance % host.itemsize for distance in (offset, *host.strides)):
            self._memory = memory = on_device(self._placed.memory)
            self.array = Array(
                memory.queue, host.shape, host.dtype, data=memory.data, offset=offset, strides=host.strides
            )

    def fetch(self):
        """Its values now. No other byte may have changed."""
        if self._memory is not None:
            self._placed.memory[:] = self._memory.get()
        assert self._placed.is_intact(), f"bytes changed in or around {self._placed}"
        return self._placed.array


class HostArrays:
    def __init__(self, module, kernels, is_fast):
        self.module, self.kernels, self.is_fast = module, kernels, is_fast

    def place(self, array):
        return array.copy()

    def fetch(self, array):
        assert isinstance(array, np.ndarray | np.generic)
        return array

    def matmul(self, a, b, **options):
        return self.fetch(self.module.matmul(self.place(a), self.place(b), **options))

    def if_fast(self, *cases):
        """Leave out the cases that would only add time where a CPU plays the device."""
        return cases if self.is_fast else ()


class DeviceArrays(HostArrays):
    def place(self, array):
        return on_device(array)

    def fetch(self, array):
        return array.get()


BACKENDS = ["cpu", "opencl-numpy", "opencl-device", "opencl-fallback", "opencl-portable"]


def forget_calls(monkeypatch):
    """Have calls on the default queue planned afresh until the test ends. Return its dispatcher."""
    from acl_py.opencl import _dispatcher, _memo, _replays

    dispatcher = _dispatcher.choose_dispatcher(None, {})
    monkeypatch.setattr(dispatcher, "calls", _memo.Memo())
    monkeypatch.setattr(_replays, "_replays", _memo.Memo())
    return dispatcher


def make_backend(name, monkeypatch):
    if name == "cpu":
        return HostArrays(acl_py, acl_py.kernels, is_fast=True)
    opencl = require_opencl()
    import pyopencl as cl

    from acl_py.opencl._devices import Instructions, best_instructions

    dispatcher = forget_calls(monkeypatch)
    best = best_instructions(dispatcher.device)
    assert dispatcher.instructions is best, "the device's best kernels gave way"
    if name == "opencl-fallback":
        if best.fallback in (None, Instructions.PORTABLE):
            pytest.skip("this device has no kernels between its best and the portable ones")
        monkeypatch.setattr(dispatcher, "instructions", best.fallback)
    if name == "opencl-portable":
        if best is Instructions.PORTABLE:
            pytest.skip("the other runs already use the portable kernels on this device")
        monkeypatch.setenv("ACL_PY_OPENCL_PORTABLE", "1")
    arrays = HostArrays if name == "opencl-numpy" else DeviceArrays
    return arrays(opencl, opencl, is_fast=dispatcher.device.type == cl.device_type.GPU)
