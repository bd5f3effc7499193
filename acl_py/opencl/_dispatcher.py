"""Everything that is done through one command queue: events, scratch memory and copies."""

import contextlib
import functools
import threading
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import pyopencl as cl
import pyopencl.tools
from numpy.typing import NDArray

from . import _fork
from ._devices import best_instructions, default_queue
from ._memo import Memo
from ._programs import CompiledKernel

_REMEMBERED_QUEUES = 8
_IDLE_SCRATCH_SHARE = 1 / 16
_UPLOADS_SETTLED = 8
_STATUS, _QUEUE = cl.event_info.COMMAND_EXECUTION_STATUS, cl.event_info.COMMAND_QUEUE
_COMPLETE = cl.command_execution_status.COMPLETE
_OUT_OF_MEMORY = (
    cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE,
    cl.status_code.INVALID_BUFFER_SIZE,
    cl.status_code.OUT_OF_HOST_MEMORY,
)

# An array's own list of what must complete before its contents are used.
Events = list[cl.Event]
# A kernel, with the number of items, the arguments and the token that its `enqueue` takes.
Launch = tuple[CompiledKernel, int, tuple[Any, ...], object]


class Dispatcher:
    def __init__(self, queue: cl.CommandQueue) -> None:
        if queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE:
            raise ValueError("queue must execute in order, but it has OUT_OF_ORDER_EXEC_MODE_ENABLE")
        _fork.check_driver_answers(queue)
        self.queue = queue
        self.context = queue.context
        self.device = queue.device
        self.compute_units = self.device.max_compute_units
        self.instructions = best_instructions(self.device)
        self.calls = Memo()
        self.last_event: cl.Event | None = None
        self.memory = self.device.global_mem_size
        self.largest_allocation = self.device.max_mem_alloc_size
        # The pool rounds sizes up, which near the device's limit would exceed it.
        self._largest_pooled = self.largest_allocation // 2
        self._idle_scratch_limit = self.memory * _IDLE_SCRATCH_SHARE
        # The queue is in order, so scratch can be handed out again while its last kernel is still waiting.
        self._pool = pyopencl.tools.MemoryPool(pyopencl.tools.ImmediateAllocator(queue))
        self._uploads: list[cl.Event] = []
        self._uploads_lock = threading.Lock()

    def enqueue(self, launches: list[Launch], event_lists: Sequence[Events]) -> cl.Event:
        """Enqueue the launches, at least one, after the events, and return the event of the last."""
        wait_for = self.events_to_wait_for(event_lists) or None
        for kernel, size, arguments, token in launches:
            event = self.last_event = kernel.enqueue(self.queue, size, arguments, token, wait_for)
            wait_for = None
        return event

    def events_to_wait_for(self, event_lists: Sequence[Events]) -> list[cl.Event]:
        """Return those that the queue's order does not cover, and drop from the lists those that have completed."""
        foreign = []
        for events in event_lists:
            if not events or (len(events) == 1 and events[0] is self.last_event):
                continue
            for event in events[:]:
                if event.get_info(_STATUS) == _COMPLETE:
                    with contextlib.suppress(ValueError):  # another thread came first
                        events.remove(event)
                elif self._flush_if_foreign(event):
                    foreign.append(event)
        return foreign

    def _flush_if_foreign(self, event: cl.Event) -> bool:
        """One queue may wait for another's event only once that queue is flushed."""
        # A queue that was released is flushed already, and strict drivers call it invalid.
        with contextlib.suppress(cl.LogicError):
            queue: Any = event.get_info(_QUEUE)
            if queue == self.queue:
                return False
            if queue is not None:
                queue.flush()
        return True

    def scratch(self, nbytes: int) -> cl.Buffer:
        """Return memory for use on this queue only."""
        if nbytes > self._largest_pooled:
            return self.allocate(nbytes)
        return cast(cl.Buffer, self._pool.allocate(nbytes or 1))

    def allocate(self, nbytes: int) -> cl.Buffer:
        """Return memory that may outlive the call and pass to other queues."""
        return pyopencl.tools.ImmediateAllocator(self.queue)(max(nbytes, 1))

    def upload(self, array: NDArray[Any]) -> cl.Buffer:
        """Copy a contiguous array to scratch, and wait until the caller may change it."""
        buffer = self.scratch(array.nbytes)
        if array.size:
            cl.enqueue_copy(self.queue, buffer, array)
        return buffer

    def upload_table(self, table: NDArray[np.int64]) -> cl.Buffer:
        """Copy a contiguous array that nobody will change to scratch, without waiting."""
        buffer = self.scratch(table.nbytes)
        event = cl.enqueue_copy(self.queue, buffer, table, is_blocking=False)
        # pyopencl waits for a copy when its event is dropped, so events are kept until they complete.
        with self._uploads_lock:
            # The queue is in order, so one question to the driver settles several.
            while len(self._uploads) >= _UPLOADS_SETTLED and _has_ended(self._uploads[_UPLOADS_SETTLED - 1]):
                del self._uploads[:_UPLOADS_SETTLED]
            self._uploads.append(event)
        return buffer

    def download(self, array: NDArray[Any], buffer: Any) -> None:
        """Fill a contiguous array from the start of a buffer."""
        if array.size:
            cl.enqueue_copy(self.queue, array, buffer)

    def __enter__(self) -> None:
        """Surround a call: report a full device as MemoryError, and limit the scratch kept afterwards."""

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None and _is_out_of_memory(error):
            self.calls.clear()
            self._pool.free_held()
            raise MemoryError(f"not enough memory on OpenCL device {self.device.name!r}: {error}") from None
        if self._pool.managed_bytes - self._pool.active_bytes > self._idle_scratch_limit:
            self._pool.free_held()


def _has_ended(event: cl.Event) -> bool:
    return event.command_execution_status <= _COMPLETE


def _is_out_of_memory(error: BaseException) -> bool:
    # An error that pyopencl raised by itself has only a message, and reading its code fails.
    return isinstance(error, cl.MemoryError) or (
        isinstance(error, cl.Error) and getattr(error, "code", None) in _OUT_OF_MEMORY
    )


_dispatcher_of = functools.lru_cache(maxsize=_REMEMBERED_QUEUES)(Dispatcher)


def choose_dispatcher(queue: cl.CommandQueue | None, residents: dict[str, Any]) -> Dispatcher:
    """Use `queue`, or else that of the first argument on a device, or else the default.

    `residents` holds, by name, the arguments that are on a device. Each has a context and perhaps a queue.
    """
    _fork.begin_use()
    if queue is None:
        for value in residents.values():
            if (queue := value.queue) is not None:
                break
    elif not isinstance(queue, cl.CommandQueue):
        raise TypeError(f"queue must be a pyopencl.CommandQueue, not {type(queue).__name__}")
    dispatcher = _dispatcher_of(default_queue() if queue is None else queue)
    for name, value in residents.items():
        if value.context != dispatcher.context:
            raise ValueError(
                f"{name} belongs to another OpenCL context than the queue in use; "
                "keep all arguments in one context, and pass one of its queues as queue="
            )
    return dispatcher
