"""Search real text with all-MiniLM-L6-v2 and acl_py.topk, and measure the recall against float32.

By default the text is the language reference that comes with Python. Needs acl_py's `examples` extra.
"""

import argparse
import re
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from sentence_embeddings import FILES, REPOSITORY, Array, Encoder, find_files, float_linear, quantized_linear

import acl_py

QUESTIONS = [
    "How do I make sure that cleanup code always runs?",
    "Can a function change a variable defined outside it?",
]
BATCH = 16
HELD_OUT = 10  # every tenth passage is a query for the measure of recall
K = 10
MIN_RECALL = 0.9


def passages_of(texts: Sequence[str]) -> list[str]:
    """The distinct paragraphs of eight words or more."""
    paragraphs = (paragraph.split() for text in texts for paragraph in re.split(r"\n\s*\n", text))
    return list(dict.fromkeys(" ".join(words) for words in paragraphs if sum(map(str.isalpha, words)) >= 8))


def embed(encoder: Encoder, passages: Sequence[str]) -> Array:
    """In batches of similar length, which need little padding."""
    order = np.argsort([len(passage) for passage in passages])
    batches = [[passages[index] for index in order[first : first + BATCH]] for first in range(0, len(order), BATCH)]
    return np.concatenate([encoder(batch) for batch in batches])[np.argsort(order)]


class Index:
    """A byte for each dimension of a vector, and a scale."""

    def __init__(self, embeddings: Array) -> None:
        self.vectors, self.scales, _ = acl_py.quantize(embeddings, axis=0)

    def search(self, embeddings: Array, k: int) -> tuple[Array, Array]:
        queries, query_scales, _ = acl_py.quantize(embeddings, axis=0)
        scores, indices = acl_py.topk(queries, self.vectors, k, corpus_scale=self.scales)
        return scores * query_scales[:, None], indices  # a query's own scale does not change its ranking


def recall(embeddings: Array, reference: Array) -> float:
    """The share of each query's K nearest, by float32 search of `reference`, that 8-bit search finds."""
    is_query = np.arange(len(embeddings)) % HELD_OUT == 0
    found = Index(embeddings[~is_query]).search(embeddings[is_query], K)[1]
    wanted = np.argsort(-reference[is_query] @ reference[~is_query].T)[:, :K]
    return float((wanted[:, :, None] == found[:, None, :]).any(axis=2).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="UTF-8 text, with blank lines between passages")
    parser.add_argument("--query", action="append", help="may be repeated")
    parser.add_argument("--passages", type=int, help="use only the first so many")
    parser.add_argument("--model", type=Path, help=f"a folder with {', '.join(FILES)} (default: {REPOSITORY})")
    parser.add_argument("--check", action="store_true", help=f"fail if a recall is under {MIN_RECALL}")
    options = parser.parse_args()
    try:
        texts = [path.read_text(encoding="utf-8") for path in options.files]
    except (OSError, UnicodeError) as error:
        parser.error(str(error))
    passages = passages_of(texts or list(topics.values()))[: options.passages]
    if len(passages) < 2 * K:
        parser.error(f"the text must have at least {2 * K} passages, but has {len(passages)}")

    files = find_files(options.model)
    encoder = Encoder(files, quantized_linear)
    embeddings, questions = embed(encoder, passages), options.query or QUESTIONS
    for question, scores, indices in zip(questions, *Index(embeddings).search(encoder(questions), 3), strict=True):
        print(question)
        for score, index in zip(scores, indices, strict=True):
            print(f"{score:7.3f}  {textwrap.shorten(passages[index], 110)}")

    reference = embed(Encoder(files, float_linear), passages)
    recalls = {"8-bit search": recall(reference, reference), "8-bit model and search": recall(embeddings, reference)}
    print(f"\nRecall of the {K} nearest among {len(passages)} passages, against float32 throughout:")
    for name, value in recalls.items():
        print(f"{value:7.3f}  {name}")
    if options.check and min(recalls.values()) < MIN_RECALL:
        sys.exit(f"a recall is under {MIN_RECALL}")


if __name__ == "__main__":
    main()
