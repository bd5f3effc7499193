"""What the command line shows and times."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray
from pyopencl.array import Array, to_device

from ._devices import Instructions, best_instructions, default_device, default_queue, is_portable_forced, list_devices
from ._dispatcher import choose_dispatcher
from ._matmul import matmul
from ._packed_matrix import pack


def describe_devices() -> list[str]:
    """Return a line for each device. Raises RuntimeError if there is none."""
    default = default_device()
    return [_describe(device) + (" (default)" if device == default else "") for device in list_devices()]


def _describe(device: cl.Device) -> str:
    kind = "GPU" if device.type & cl.device_type.GPU else "CPU" if device.type & cl.device_type.CPU else "accelerator"
    instructions = Instructions.PORTABLE if is_portable_forced() else best_instructions(device)
    return (
        f"{device.name.strip()} on {device.platform.name}: {kind}, {device.max_compute_units} compute units, "
        f"{device.global_mem_size / 2**30:.1f} GiB, {instructions.value}"
    )


def prepare_product(a: NDArray[Any], b: NDArray[Any]) -> tuple[str, Callable[[], None], Callable[[], NDArray[Any]]]:
    """Put `a` and a packed `b` on the default device.

    Return its name, a function that multiplies them and waits, and one that fetches the result.
    """
    queue = default_queue()
    with choose_dispatcher(queue, {}):
        device_a, packed = to_device(queue, np.ascontiguousarray(a)), pack(b)
    out: Array = matmul(device_a, packed)

    def run() -> None:
        matmul(device_a, packed, out=out)
        queue.finish()

    return queue.device.name.strip(), run, out.get
