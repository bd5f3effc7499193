"""Everything that is done through one command queue: launches, scratch memory and copies."""

import contextlib
import functools
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np
import pyopencl as cl
import pyopencl.tools
from numpy.typing import NDArray

from . import _fork
from ._devices import default_queue, has_tensor_cores
from ._programs import Argument, KernelSource, compile_kernel

_REMEMBERED_QUEUES = 8
_IDLE_SCRATCH_SHARE = 1 / 16
_OUT_OF_MEMORY = (
    cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE,
    cl.status_code.INVALID_BUFFER_SIZE,
    cl.status_code.OUT_OF_HOST_MEMORY,
)


class Dispatcher:
    def __init__(self, queue: cl.CommandQueue) -> None:
        if queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE:
            raise ValueError("queue must execute in order, but it has OUT_OF_ORDER_EXEC_MODE_ENABLE")
        _fork.check_driver_answers(queue)
        self.queue = queue
        self.context = queue.context
        self.device = queue.device
        self.compute_units = self.device.max_compute_units
        self.has_tensor_cores = has_tensor_cores(self.device)
        self.group_items = 256 if self.device.max_work_group_size >= 256 else 128
        self._idle_scratch_limit = self.device.global_mem_size * _IDLE_SCRATCH_SHARE
        # The queue is in order, so scratch can be handed out again while its last kernel is still waiting.
        self._pool = pyopencl.tools.MemoryPool(pyopencl.tools.ImmediateAllocator(queue))
        self._uploads: deque[cl.Event] = deque()
        self._uploads_lock = threading.Lock()

    def launch(
        self,
        source: KernelSource,
        groups: int,
        items: int,
        arguments: Sequence[Argument],
        wait_for: Sequence[cl.Event] = (),
    ) -> cl.Event:
        kernel = compile_kernel(self.context, self.device, source)
        return kernel.enqueue(self.queue, groups, items, arguments, wait_for)

    def scratch(self, nbytes: int) -> cl.Buffer:
        """Return memory for use on this queue only."""
        return cast(cl.Buffer, self._pool.allocate(max(nbytes, 1)))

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
            while self._uploads and _has_ended(self._uploads[0]):
                self._uploads.popleft()
            self._uploads.append(event)
        return buffer

    def download(self, array: NDArray[Any], buffer: Any, wait_for: Sequence[cl.Event] = ()) -> None:
        """Fill a contiguous array from the start of a buffer."""
        if array.size:
            cl.enqueue_copy(self.queue, array, buffer, wait_for=wait_for)

    @contextlib.contextmanager
    def managing_memory(self) -> Iterator[None]:
        """Surround a call: report a full device as MemoryError, and limit the scratch kept afterwards."""
        try:
            yield
        except cl.Error as error:
            if not _is_out_of_memory(error):
                raise
            self._pool.free_held()
            raise MemoryError(f"not enough memory on OpenCL device {self.device.name!r}: {error}") from None
        finally:
            if self._pool.managed_bytes - self._pool.active_bytes > self._idle_scratch_limit:
                self._pool.free_held()


def _has_ended(event: cl.Event) -> bool:
    return event.command_execution_status <= cl.command_execution_status.COMPLETE


def _is_out_of_memory(error: cl.Error) -> bool:
    return isinstance(error, cl.MemoryError) or error.code in _OUT_OF_MEMORY


_dispatcher_of = functools.lru_cache(maxsize=_REMEMBERED_QUEUES)(Dispatcher)


def choose_dispatcher(queue: cl.CommandQueue | None, residents: dict[str, Any]) -> Dispatcher:
    """Use `queue`, or else that of the first argument on a device, or else the default.

    `residents` holds, by name, the arguments that are on a device. Each has a context and perhaps a queue.
    """
    _fork.begin_use()
    if queue is None:
        queue = next((value.queue for value in residents.values() if value.queue is not None), None)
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
