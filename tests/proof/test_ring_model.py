"""An exhaustive search of the ring's protocol: runtime/_ring.pxd, as _engine/_ring_supply.pyx uses it.

Each move is one atomic action of one user. A waiter's last look and its falling asleep are one move, which
is what runtime/_gate.pxd provides; waking is a move of its own, and nothing times out.
"""

from typing import NamedTuple

import pytest

FREE, RESHAPING, READY = range(3)


class Fault(Exception):
    pass


class User(NamedTuple):
    doing: str = "lock"
    block: int = 0
    target: int = 0  # the block that it claims or reshapes
    asleep: bool = False


class Ring(NamedTuple):
    counters: tuple
    contents: tuple
    reshaped: frozenset = frozenset()
    aborted: bool = False


DONE = User("done")


def replaced(values, index, value):
    return (*values[:index], value, *values[index + 1 :])


class Model:
    def __init__(self, users, buffers, bug=None):
        self.users, self.buffers, self.bug = users, buffers, bug
        self.blocks = 2 * buffers + 1  # so that every slot is reused
        self.period = READY + users - (bug == "frees one user early")

    def step(self, ring, block):
        return ring.counters[block % self.buffers] - block // self.buffers * self.period

    def advanced(self, ring, block):
        slot = block % self.buffers
        return ring._replace(counters=replaced(ring.counters, slot, ring.counters[slot] + 1))

    def await_step(self, ring, user, block, step, then):
        if ring.aborted:
            return ring, DONE
        return ring, then if self.step(ring, block) >= step else user._replace(asleep=True)

    def lock(self, ring, user):
        return self.await_step(ring, user, user.block, FREE, User("claim", user.block, user.block))

    def claim(self, ring, user):
        """For its own block, and if that is taken, for each block ahead until one is won."""
        if self.step(ring, user.target) == FREE:
            if self.bug == "claims in two steps":
                return ring, user._replace(doing="finish_claim")
            return self.finish_claim(ring, user)
        reach = self.buffers + (self.bug == "waits to look ahead")
        if user.target + 1 < min(user.block + reach, self.blocks):
            return ring, User("look_ahead", user.block, user.target + 1)
        return ring, User("wait", user.block)

    def finish_claim(self, ring, user):
        is_free = self.step(ring, user.target) == FREE
        return self.advanced(ring, user.target) if is_free else ring, user._replace(doing="reshape")

    def look_ahead(self, ring, user):
        if self.bug == "waits to look ahead":
            return self.await_step(ring, user, user.target, FREE, user._replace(doing="claim"))
        return ring, User("wait", user.block) if ring.aborted else user._replace(doing="claim")

    def reshape(self, ring, user):
        if user.target in ring.reshaped:
            raise Fault("reshaped twice")
        contents = replaced(ring.contents, user.target % self.buffers, user.target)
        return ring._replace(contents=contents, reshaped=ring.reshaped | {user.target}), user._replace(doing="mark")

    def mark(self, ring, user):
        then = "wait" if self.bug == "marks without waking" else "wake_then_wait"
        return self.advanced(ring, user.target), User(then, user.block)

    def wake_then_wait(self, ring, user):
        return ring, User("wait", user.block)

    def wait(self, ring, user):
        return self.await_step(ring, user, user.block, READY, User("use", user.block))

    def use(self, ring, user):
        """The use lasts until this move, which marks the block unused."""
        if ring.contents[user.block % self.buffers] != user.block:
            raise Fault("overwritten while in use")
        ring, following = self.advanced(ring, user.block), User("wake_then_lock", user.block + 1)
        if self.step(ring, user.block) == self.period:
            return ring, following
        return self.wake_then_lock(ring, following)

    def wake_then_lock(self, ring, user):
        return ring, User("lock", user.block) if user.block < self.blocks else DONE

    def wake_then_leave(self, ring, user):
        return ring, DONE

    def successors(self, ring, users):
        for index, user in enumerate(users):
            if user.asleep or user == DONE:
                continue
            others = users[:index] + users[index + 1 :]
            if user.doing in ("lock", "wait", "use") and not ring.aborted:
                leaving = DONE if self.bug == "aborts without waking" else User("wake_then_leave")
                yield ring._replace(aborted=True), tuple(sorted((*others, leaving)))
            if user.doing.startswith("wake"):
                others = [other._replace(asleep=False) for other in others]
            after, moved = getattr(self, user.doing)(ring, user)
            yield after, tuple(sorted((*others, moved)))  # users are interchangeable

    def search(self):
        """Return how runs can end: a set of (aborted, the number of blocks reshaped)."""
        start = Ring((0,) * self.buffers, (None,) * self.buffers), (User(),) * self.users
        seen, pending, endings, faults = {start}, [start], set(), set()
        while pending:
            ring, users = pending.pop()
            try:
                following = set(self.successors(ring, users))
            except Fault as fault:  # go on, so that the outcome does not depend on the order of the search
                faults.add(str(fault))
                continue
            if not following:
                if set(users) != {DONE}:
                    faults.add("deadlock")
                endings.add((ring.aborted, len(ring.reshaped)))
            pending += following - seen
            seen |= following
        if faults:
            raise Fault(", ".join(sorted(faults)))
        return endings


@pytest.mark.parametrize("users", [2, 3])
@pytest.mark.parametrize("buffers", [1, 2, 3])
def test_no_interleaving_goes_wrong(users, buffers):
    model = Model(users, buffers)
    assert model.search() == {(False, model.blocks)} | {(True, count) for count in range(model.blocks + 1)}


@pytest.mark.parametrize(
    ("bug", "fault"),
    [
        ("claims in two steps", "reshaped twice"),
        ("frees one user early", "overwritten while in use"),
        ("waits to look ahead", "deadlock"),
        ("marks without waking", "deadlock"),
        ("aborts without waking", "deadlock"),
    ],
)
def test_the_search_finds_a_planted_bug(bug, fault):
    with pytest.raises(Fault, match=fault):
        Model(2, 2, bug).search()
