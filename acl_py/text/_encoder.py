"""`Encoder`: from a model's files to embeddings and logits."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from acl_py.runtime._floats import in_standard_floats
from acl_py.runtime._threads import read_threads
from acl_py.text._batches import Batch, Batcher
from acl_py.text._bert import Bert
from acl_py.text._bert_config import BertConfig
from acl_py.text._files import Source, files_of
from acl_py.text._heads import Head, classifier, read_labels
from acl_py.text._math import Floats
from acl_py.text._model import Model, check_length, checked_ids, sample_ids
from acl_py.text._pooling import pooled
from acl_py.text._progress import progress
from acl_py.text._safetensors import read_checkpoint
from acl_py.text._sentence_files import Recipe
from acl_py.text._tokenizers import lower_case, read_tokenizer


def _several(texts: Any) -> Iterable[Any]:
    # Iterating over a table gives the names of its columns, and over a dict its keys.
    is_mistaken = isinstance(texts, bytes | bytearray | Mapping) or hasattr(texts, "columns")
    if is_mistaken or not isinstance(texts, Iterable):
        raise TypeError(f"texts must be a string or a sequence of them, not {type(texts).__name__}")
    return [texts] if isinstance(texts, str) else texts


def _gathered(results: Iterator[Floats], texts: object, width: int) -> Floats:
    """The rows of all the batches of `texts`, with no second copy of them. For one string it is a vector."""
    count = 1 if isinstance(texts, str) else len(texts) if isinstance(texts, Sized) else None

    def rows(advance: Callable[[int], object]) -> Iterator[Floats]:
        for result in results:
            advance(len(result))
            yield from result

    with progress("encoding", count, "text") as advance:
        matrix: Floats = np.fromiter(rows(advance), np.dtype((np.float32, (width,))), -1 if count is None else count)
    return matrix.reshape(width) if isinstance(texts, str) else matrix


class Encoder(Model):
    """A BERT, DistilBERT, RoBERTa, XLM-R or MPNet in 8 bits, from a name on the Hugging Face hub or a folder.

    A text's result has the same bits on every CPU and thread count, whatever else is in the batch.
    """

    @in_standard_floats
    def __init__(self, source: Source) -> None:
        all_files = files_of("source", source)
        self._source = str(all_files)
        self._recipe = Recipe(all_files)
        files = self._recipe.encoder_files
        settings = files.config()
        self._config = config = BertConfig.read(settings)
        self._labels = read_labels(settings)

        tokenizer_settings = files.settings("tokenizer_config.json", optional=True)
        tokenizer_settings.require({"truncation_side": "right"})
        self._tokenizer = read_tokenizer(files, tokenizer_settings, settings.get("model_type", str))
        if self._recipe.lowers_case:
            lower_case(self._tokenizer)
        sample = sample_ids(self._tokenizer, config.vocabulary, config.context)
        limit = self._recipe.most_tokens or tokenizer_settings.positive("model_max_length", config.context)
        most_tokens = int(min(limit, config.context))
        if most_tokens <= self._tokenizer.num_special_tokens_to_add(True):
            raise ValueError(f"{files}: its length limit of {most_tokens} tokens leaves no room for text")
        self._batcher = Batcher(self._tokenizer, config, most_tokens)

        checkpoint = read_checkpoint(files)
        self._embedding_head = self._recipe.head(config.width)
        self._classifier = classifier(config, checkpoint, len(self._labels)) if self._labels else Head(0)
        self._bert = Bert(config, checkpoint, sample)
        self._modules = [self._bert, self._embedding_head, self._classifier]

    @property
    def labels(self) -> list[str]:
        """What the columns of `classify` stand for. It is empty if the model is no classifier."""
        return list(self._labels)

    def __call__(self, token_ids: ArrayLike, *, threads: int | None = None) -> Floats:
        """The hidden states of one sequence, shaped (tokens, width)."""
        ids, threads = checked_ids("token_ids", token_ids, self._config.vocabulary), read_threads(threads)
        check_length("token_ids", len(ids), self._config.context)
        if not len(ids):
            return np.empty((0, self._config.width), np.float32)
        return self._bert(ids, [len(ids)], threads=threads).copy()

    def embed(self, texts: str | Iterable[str], *, prompt: str | None = None, threads: int | None = None) -> Floats:
        """A row for each text, or a vector for one string, as sentence-transformers would make it.

        `prompt` is the name of one of the model's prompts, such as "query", or else text to put before each text.
        A text is cut at the model's length limit.
        """
        threads, recipe = read_threads(threads), self._recipe
        if not isinstance(prompt, str | None):
            raise TypeError(f"prompt must be a string or None, not {type(prompt).__name__}")
        prefix = recipe.default_prompt if prompt is None else recipe.prompts.get(prompt, prompt)
        skipped = self._batcher.tokens_of_prompt(prefix) if prefix and not recipe.pools_the_prompt else 0
        batches = self._batcher.batches(_several(texts), prefix, threads, allows_pairs=False)
        embeddings = (self._embeddings(batch, skipped, threads) for batch in batches)
        return _gathered(embeddings, texts, self._embedding_head.width)

    def classify(self, texts: str | Iterable[str | Sequence[str]], *, threads: int | None = None) -> Floats:
        """A row of logits for each text or pair of texts, or a vector for one string. `labels` names the columns."""
        threads = read_threads(threads)
        if not self._labels:
            raise ValueError(
                f"{self._source} is no classifier of whole texts: its config.json names no ForSequenceClassification "
                "among its architectures; acl_py.torch can run other heads in 8 bits"
            )
        prefix = self._recipe.default_prompt if self._recipe.is_reranker else ""
        batches = self._batcher.batches(_several(texts), prefix, threads, allows_pairs=True)
        logits = (self._classifier(self._first_states(batch, threads), threads) for batch in batches)
        return _gathered(logits, texts, len(self._labels))

    def _first_states(self, batch: Batch, threads: int | None) -> Floats:
        return self._bert(batch.ids, batch.lengths, types=batch.types, wanted=batch.first_rows(), threads=threads)

    @in_standard_floats
    def _embeddings(self, batch: Batch, skipped: int, threads: int | None) -> Floats:
        if self._recipe.pooling == ["cls"] and not skipped:
            return self._embedding_head(self._first_states(batch, threads), threads)
        states = self._bert(batch.ids, batch.lengths, types=batch.types, threads=threads)
        return self._embedding_head(pooled(states, batch.lengths, self._recipe.pooling, skipped), threads)
