"""Replays the scheduler and the ring for many cores, on times that were measured on one. scaling.py uses it.

Each thread has a slowness, by which its times are multiplied. Both replays return when the last thread is done.
"""

import heapq
from collections import deque
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass


def deal(items: int, threads: int) -> list[deque[int]]:
    """The queues of runtime/_queues.pxd: consecutive items, and the remainder to the first threads."""
    starts = [items // threads * thread + min(thread, items % threads) for thread in range(threads + 1)]
    return [deque(range(starts[thread], starts[thread + 1])) for thread in range(threads)]


def take(queues: Sequence[deque[int]], thread: int) -> int | None:
    """From the front of the thread's own queue, or else from the back of the next one that has any."""
    if queues[thread]:
        return queues[thread].popleft()
    for distance in range(1, len(queues)):
        if queue := queues[(thread + distance) % len(queues)]:
            return queue.pop()
    return None


def replay_shared(warm: Sequence[float], cold: Sequence[float], slowness: Sequence[float]) -> float:
    """An item takes its warm time if it is in the thread's own queue, and its cold time if it is in another's."""
    queues = deal(len(warm), len(slowness))
    clocks = [(0.0, thread) for thread in range(len(slowness))]
    end = 0.0
    while clocks:
        clock, thread = heapq.heappop(clocks)
        end = max(end, clock)
        is_own = bool(queues[thread])
        item = take(queues, thread)
        if item is not None:
            heapq.heappush(clocks, (clock + (warm if is_own else cold)[item] * slowness[thread], thread))
    return end


@dataclass
class Ring:
    """One ring's measured times, and its state in a replay. It follows _engine/_ring_supply.pyx."""

    reshaping: Sequence[float]  # for each block
    claims: Mapping[tuple[int, int], float]  # for each block and claim
    fetching: float  # A user that did not reshape a block reads it from beyond its own caches.
    buffers: int
    slowness: Sequence[float]

    def __post_init__(self) -> None:
        blocks, users = len(self.reshaping), len(self.slowness)
        self.queues = [deal(len(self.claims) // blocks, users) for _ in range(blocks)]
        self.reshaped_by: dict[int, int] = {}
        self.given_back = [0] * blocks
        self.happened: set[object] = set()

    def is_free(self, block: int) -> bool:
        return block < self.buffers or ("unused", block - self.buffers) in self.happened

    def steps_of(self, user: int) -> Generator[float | tuple[object, ...], None, None]:
        """Yields seconds of work, or an event to wait for."""
        for block in range(len(self.reshaping)):
            if not self.is_free(block):
                yield "unused", block - self.buffers
            for next_block in range(block, min(block + self.buffers, len(self.reshaping))):
                if next_block not in self.reshaped_by and self.is_free(next_block):
                    self.reshaped_by[next_block] = user
                    yield self.reshaping[next_block]
                    self.happened.add(("reshaped", next_block))
                    break
            yield "reshaped", block
            fetching = 0.0 if self.reshaped_by[block] == user else self.fetching
            while (claim := take(self.queues[block], user)) is not None:
                if block:
                    yield "done", block - 1, claim
                yield self.claims[block, claim] + fetching
                fetching = 0.0
                self.happened.add(("done", block, claim))
            self.given_back[block] += 1
            if self.given_back[block] == len(self.slowness):
                self.happened.add(("unused", block))

    def replay(self) -> float:
        users = [self.steps_of(user) for user in range(len(self.slowness))]
        clocks = [(0.0, user) for user in range(len(users))]
        waiting: dict[int, object] = {}
        clock = 0.0
        while clocks:
            clock, user = heapq.heappop(clocks)
            step = next(users[user], None)
            if isinstance(step, tuple):
                waiting[user] = step
            elif step is not None:
                heapq.heappush(clocks, (clock + step * self.slowness[user], user))
            for woken in [waiter for waiter, event in waiting.items() if event in self.happened]:
                del waiting[woken]
                heapq.heappush(clocks, (clock, woken))
        if waiting:
            raise RuntimeError(f"the replay is stuck on {waiting}")
        return clock
