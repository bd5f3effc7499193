"""One packed copy of each weight matrix."""

import threading
from collections.abc import Callable
from typing import Protocol, TypeVar, cast


class _Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


_Packed = TypeVar("_Packed", bound=_Sized)


class WeightsManager:
    """Holds one packed copy of each B for the functions that share it.

    A B is recognised by identity, and kept alive so that its identity cannot pass to another array.
    Changing B's values after it was packed has no effect until `release`.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entries: dict[int, tuple[object, _Sized]] = {}

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, b: object) -> bool:
        return id(b) in self._entries

    @property
    def nbytes(self) -> int:
        """The bytes of all the packed copies."""
        with self._lock:
            return sum(packed.nbytes for _, packed in self._entries.values())

    def release(self, b: object = None) -> None:
        """Forget `b`, or every matrix. Functions that are already prepared keep their copy."""
        with self._lock:
            if b is None:
                self._entries.clear()
            else:
                self._entries.pop(id(b), None)

    def _packed(self, b: object, pack: Callable[[], _Packed]) -> _Packed:
        with self._lock:
            if b not in self:
                self._entries[id(b)] = b, pack()
            return cast(_Packed, self._entries[id(b)][1])
