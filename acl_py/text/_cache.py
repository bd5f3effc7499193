"""What a decoder remembers of one sequence."""

import copy
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from acl_py._bind._checks import checked_integer
from acl_py.functions._transformer import KVCache
from acl_py.text._llama import Llama


class Cache:
    """The keys and values of the tokens that a `Decoder` has read. `copy.copy` forks it."""

    def __init__(self, model: Llama, blocks: list[KVCache]) -> None:
        self._model = model
        self._blocks = blocks
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._blocks[-1])

    @property
    def nbytes(self) -> int:
        """The memory that it holds."""
        return sum(block.nbytes for block in self._blocks)

    def truncate(self, n: int) -> None:
        """Forget all but the first `n` tokens."""
        with self._held():
            self._truncate(checked_integer("n", n, 0, len(self)))

    def _truncate(self, length: int) -> None:
        for block in self._blocks:
            block.truncate(length)

    def __copy__(self) -> "Cache":
        with self._held():
            return Cache(self._model, [copy.copy(block) for block in self._blocks])

    def __deepcopy__(self, memo: object) -> "Cache":
        return copy.copy(self)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a decoder's cache cannot be pickled")

    @contextmanager
    def _held(self) -> Iterator[None]:
        if self._lock.locked():
            raise RuntimeError("cache is in use by another thread; give each thread its own, with copy.copy")
        with self._lock:
            yield

    @contextmanager
    def _extended_by(self, model: Llama) -> Iterator[list[KVCache]]:
        """After an error or Ctrl-C it is as it was, although some blocks may have had their turn."""
        if model is not self._model:
            raise ValueError("cache belongs to another model; make one with this decoder's new_cache()")
        with self._held():
            length = len(self)
            try:
                yield self._blocks
            except BaseException:
                self._truncate(length)
                raise
