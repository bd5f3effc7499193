"""One packed copy of each weight matrix."""

import os
import threading
from collections.abc import Callable
from typing import Protocol, TypeVar, cast


class _Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


_Packed = TypeVar("_Packed", bound=_Sized)


class _Entry:
    def __init__(self, b: object) -> None:
        self.b = b
        self.packed: _Sized | None = None
        # By process, since a forked child would wait for ever on a lock that one of its parent's threads held.
        self.locks: dict[int, threading.RLock] = {}


class WeightsManager:
    """Holds one packed copy of each B for the functions that share it.

    A B is recognised by identity, and kept alive so that its identity cannot pass to another array.
    Changing B's values after it was packed has no effect until `release`.
    """

    def __init__(self) -> None:
        self._entries: dict[int, _Entry] = {}

    def _copies(self) -> list[_Sized]:
        return [entry.packed for entry in self._entries.copy().values() if entry.packed is not None]

    def __len__(self) -> int:
        return len(self._copies())

    def __contains__(self, b: object) -> bool:
        entry = self._entries.get(id(b))
        return entry is not None and entry.packed is not None

    @property
    def nbytes(self) -> int:
        """The bytes of all the packed copies."""
        return sum(packed.nbytes for packed in self._copies())

    def release(self, b: object = None) -> None:
        """Forget `b`, or every matrix. Functions that are already prepared keep their copy."""
        if b is None:
            self._entries.clear()
        else:
            self._entries.pop(id(b), None)

    def _packed(self, b: object, pack: Callable[[], _Packed]) -> _Packed:
        """Only callers with the same `b` wait for each other. The lock is re-entrant for signal handlers."""
        entry = self._entries.setdefault(id(b), _Entry(b))
        with entry.locks.setdefault(os.getpid(), threading.RLock()):
            try:
                if entry.packed is None:
                    entry.packed = pack()
            except BaseException:
                self.release(b)
                raise
            return cast(_Packed, entry.packed)
