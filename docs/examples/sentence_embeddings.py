"""Rank sentences against a query with an 8-bit model. Needs the extra acl_py[text]."""

import argparse

import numpy as np

from acl_py.text import Encoder

SENTENCES = [
    "Yeast works faster in a warm kitchen, so leave the bread near the stove.",
    "The central bank raised its rate by a quarter of a point on Thursday.",
    "A segmentation fault usually means that the program read memory it does not own.",
    "My sourdough starter smells of vinegar and has stopped bubbling.",
    "Jupiter has at least 95 moons, and four of them can be seen with binoculars.",
    "Is there a direct train from Lyon to Zürich on Sundays?",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", nargs="*", default=SENTENCES, help="default: a few varied ones")
    parser.add_argument("--query", default="How do I get dough to rise?")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2", help="a hub name or a folder")
    options = parser.parse_args()
    try:
        encoder = Encoder(options.model)
    except (ImportError, OSError, ValueError) as error:
        parser.error(str(error))

    query = encoder.embed(options.query, prompt="query")
    vectors = encoder.embed(options.sentences, prompt="document")
    cosines = vectors @ query / np.linalg.norm(vectors, axis=1) / np.linalg.norm(query)
    print(f"Similarity to {options.query!r}:")
    for index in np.argsort(-cosines):
        print(f"{cosines[index]:7.4f}  {options.sentences[index]}")


if __name__ == "__main__":
    main()
