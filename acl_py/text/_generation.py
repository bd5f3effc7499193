"""Continues several prompts together, so that each reading of the weights serves them all."""

import itertools
import random
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from acl_py.functions._transformer import KVCache
from acl_py.text._layers import Ids
from acl_py.text._llama import ROWS_AT_ONCE, Llama
from acl_py.text._math import Floats
from acl_py.text._sampling import Sampling

# Each holds a cache, so this bounds the memory. When one ends, the next prompt takes its place.
_SEQUENCES_AT_ONCE = 16


class Step(NamedTuple):
    prompt: int  # its index
    token: int | None  # None once its text has ended


@dataclass
class _Sequence:
    prompt: int
    unread: Ids
    cache: list[KVCache]
    generator: random.Random
    tokens_left: int


def _sequences(model: Llama, prompts: Sequence[Ids], sampling: Sampling) -> Iterator[_Sequence]:
    for index, (ids, generator) in enumerate(zip(prompts, sampling.generators(prompts), strict=True)):
        # The last token is never read, so it needs no room in the context.
        most_tokens = min(sampling.max_tokens, model.config.context - len(ids) + 1)
        if most_tokens:
            yield _Sequence(index, ids, model.new_cache(), generator, most_tokens)


def _read(model: Llama, sequences: list[_Sequence], threads: int | None) -> list[tuple[_Sequence, Floats]]:
    """One pass over as many unread tokens as fit. Returns the sequences that have no more, each with its logits."""
    readers, parts, room = [], [], ROWS_AT_ONCE
    for sequence in sequences:
        if room:
            part, sequence.unread = sequence.unread[:room], sequence.unread[room:]
            readers.append(sequence)
            parts.append(part)
            room -= len(part)
    lengths = [len(part) for part in parts]
    is_done = [not len(sequence.unread) for sequence in readers]
    last_rows = (np.cumsum(lengths) - 1)[is_done]
    caches = [sequence.cache for sequence in readers]
    logits = model(np.concatenate(parts), lengths, caches, wanted=last_rows, threads=threads)
    return list(zip(itertools.compress(readers, is_done), logits, strict=True))


def continue_prompts(
    model: Llama, prompts: Sequence[Ids], sampling: Sampling, stop_ids: Collection[int], threads: int | None
) -> Iterator[Step]:
    """A text ends before a stop token, after `max_tokens`, or when the context is full."""
    waiting = _sequences(model, prompts, sampling)
    active: list[_Sequence] = []
    while active := [*active, *itertools.islice(waiting, _SEQUENCES_AT_ONCE - len(active))]:
        for sequence, logits in _read(model, active, threads):
            token = sampling.choose(logits, sequence.generator)
            sequence.unread = np.array([token])
            sequence.tokens_left -= 1
            if token in stop_ids:
                sequence.tokens_left = 0
            else:
                yield Step(sequence.prompt, token)
            if not sequence.tokens_left:
                yield Step(sequence.prompt, None)
        active = [sequence for sequence in active if sequence.tokens_left]
