"""`Decoder`: from prompts to token ids, and from new tokens to text."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike

from acl_py.functions._linear._layer import checked_bits
from acl_py.runtime._floats import in_standard_floats
from acl_py.runtime._threads import read_threads
from acl_py.text._cache import Cache
from acl_py.text._chat import Chat, Messages
from acl_py.text._decoder_files import read_parts
from acl_py.text._files import Source
from acl_py.text._generation import continue_prompts
from acl_py.text._layers import Ids
from acl_py.text._llama import ROWS_AT_ONCE, Llama
from acl_py.text._math import Floats
from acl_py.text._model import Model, check_length, checked_ids, known_ids, sample_ids, well_formed
from acl_py.text._pieces import Pieces
from acl_py.text._progress import progress
from acl_py.text._sampling import Sampling

Prompt: TypeAlias = str | Messages


def _is_chat(prompt: object) -> bool:
    return isinstance(prompt, Sequence) and len(prompt) > 0 and isinstance(prompt[0], Mapping)


class Decoder(Model):
    """A Llama, Mistral, Qwen2 or Qwen3, from a name on the Hugging Face hub, a folder or a GGUF file.

    Float weights are rounded to `bits`, 8 or 4, and a GGUF file's quantized ones are kept as they are. `tokenizer`
    takes the place of the model's own: a name on the hub, a path, or a tokenizer of tokenizers or transformers.

    A token's logits have the same bits on every CPU and thread count, whether it comes in a prompt or alone.
    """

    @in_standard_floats
    def __init__(self, source: Source, *, bits: int = 8, tokenizer: Any = None) -> None:
        bits = checked_bits(bits)
        config, checkpoint, language, start_id, stop_ids = read_parts(source, tokenizer)
        self._source = str(source)
        self._config = config
        self._tokenizer = language.tokenizer
        self._chat = language.template and Chat(language.template, language.tokenizer)
        self._stop_ids = set(stop_ids)
        self._empty_prompt = stop_ids[:1] if start_id is None else [start_id]
        self._llama = Llama(config, checkpoint, sample_ids(self._tokenizer, config.vocabulary, config.context), bits)
        self._modules = [self._llama]

    def new_cache(self) -> Cache:
        """An empty cache for one sequence. It has `len()`, `nbytes` and `truncate(n)`, and `copy.copy` forks it."""
        return Cache(self._llama, self._llama.new_cache())

    def __call__(self, token_ids: ArrayLike, cache: Cache | None = None, *, threads: int | None = None) -> Floats:
        """The logits of the token after each one, shaped (tokens, vocabulary).

        With a `cache`, the tokens follow those that it holds, and are added to it.
        """
        ids, threads = checked_ids("token_ids", token_ids, self._config.vocabulary), read_threads(threads)
        if not isinstance(cache, Cache | None):
            raise TypeError(f"cache must come from this decoder's new_cache(), not be {type(cache).__name__}")
        cache = self.new_cache() if cache is None else cache
        with cache._extended_by(self._llama) as blocks:
            name = "token_ids, with the cache," if len(cache) else "token_ids"
            check_length(name, len(cache) + len(ids), self._config.context)
            logits = np.empty((len(ids), self._config.vocabulary), np.float32)
            for start in range(0, len(ids), ROWS_AT_ONCE):
                rows = slice(start, start + ROWS_AT_ONCE)
                self._llama(ids[rows], [len(ids[rows])], [blocks], out=logits[rows], threads=threads)
        return logits

    @overload
    def generate(  # type: ignore[overload-overlap]  # a string is also an iterable of strings
        self,
        prompts: Prompt,
        *,
        max_tokens: int = ...,
        temperature: float = ...,
        top_p: float = ...,
        seed: int | None = ...,
        threads: int | None = ...,
    ) -> str: ...

    @overload
    def generate(
        self,
        prompts: Iterable[Prompt],
        *,
        max_tokens: int = ...,
        temperature: float = ...,
        top_p: float = ...,
        seed: int | None = ...,
        threads: int | None = ...,
    ) -> list[str]: ...

    def generate(
        self,
        prompts: Any,
        *,
        max_tokens: int = 256,
        temperature: float = 0.0,
        top_p: float = 1.0,
        seed: int | None = None,
        threads: int | None = None,
    ) -> str | list[str]:
        """The text that follows a prompt, or a list of texts for a list of prompts.

        A prompt is a string, or a list of chat messages such as `{"role": "user", "content": "Hello"}`. With a
        `temperature` of 0 each token is the likeliest. Otherwise it is drawn from the likeliest ones whose
        probabilities add up to `top_p`.
        """
        sampling, threads = Sampling(max_tokens, temperature, top_p, seed), read_threads(threads)
        if isinstance(prompts, str) or _is_chat(prompts):
            return self._texts({"prompts": prompts}, sampling, threads)[0]
        if not isinstance(prompts, Iterable) or isinstance(prompts, bytes | bytearray | Mapping):
            raise TypeError(
                f"prompts must be a string, a list of chat messages or a list of either, not {type(prompts).__name__}"
            )
        return self._texts({f"prompts[{index}]": prompt for index, prompt in enumerate(prompts)}, sampling, threads)

    def stream(
        self,
        prompt: Prompt,
        *,
        max_tokens: int = 256,
        temperature: float = 0.0,
        top_p: float = 1.0,
        seed: int | None = None,
        threads: int | None = None,
    ) -> Iterator[str]:
        """The text that `generate` gives for one prompt, piece by piece. No piece ends inside a character."""
        sampling, threads = Sampling(max_tokens, temperature, top_p, seed), read_threads(threads)
        ids = self._token_ids("prompt", prompt)
        pieces = self._pieces(prompt, ids)
        steps = continue_prompts(self._llama, [ids], sampling, self._stop_ids, threads)
        return filter(None, (pieces.add(step.token) for step in steps))

    def _token_ids(self, name: str, prompt: Any) -> Ids:
        if isinstance(prompt, str):
            ids = self._tokenizer.encode(well_formed(prompt)).ids
        elif not _is_chat(prompt):
            raise TypeError(f"{name} must be a string or a list of chat messages, not {prompt!r:.60}")
        elif self._chat is None:
            raise ValueError(f"{name} holds chat messages, but {self._source} has no chat template; give a string")
        else:
            ids = self._chat.token_ids(name, prompt)
        if not ids and not self._empty_prompt:
            raise ValueError(f"{name} is empty, and the model names no token that begins or ends a text")
        check_length(name, len(ids), self._config.context)
        return known_ids(f"{name}, once tokenized,", ids or self._empty_prompt, self._config.vocabulary)

    def _pieces(self, prompt: Prompt, ids: Ids) -> Pieces:
        """A string is continued, so a space at the start of the new text matters. An answer stands alone."""
        return Pieces(self._tokenizer, ids.tolist() if isinstance(prompt, str) else [])

    def _texts(self, prompts: dict[str, Prompt], sampling: Sampling, threads: int | None) -> list[str]:
        """`prompts` are by the names that errors call them. All are checked before any is continued."""
        ids = [self._token_ids(name, prompt) for name, prompt in prompts.items()]
        pieces = [self._pieces(prompt, each) for prompt, each in zip(prompts.values(), ids, strict=True)]
        texts = [""] * len(ids)
        with progress("generating", len(ids), "text") as advance:
            for index, token in continue_prompts(self._llama, ids, sampling, self._stop_ids, threads):
                texts[index] += pieces[index].add(token)
                advance(token is None)
        return texts
