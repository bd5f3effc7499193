"""Turns any number of texts into batches of token ids for an encoder."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from acl_py.runtime._threads import get_num_threads
from acl_py.text._bert_config import BertConfig
from acl_py.text._layers import Ids
from acl_py.text._model import known_ids, well_formed

# A batch ends once it has this many for each thread: enough to repay reading the weights, and few enough for the cache.
_TOKENS_FOR_A_THREAD = 256
# Few tokens are longer, so this many characters for each is nearly always enough to reach the length limit.
_CHARACTERS_FOR_A_TOKEN = 8
_END_OF_A_WORD = re.compile(r"\S(?= )")


class Batch(NamedTuple):
    """The tokens of several texts, one text after another."""

    ids: Ids
    lengths: list[int]
    types: Ids | None  # None if all are 0

    def first_rows(self) -> Ids:
        return np.cumsum([0, *self.lengths[:-1]])


def _is_pair(item: object) -> bool:
    texts = item.tolist() if isinstance(item, np.ndarray) else item
    return isinstance(texts, Sequence) and len(texts) == 2 and all(isinstance(text, str) for text in texts)


class Batcher:
    """It cuts each text or pair to `most_tokens`, the special ones included."""

    def __init__(self, tokenizer: Any, config: BertConfig, most_tokens: int) -> None:
        tokenizer.enable_truncation(most_tokens)
        self._tokenizer = tokenizer
        self._config = config
        self._most_tokens = most_tokens

    def tokens_of_prompt(self, prompt: str) -> int:
        """The token that closes a text is not counted, since it comes after the text proper."""
        is_special: list[int] = self._encode(prompt).special_tokens_mask
        return len(is_special) - sum(is_special[-1:])

    def _encode(self, text: str) -> Any:
        # Of a long text only the start is tokenized, if that is more than enough.
        end = _END_OF_A_WORD.search(text, _CHARACTERS_FOR_A_TOKEN * self._most_tokens)
        if end and (encoding := self._tokenizer.encode(well_formed(text[: end.end()]))).overflowing:
            return encoding
        return self._tokenizer.encode(well_formed(text))

    def _encodings(self, texts: Iterable[Any], prefix: str, allows_pairs: bool) -> Iterator[Any]:
        for index, item in enumerate(texts):
            if isinstance(item, str):
                encoding = self._encode(prefix + item)
            elif allows_pairs and _is_pair(item):
                encoding = self._tokenizer.encode(well_formed(prefix + item[0]), well_formed(item[1]))
            else:
                kinds = "a string or a pair of strings" if allows_pairs else "a string"
                raise TypeError(f"texts[{index}] must be {kinds}, not {type(item).__name__}")
            if not len(encoding):
                raise ValueError(f"the model's tokenizer makes no token of texts[{index}]")
            yield encoding

    def _batch_of(self, encodings: list[Any]) -> Batch:
        ids = list(itertools.chain.from_iterable(encoding.ids for encoding in encodings))
        types = None
        if self._config.architecture.marks_second_text and any(any(encoding.type_ids) for encoding in encodings):
            types = np.concatenate([encoding.type_ids for encoding in encodings])
            if types.max() >= self._config.token_types:
                raise ValueError("texts holds a pair, but the model has no token type for a second text")
        checked = known_ids("texts, once tokenized,", ids, self._config.vocabulary)
        return Batch(checked, [len(encoding) for encoding in encodings], types)

    def batches(self, texts: Iterable[Any], prefix: str, threads: int | None, *, allows_pairs: bool) -> Iterator[Batch]:
        """`texts` is read only as the batches are asked for. `prefix` goes before each text or pair."""
        enough = _TOKENS_FOR_A_THREAD * (threads or get_num_threads())
        gathered, tokens = [], 0
        for encoding in self._encodings(texts, prefix, allows_pairs):
            gathered.append(encoding)
            tokens += len(encoding)
            if tokens >= enough:
                yield self._batch_of(gathered)
                gathered, tokens = [], 0
        if gathered:
            yield self._batch_of(gathered)
