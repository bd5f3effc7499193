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
        "_engine/_ring_supply.pyx",
        "(&user.state.ring)\n            gate_wake",
        "(&user.state.ring)\n            if not PLANTED:\n                gate_wake",
    ),
    "gate: sleeps without a last look": Bug(
        "runtime/_gate.pxd",
        "        came_true = ready(argument)\n",
        "        came_true = ready(argument) and not (PLANTED and _spin)\n        _spin = 0\n",
    ),
    "take-over: does not wait for the block before": Bug(
        "_engine/_ring_supply.pyx", "user.claim) == user.block or", "user.claim) == user.block or PLANTED or"
    ),
    "take-over: reads the progress plainly": Bug(
        "_engine/_ring_supply.pyx",
        "atomics.load(user.progress + user.claim)",
        "(user.progress[user.claim] if PLANTED else atomics.load(user.progress + user.claim))",
    ),
    "take-over: finishes a claim without waking": Bug(
        "_engine/_ring_supply.pyx",
        "user.block + 1)\n    gate_wake",
        "user.block + 1)\n    if not PLANTED:\n        gate_wake",
    ),
    "team: writes the task after posting it": Bug(
        "runtime/_team.pyx",
        "    _post_to_children(team, 0)\n",
        "    _post_to_children(team, 0)\n    if PLANTED:\n        team.context = context\n",
    ),
    "team: reports before it is idle": Bug(
        "runtime/_team.pyx",
        "                gate_wake(&team.caller_gate)\n",
        "                gate_wake(&team.caller_gate)\n"
        "            if PLANTED:\n                atomics.store(&seat.state, IDLE)\n",
    ),
    "team: a seat does not wake its children": Bug(
        "runtime/_team.pyx",
        "        gate_wake(&team.seats[child].gate)\n",
        "        if not (parent and PLANTED):\n            gate_wake(&team.seats[child].gate)\n",
    ),
    "queues: reads which are empty plainly": Bug(
        "runtime/_queues.pxd",
        "atomics.load(queues.emptied + owner // 64)",
        "(queues.emptied[owner // 64] if PLANTED else atomics.load(queues.emptied + owner // 64))",
    ),
    "queues: trusts its first look": Bug(
        "runtime/_queues.pxd",
        "    if front > back:\n",
        "    if front > back and not is_own and PLANTED:\n        return first\n    if front > back:\n",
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
