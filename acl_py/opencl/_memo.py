"""Remembers what was worked out for calls that recur."""

from collections.abc import Hashable
from typing import Any

_MOST_BYTES = 2**26
# What an entry is charged besides its own bytes, which also bounds their number.
_ENTRY_BYTES = 2**14


class Memo:
    """An entry is found by its `key`, and serves only while `contents` are the same.

    Comparing arrays' contents is far quicker than hashing them. Threads may race here, and lose only entries.
    """

    def __init__(self) -> None:
        self._entries: dict[Hashable, tuple[list[bytes], Any]] = {}
        self._nbytes = 0

    def recall(self, key: Hashable, contents: list[bytes]) -> Any:
        try:
            entry = self._entries.get(key)
        except TypeError:
            # An argument that has no hash is a wrong one, which the caller's checks will name.
            return None
        return entry[1] if entry is not None and entry[0] == contents else None

    def recurs(self, key: Hashable, contents: list[bytes]) -> bool:
        """Note a call, and say whether it came before. One that never recurs should hold no stage or device memory."""
        if self.recall(hash(key), contents):
            return True
        self.keep(hash(key), contents, True, sum(map(len, contents)))
        return False

    def keep(self, key: Hashable, contents: list[bytes], value: object, nbytes: int) -> None:
        self._nbytes += _ENTRY_BYTES + nbytes
        if self._nbytes > _MOST_BYTES:
            self.clear()
        else:
            self._entries[key] = contents, value

    def forget(self, key: Hashable) -> None:
        self._entries.pop(key, None)

    def clear(self) -> None:
        self._entries.clear()
        self._nbytes = 0
