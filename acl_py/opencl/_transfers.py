"""How NumPy and pyopencl arrays become the buffers that their views describe, and get their results."""

from typing import Any, cast

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

from acl_py._bind import _slabs
from acl_py._bind._arrays import read_operand, write_array

from ._dispatcher import Dispatcher, Events
from ._views import AnyArray, travel_order

_FLAGS, _PARENT = cl.mem_info.FLAGS, cl.mem_info.ASSOCIATED_MEMOBJECT
_USE_HOST_PTR = cl.mem_flags.USE_HOST_PTR


def as_operand(value: Any, name: str) -> AnyArray:
    return value if isinstance(value, Array) else read_operand(name, value)


def as_output(value: Any, name: str) -> AnyArray:
    return value if isinstance(value, Array) else write_array(name, value)


def on_device(**arguments: object) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if isinstance(value, Array)}


def events_of(*arrays: object) -> list[Events]:
    return [array.events for array in arrays if isinstance(array, Array)]


def input_buffer(dispatcher: Dispatcher, array: AnyArray) -> Any:
    if isinstance(array, Array):
        return array.base_data
    if array.flags.c_contiguous:
        return dispatcher.upload(array)
    return dispatcher.upload(
        _slabs.contiguous(_slabs.without_repeats(array).transpose(travel_order(array)), array.dtype)
    )


def input_buffer_apart(dispatcher: Dispatcher, array: AnyArray, output: Any) -> Any:
    """Like `input_buffer`, but safe to read while the buffer `output` is written."""
    buffer = input_buffer(dispatcher, array)
    if not isinstance(buffer, cl.MemoryObjectHolder) or not _may_overlap(buffer, output):
        return buffer
    copy, wait_for = dispatcher.scratch(buffer.size), dispatcher.events_to_wait_for(events_of(array))
    cl.enqueue_copy(dispatcher.queue, copy, cast(cl.Buffer, buffer), byte_count=buffer.size, wait_for=wait_for)
    return copy


def output_buffer(dispatcher: Dispatcher, array: AnyArray, keep_contents: bool) -> Any:
    """Return where a kernel should write `array`'s new contents, for `deliver` to hand over."""
    if isinstance(array, Array):
        return array.base_data
    return (
        dispatcher.upload(_slabs.contiguous(array, array.dtype)) if keep_contents else dispatcher.scratch(array.nbytes)
    )


def deliver(dispatcher: Dispatcher, buffer: Any, destination: AnyArray, written: cl.Event) -> None:
    """Hand a kernel's output to its array. The kernel must have waited for the array's events."""
    if isinstance(destination, Array):
        note_written(destination.events, written)
    elif destination.flags.c_contiguous:
        dispatcher.download(destination, buffer)
    else:
        dense = np.empty(destination.shape, destination.dtype)
        dispatcher.download(dense, buffer)
        _slabs.copy_into(destination, dense)


def note_written(events: Events, written: cl.Event) -> None:
    # Array.add_event waits once a dozen have gathered, and so does dropping the event of a host copy.
    if len(events) == 1 and type(events[0]) is cl.Event:
        events[:] = (written,)
    else:
        events[:] = [*(event for event in events if isinstance(event, cl.NannyEvent)), written]


def can_read_in_place(array: AnyArray, out: AnyArray | None) -> bool:
    """Whether `array`'s buffer is aligned, and is not `out`'s. Memory that the host provided may start anywhere."""
    if not isinstance(array, Array):
        return True
    buffer = array.base_data
    return (
        isinstance(buffer, cl.MemoryObjectHolder)
        and not cast(int, buffer.get_info(_FLAGS)) & _USE_HOST_PTR
        and not (isinstance(out, Array) and _may_overlap(buffer, out.base_data))
    )


def _may_overlap(buffer: cl.MemoryObjectHolder, other: Any) -> bool:
    if not isinstance(other, cl.MemoryObjectHolder):
        return False
    return bool((buffer.get_info(_PARENT) or buffer) == (other.get_info(_PARENT) or other))
