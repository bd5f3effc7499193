"""Progress on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from acl_py.text._extra import library

_QUIET_SECONDS = 0.5


@contextmanager
def progress(verb: str, total: int | None, unit: str) -> Iterator[Callable[[int], object]]:
    """Give a function that counts work done. A bar appears if the work is not quick, and is wiped at the end."""
    if total == 1 or sys.stderr is None or not sys.stderr.isatty():
        yield lambda done: None
        return
    with library("tqdm").tqdm(desc=verb, total=total, unit=unit, leave=False, delay=_QUIET_SECONDS) as bar:
        yield bar.update
