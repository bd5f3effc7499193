"""Progress through a model's layers."""

from collections.abc import Collection, Iterable
from contextlib import AbstractContextManager

from tqdm.auto import tqdm


def shown(verb: str, names: Collection[str]) -> AbstractContextManager[Iterable[str]]:
    """Give an iterator over `names` that draws a bar on a terminal, and wipes it at the end."""
    bar: AbstractContextManager[Iterable[str]] = tqdm(names, desc=verb, unit="part", leave=False, disable=None)
    return bar
