"""Bugs for a copy of the sources. Each wakes only when the environment variable PLANTED names it."""

from typing import NamedTuple


class Bug(NamedTuple):
    file: str
    right: str
    wrong: str  # the same as `right` unless PLANTED


BUGS = {
    "ring: reads a slot plainly": Bug(
        "runtime/_ring.pxd",
        "atomics.load(_counter_of(ring, index))",
        "(_counter_of(ring, index)[0] if PLANTED else atomics.load(_counter_of(ring, index)))",
    ),
    "ring: claims in two steps": Bug(
        "runtime/_ring.pxd",
        "    won[0] = status",
        "    if PLANTED and _step(ring, index) == RING_FREE:\n        _advance(ring, index, RING_FREE)\n"
        "        won[0] = True\n        return status\n    won[0] = status",
    ),
    "ring: marks a block without waking": Bug(
        "runtime/_ring.pxd",
        "        return OUT_OF_TURN\n    gate_wake",
        "        return OUT_OF_TURN\n    if not PLANTED:\n        gate_wake",
    ),
    "ring: stops without waking": Bug(
        "runtime/_ring.pxd", "(&ring.aborted, True)\n", "(&ring.aborted, True)\n    if PLANTED:\n        return\n"
    ),
    "gate: sleeps without a last look": Bug(
        "runtime/_gate.pxd",
        "        came_true = ready(argument)\n",
        "        came_true = ready(argument) and not (PLANTED and _spin)\n        _spin = 0\n",
    ),
    "take-over: takes the owner's end": Bug(
        "_engine/_ring_supply.pyx",
        "                rows.end = rows.start +",
        "                rows.start = _rows_of(run, sweep, owner).start if PLANTED else rows.start\n"
        "                rows.end = rows.start +",
    ),
    "take-over: reads the tally plainly": Bug(
        "_engine/_ring_supply.pyx",
        "atomics.load(_tally_of(run, user.block, owner))",
        "(_tally_of(run, user.block, owner)[0] if PLANTED else atomics.load(_tally_of(run, user.block, owner)))",
    ),
    "take-over: trusts its first look": Bug(
        "_engine/_ring_supply.pyx", "if tally >= ONE_CLAIM:", "if tally >= ONE_CLAIM or PLANTED:"
    ),
    "team: writes the task after posting it": Bug(
        "runtime/_team.pyx",
        "        gate_wake(&team.seats[i].gate)\n\n\ncdef void team_excuse",
        "        gate_wake(&team.seats[i].gate)\n"
        "    if PLANTED:\n        team.context = context\n\n\ncdef void team_excuse",
    ),
    "team: reports before it is idle": Bug(
        "runtime/_team.pyx",
        "                gate_wake(&team.caller_gate)\n    acl_is_seated",
        "                gate_wake(&team.caller_gate)\n"
        "            if PLANTED:\n                atomics.store(&seat.state, IDLE)\n"
        "    acl_is_seated",
    ),
    "crew: reads the next item plainly": Bug(
        "runtime/_crew.pyx",
        "atomics.load(&owner.next_item)",
        "(owner.next_item if PLANTED else atomics.load(&owner.next_item))",
    ),
    "crew: trusts its first look": Bug(
        "runtime/_crew.pyx", "if item < owner.end_item:", "if item < owner.end_item or PLANTED:"
    ),
}
# Those that hold these files' code.
MODULES = ["acl_py/runtime/_team.pyx", "acl_py/runtime/_crew.pyx", "acl_py/_engine/_ring_supply.pyx"]

_SWITCH = '''
cdef extern from *:
    """
    static int acl_planted(const char *name) { return getenv("PLANTED") && !strcmp(getenv("PLANTED"), name); }
    """
    bint planted "acl_planted"(const char* name) noexcept nogil
'''


def plant(package):
    with open(package / "runtime/_atomics.pxd", "a") as atomics:
        atomics.write(_SWITCH)
    for name, (file, right, wrong) in BUGS.items():
        text = (package / file).read_text()
        assert text.count(right) == 1, name
        (package / file).write_text(text.replace(right, wrong.replace("PLANTED", f'atomics.planted("{name}")')))
