"""Enqueues a call's launches again, as they stand, when it recurs on the very same arrays."""

import operator
import weakref
from collections.abc import Hashable
from typing import Any

from pyopencl.array import Array

from . import _fork
from ._call import Call
from ._dispatcher import Dispatcher, Launch
from ._memo import Memo
from ._packed_matrix import PackedMatrix
from ._transfers import note_written

# A replay holds its scratch. A call that needs more than this keeps the device busy for long enough without one.
_MOST_SCRATCH = 2**22
_state_of = operator.attrgetter("base_data", "offset", "shape", "strides", "dtype", "queue")
_replays = Memo()


def replay(a: Any, b: Any, out: Any, queue: object, options: Hashable, contents: list[bytes]) -> bool:
    """Repeat the call if it has been recorded, and say whether it had."""
    record = _replays.recall((id(a), id(b), id(out), options), contents)
    if record is None:
        return False
    state, dispatcher, launches, _ = record
    if state != (queue, _state_of(a), _state_of(out)):
        return False
    _fork.begin_use()
    note_written(out, dispatcher.enqueue(launches, (a.events, b._events, out.events)))
    return True


def record(
    a: Array,
    b: PackedMatrix,
    out: Array,
    queue: object,
    options: Hashable,
    contents: list[bytes],
    dispatcher: Dispatcher,
    call: Call,
    launches: list[Launch],
) -> None:
    key = id(a), id(b), id(out), options
    if call.plan and _replays.recurs(key, contents) and (scratch_bytes := call.plan.scratch_bytes) <= _MOST_SCRATCH:
        # The record must go with any of the arrays: it holds their memory, and their ids may be used again.
        watches = [weakref.ref(array, lambda _: _replays.forget(key)) for array in (a, b, out)]
        state = queue, _state_of(a), _state_of(out)
        _replays.keep(key, contents, (state, dispatcher, launches, watches), scratch_bytes + call.nbytes)
