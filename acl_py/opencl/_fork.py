"""Turns use of OpenCL in a forked child, whose driver threads are gone, into an error."""

import os
import threading

import numpy as np
import pyopencl as cl

_PROBE_SECONDS = 3.0
_MESSAGE = (
    "OpenCL cannot be used in a process forked from one that had used it; "
    "start workers with multiprocessing's 'spawn' or 'forkserver' method"
)

_is_forked = False
_has_used_opencl = False
_driver_is_dead = False


def _note_fork() -> None:
    global _is_forked, _driver_is_dead
    _is_forked = True
    _driver_is_dead = _has_used_opencl


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def begin_use() -> None:
    """Call before touching the driver."""
    global _has_used_opencl
    if _driver_is_dead:
        raise RuntimeError(_MESSAGE)
    _has_used_opencl = True


def check_driver_answers(queue: cl.CommandQueue) -> None:
    """Catch a parent that used pyopencl directly, which `begin_use` never saw."""
    global _driver_is_dead
    if not _is_forked:
        return
    answered = threading.Event()

    def probe() -> None:
        try:
            buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 4)
            cl.enqueue_copy(cl.CommandQueue(queue.context, queue.device), buffer, np.zeros(1, np.int32))
        except cl.Error:
            return
        answered.set()

    threading.Thread(target=probe, daemon=True).start()
    if not answered.wait(_PROBE_SECONDS):
        _driver_is_dead = True
        raise RuntimeError(_MESSAGE)
