"""Enqueues a call's launches again, as they stand or with a new bias, when it recurs on the very same arrays.

It is compiled because the interpreter would spend as long here as the driver does on the launch.
"""

cimport cython
from libc.stdlib cimport getenv

import weakref

from . import _fork
from ._devices import PORTABLE_VARIABLE
from ._memo import Memo
from ._transfers import note_written

# A replay holds its scratch. A call that needs more than this keeps the device busy for long enough without one.
cdef Py_ssize_t MOST_SCRATCH = 2**22
cdef tuple STATE_NAMES = ("base_data", "offset", "shape", "strides", "dtype", "queue")
cdef bytes VARIABLE = PORTABLE_VARIABLE.encode()
_replays = Memo()


@cython.final
cdef class Replay:
    cdef object queue, dispatcher, last_event, call
    cdef tuple buffers
    cdef tuple latest  # the last bias's snapshot and its launches, which threads must see change together
    cdef list a_state, out_state, watches

    cdef bint serves(self, a, out, queue) except -1:
        return queue is self.queue and has_state(a, self.a_state) and has_state(out, self.out_state)

    cdef list launches_with(self, bias):
        """Return the launches for these values of the bias, or None if they need checks of their own."""
        snapshot, launches = self.latest
        if bias is None or bias.snapshot == snapshot:
            return launches
        with self.dispatcher:
            call = self.call.with_bias(self.dispatcher, bias.values)
            if call is None:
                return None
            launches = call.plan.bind(self.dispatcher, self.buffers + call.arguments[:2])
        self.latest = bias.snapshot, launches
        return launches

    cdef run(self, list launches, list a_events, list b_events, list out_events):
        dispatcher = self.dispatcher
        last = dispatcher.last_event
        if self.follows(a_events, last) and self.follows(b_events, last) and self.follows(out_events, last):
            for kernel, size, arguments, token in launches:
                event = kernel.enqueue(dispatcher.queue, size, arguments, token, None)
            dispatcher.last_event = event
            out_events[:] = [event]
        else:
            event = dispatcher.enqueue(launches, (a_events, b_events, out_events))
            note_written(out_events, event)
        self.last_event = event

    cdef bint follows(self, list events, last) except -1:
        """Whether the queue's order is known to cover the events, without asking the driver."""
        for event in events:
            if event is not last and event is not self.last_event:
                return False
        return True


cdef bint has_state(array, list state) except -1:
    cdef Py_ssize_t index
    for index in range(len(STATE_NAMES)):
        if getattr(array, STATE_NAMES[index]) is not state[index]:
            return False
    return True


cdef tuple key_of(a, b, out, options):
    # os.environ takes over a microsecond to miss.
    cdef const char *setting = getenv(VARIABLE)
    return id(a), id(b), id(out), options, <bytes>setting if setting else None


def replay(a, b, out, queue, options, contents, bias):
    """Repeat the call if it has been recorded, and say whether it had."""
    cdef Replay recorded = _replays.recall(key_of(a, b, out, options), contents)
    if recorded is None or not recorded.serves(a, out, queue):
        return False
    _fork.begin_use()
    launches = recorded.launches_with(bias)
    if launches is None:
        return False
    recorded.run(launches, a.events, b._events, out.events)
    return True


def record(a, b, out, queue, options, contents, bias, dispatcher, call, launches):
    key, scratch_bytes = key_of(a, b, out, options), call.plan.scratch_bytes
    if scratch_bytes > MOST_SCRATCH or not _replays.recurs(key, contents):
        return
    cdef Replay recorded = Replay()
    recorded.queue, recorded.dispatcher, recorded.call = queue, dispatcher, call
    # A recorded call has no overflow flag.
    recorded.buffers = a.base_data, *b._buffers, out.base_data, None
    recorded.latest = None if bias is None else bias.snapshot, launches
    recorded.a_state = [getattr(a, name) for name in STATE_NAMES]
    recorded.out_state = [getattr(out, name) for name in STATE_NAMES]
    # The record must go with any of the arrays: it holds their memory, and their ids may be used again.
    recorded.watches = [weakref.ref(array, lambda _: _replays.forget(key)) for array in (a, b, out)]
    _replays.keep(key, contents, recorded, scratch_bytes + call.nbytes)
