"""Search real text with an 8-bit model and acl_py.topk. Needs the extra acl_py[text].

By default the text is the language reference that comes with Python.
"""

import argparse
import re
import textwrap
from collections.abc import Iterable
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

import acl_py
from acl_py.text import Encoder

QUESTIONS = [
    "How do I make sure that cleanup code always runs?",
    "Can a function change a variable defined outside it?",
]
HITS = 3


def passages_of(texts: Iterable[str]) -> list[str]:
    """The distinct paragraphs, each on one line."""
    paragraphs = (" ".join(paragraph.split()) for text in texts for paragraph in re.split(r"\n\s*\n", text))
    return list(dict.fromkeys(filter(None, paragraphs)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="UTF-8 text, with blank lines between passages")
    parser.add_argument("--query", action="append", help="may be repeated")
    parser.add_argument("--passages", type=int, help="use only the first so many")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2", help="a hub name or a folder")
    options = parser.parse_args()
    try:
        texts = [path.read_text(encoding="utf-8-sig") for path in options.files]
        encoder = Encoder(options.model)
    except (ImportError, OSError, ValueError) as error:
        parser.error(str(error))
    passages, questions = passages_of(texts or topics.values())[: options.passages], options.query or QUESTIONS
    if not passages:
        parser.error("there is no text to search")

    # A byte for each dimension. Each vector has a scale of its own, which a cosine does not depend on.
    corpus = acl_py.quantize(encoder.embed(passages, prompt="document"), np.int8, axis=0)[0]
    queries = acl_py.quantize(encoder.embed(questions, prompt="query"), np.int8, axis=0)[0]
    found = acl_py.topk(queries, corpus, min(HITS, len(passages)), metric="cosine")
    for question, cosines, indices in zip(questions, *found, strict=True):
        print(question)
        for cosine, index in zip(cosines, indices, strict=True):
            print(f"{cosine:7.3f}  {textwrap.shorten(passages[index], 110)}")


if __name__ == "__main__":
    main()
