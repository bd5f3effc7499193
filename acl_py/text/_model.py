"""What `Encoder` and `Decoder` have in common: their face to the caller, and the checks of text and token ids."""

import copy
import functools
import re
from typing import Any, NoReturn

import numpy as np

from acl_py._bind._arrays import read_array
from acl_py.text._layers import SAMPLE, Ids, Module

_SURROGATE = re.compile("[\ud800-\udfff]")


def well_formed(text: str) -> str:
    """A tokenizer refuses surrogates. Pairs of them are joined, and any other becomes the replacement character."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace") if _SURROGATE.search(text) else text


def known_ids(name: str, ids: list[int], vocabulary: int) -> Ids:
    for extreme in min(ids, default=0), max(ids, default=0):
        if not 0 <= extreme < vocabulary:
            raise ValueError(f"{name} holds the token {extreme}, but the model's tokens are 0 to {vocabulary - 1}")
    return np.array(ids, np.intp)


def checked_ids(name: str, token_ids: object, vocabulary: int) -> Ids:
    ids = read_array(name, token_ids)
    if ids.size and ids.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integers, not {ids.dtype}; the model's tokenizer makes them from text")
    if ids.ndim != 1:
        raise ValueError(f"{name} must be one sequence, with one axis, but has shape {ids.shape}")
    return known_ids(name, ids.tolist(), vocabulary)


def check_length(name: str, tokens: int, context: int) -> None:
    if tokens > context:
        raise ValueError(f"{name} has {tokens} tokens, but the model's context holds at most {context}")


def sample_ids(tokenizer: Any, vocabulary: int, context: int) -> list[Ids]:
    """A tokenizer for another script may make nothing of a text, which then becomes the first token."""
    sequences = [[token for token in tokenizer.encode(text).ids if token < vocabulary] for text in SAMPLE]
    return [np.array(ids[:context] or [0], np.intp) for ids in sequences]


class Model:
    _source: str
    _tokenizer: Any
    _modules: list[Module]

    @functools.cached_property
    def tokenizer(self) -> Any:
        """The model's `tokenizers.Tokenizer`. It is a copy, so that changing its settings changes no result."""
        return copy.deepcopy(self._tokenizer)

    @property
    def nbytes(self) -> int:
        """The memory that its weights take."""
        return sum(module.nbytes for module in self._modules)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._source!r})"

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"{self!r} cannot be pickled or copied: share it among threads, and load it in each process")
