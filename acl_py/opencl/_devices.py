"""Which devices there are, which one is the default, and what instructions each has."""

import enum
import functools
import os
import threading

import pyopencl as cl

from . import _fork

PORTABLE_VARIABLE = "ACL_PY_OPENCL_PORTABLE"
_default_queue_lock = threading.Lock()


def list_devices() -> list[cl.Device]:
    """Return the devices of every platform, or raise an error that says what to install."""
    _fork.begin_use()
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        platforms = []
    # A driver that is registered twice is listed twice.
    devices = [device for platform in dict.fromkeys(platforms) for device in _devices_of(platform)]
    if not devices:
        raise RuntimeError(
            "no OpenCL device was found: install your GPU vendor's OpenCL driver, or PoCL to run on the "
            "CPU (pocl-opencl-icd on Debian and Ubuntu)"
        )
    return devices


def _devices_of(platform: cl.Platform) -> list[cl.Device]:
    try:
        return list(platform.get_devices())
    except cl.Error:
        # A driver can be installed without its hardware.
        return []


def default_device() -> cl.Device:
    devices = list_devices()
    if choice := os.environ.get("PYOPENCL_CTX"):
        try:
            return cl.choose_devices(interactive=False, answers=choice.split(":"))[0]
        except (cl.Error, RuntimeError) as error:
            raise RuntimeError(f"PYOPENCL_CTX={choice!r} names no OpenCL device: {error}") from None
    return max(devices, key=_preference)


def _preference(device: cl.Device) -> tuple[bool, bool]:
    is_gpu = bool(device.type & cl.device_type.GPU)
    return is_gpu, is_gpu and not device.host_unified_memory


def default_queue() -> cl.CommandQueue:
    """Return the queue used when a call names none and has no device arguments.

    It is made on first use, on the device that ``PYOPENCL_CTX`` names, or else on a GPU (a discrete one
    first) if there is one.
    """
    _fork.begin_use()
    with _default_queue_lock:
        return _make_default_queue()[0]


@functools.cache
def _make_default_queue() -> tuple[cl.CommandQueue, cl.Context]:
    # Whatever keeps a queue must keep its context: Intel's runtime takes a released one for invalid.
    context = cl.Context([default_device()])
    return cl.CommandQueue(context), context


class Instructions(enum.Enum):
    """What the product kernels are built on."""

    PORTABLE = "portable kernels"
    DOT = "integer dot products"
    PTX = "tensor cores"
    HOPPER = "Hopper tensor cores"

    @property
    def fallback(self) -> "Instructions | None":
        """What takes over from instructions that a driver may get wrong."""
        return _FALLBACKS.get(self)


_FALLBACKS = {
    Instructions.DOT: Instructions.PORTABLE,
    Instructions.PTX: Instructions.PORTABLE,
    Instructions.HOPPER: Instructions.PTX,
}
# Older drivers read the steps of a tensor map in other units.
_OLDEST_HOPPER_DRIVER = 560


def best_instructions(device: cl.Device) -> Instructions:
    extensions = device.extensions.split()
    if "NVIDIA" in device.platform.vendor and "cl_nv_device_attribute_query" in extensions:
        if (
            device.compute_capability_major_nv == 9
            and int(device.driver_version.split(".")[0]) >= _OLDEST_HOPPER_DRIVER
        ):
            return Instructions.HOPPER
        if device.compute_capability_major_nv >= 8:
            return Instructions.PTX
    return Instructions.DOT if "cl_khr_integer_dot_product" in extensions else Instructions.PORTABLE


def is_portable_forced() -> bool:
    return os.environ.get(PORTABLE_VARIABLE, "") not in ("", "0")
