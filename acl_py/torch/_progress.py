"""Progress through a model's layers."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from acl_py._cli._progress import ProgressBar


@contextmanager
def shown(verb: str, names: Collection[str]) -> Iterator[Iterator[str]]:
    """Give an iterator over `names` that draws a bar on a terminal."""
    bar = ProgressBar(len(names))

    def each() -> Iterator[str]:
        for name in names:
            bar.advance(f"{verb} {name[-30:]}")
            yield name

    try:
        yield each()
    finally:
        bar.clear()
