"""`Encoder.embed` beside ONNX Runtime, OpenVINO and CTranslate2 in int8, from texts to their mean hidden states.

All use the same tokenizer. The peers get batches of similar length, so that they compute little padding. Besides the
extra `bench`, it needs ctranslate2, openvino and nncf.
"""

import argparse
import os
import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from interleave import interleave, median_ratio
from numpy.typing import NDArray
from peers import encoders
from text_samples import DISTILBERT, MINILM, prose, sentences
from tokenizers import Tokenizer

import acl_py
from acl_py._config import cpu_name
from acl_py.text import Encoder

Embed = Callable[[list[str]], NDArray[np.float32]]
MODELS = {"minilm": MINILM, "distilbert": DISTILBERT}
OURS, PEERS_BATCH, LEAST_COSINE = "acl_py", 16, 0.997


def peer_embeddings(forward: encoders.Forward, tokenizer: Any, texts: list[str]) -> NDArray[np.float32]:
    means = []
    for start in range(0, len(texts), PEERS_BATCH):
        encodings = tokenizer.encode_batch(texts[start : start + PEERS_BATCH])
        mask = np.array([encoding.attention_mask for encoding in encodings])
        states = forward(np.array([encoding.ids for encoding in encodings]), mask)
        means += [each[:length].mean(axis=0) for each, length in zip(states, mask.sum(axis=1), strict=True)]
    return np.array(means)


def texts_of_shape(tokenizer: Any, count: int, tokens: int) -> list[str]:
    """Stretches of prose that have exactly so many tokens. Each word that is used is one token."""
    words = [word for word in prose().split() if len(tokenizer.encode(word, add_special_tokens=False)) == 1]
    length = tokens - tokenizer.num_special_tokens_to_add(False)
    return [" ".join(words[index * length : (index + 1) * length]) for index in range(count)]


def turns_of_sentences(tokenizer: Any, count: int, rounds: int) -> list[list[str]]:
    """The sentences are sorted by length and cut into the peers' batches, and those are dealt out among the rounds."""
    texts = sorted(sentences(count), key=lambda text: len(tokenizer.encode(text)))
    batches = [texts[start : start + PEERS_BATCH] for start in range(0, count, PEERS_BATCH)]
    return [[text for batch in batches[first::rounds] for text in batch] for first in range(min(rounds, len(batches)))]


def race(label: str, contestants: dict[str, Embed], turns: list[list[str]], threads: int) -> None:
    """Each round has its own texts."""
    remaining, texts = iter(turns), list(turns[0][:PEERS_BATCH])

    def next_texts() -> None:
        texts[:] = next(remaining)

    runs = {name: partial(embed, texts) for name, embed in contestants.items()}
    times = interleave(runs, len(turns), threads > 1, before_round=next_texts)
    ours = times.pop(OURS)
    ratios = " | ".join(f"{median_ratio(seconds, ours):.2f}" for seconds in times.values())
    milliseconds = 1e3 * (statistics.median(ours) if turns[0] == turns[-1] else sum(ours))
    print(f"| {label} | {threads} | {milliseconds:.1f} | {ratios} |", flush=True)


def check(contestants: dict[str, Embed], exact: Embed) -> None:
    texts = sentences(PEERS_BATCH)
    true, found = exact(texts), {name: embed(texts) for name, embed in contestants.items()}
    cosines = {
        name: (each * true).sum(axis=1) / np.linalg.norm(each, axis=1) / np.linalg.norm(true, axis=1)
        for name, each in found.items()
    }
    print("mean cosine to float32:", ", ".join(f"{name} {each.mean():.4f}" for name, each in cosines.items()))
    if not cosines[OURS].min() >= LEAST_COSINE:
        sys.exit("acl_py's embeddings are wrong")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the peers' files, which are made only once")
    parser.add_argument("--model", choices=MODELS, default="minilm")
    parser.add_argument("--shapes", nargs="*", default=["1x16", "1x128", "8x128", "1x512"], help="texts x tokens")
    parser.add_argument("--sentences", type=int, default=1000)
    parser.add_argument("--threads", type=int, nargs="*", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    name, folder = MODELS[options.model], options.folder / options.model
    encoders.prepare(name, folder, sentences(64))
    encoder, tokenizer = Encoder(folder), Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_truncation()
    tokenizer.enable_padding()

    print(f"{name} on {cpu_name()}, {acl_py.current_isa()}; each peer's time is over ours")
    for threads in options.threads:
        contestants: dict[str, Embed] = {OURS: partial(encoder.embed, threads=threads)}
        for peer, load in encoders.PEERS.items():
            contestants[peer] = partial(peer_embeddings, load(folder, threads), tokenizer)
        check(contestants, partial(peer_embeddings, encoders.onnx_runtime(folder, threads, "float.onnx"), tokenizer))
        print(f"| texts × tokens | threads | our ms | {' | '.join(encoders.PEERS)} |")
        for shape in options.shapes:
            texts = texts_of_shape(tokenizer, *map(int, shape.split("x")))
            race(shape.replace("x", " × "), contestants, [texts] * options.rounds, threads)
        if options.sentences:
            turns = turns_of_sentences(tokenizer, options.sentences, options.rounds)
            race(f"{options.sentences:,} sentences", contestants, turns, threads)


if __name__ == "__main__":
    main()
