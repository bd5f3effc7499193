"""`Decoder` beside llama.cpp on the same GGUF files, in tokens a second, and eight prompts beside one."""

import argparse
import statistics
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from interleave import interleave, median_ratio
from numpy.typing import NDArray
from peers import llama_cpp
from text_samples import SMOLLM2, prose, sentences

import acl_py
from acl_py._config import cpu_name
from acl_py.text import Decoder

PROMPT_TOKENS, NEW_TOKENS, TOGETHER = 128, 8, 8
LEAST_COSINE = 0.99
# The sizes of Llama 3.2 1B, but with SmolLM2's vocabulary. Its blocks are copies of one.
ONE_BILLION_BLOCKS = 16
ONE_BILLION = {
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 1,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "initializer_range": 0.02,
}


def prepare(model_name: str, files: dict[str, Path]) -> None:
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    if model_name == "smollm2":
        model = AutoModelForCausalLM.from_pretrained(SMOLLM2)
        repeats = 1
    else:
        torch.manual_seed(0)
        model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(SMOLLM2, **ONE_BILLION))
        repeats = ONE_BILLION_BLOCKS
    for kind, path in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        llama_cpp.write_gguf(model, AutoTokenizer.from_pretrained(SMOLLM2), path, kind, repeats)


def our_steps(decoder: Decoder, cache: Any, length: int, token: int) -> None:
    cache.truncate(length)
    for _ in range(NEW_TOKENS):
        token = int(decoder([token], cache).argmax())


def their_steps(peer: llama_cpp.Model, length: int, token: int) -> None:
    peer.forget_from(length)
    for _ in range(NEW_TOKENS):
        token = int(peer.read(np.array([token], np.int32)).argmax())


def their_prompt(peer: llama_cpp.Model, ids: NDArray[np.int32]) -> NDArray[np.float32]:
    peer.forget_from(0)
    return peer.read(ids).ravel()


class Table:
    def __init__(self, options: argparse.Namespace, kind: str, peer: llama_cpp.Model) -> None:
        self._options, self._kind, self._peer = options, kind, peer

    def use(self, threads: int) -> None:
        acl_py.set_num_threads(threads)
        self._peer.set_threads(threads)

    def race(self, job: str, runs: list[Any], tokens: list[int]) -> None:
        """Two runs, and how many tokens each stands for."""
        for threads in self._options.threads:
            self.use(threads)
            times = interleave(dict(enumerate(runs)), self._options.rounds, threads > 1)
            speeds = [[count / seconds for seconds in times[index]] for index, count in enumerate(tokens)]
            medians = " | ".join(f"{statistics.median(each):.1f}" for each in speeds)
            print(f"| {self._kind} | {job} | {threads} | {medians} | {median_ratio(*speeds):.2f} |", flush=True)


def measure(options: argparse.Namespace, kind: str, path: Path) -> None:
    decoder = Decoder(path)
    peer = llama_cpp.Model(options.library, path, context=max([PROMPT_TOKENS, *options.after]) + NEW_TOKENS)
    ids = np.array(decoder.tokenizer.encode(prose()).ids, np.int32)
    table = Table(options, kind, peer)
    if "prompt" in options.jobs:
        prompt = ids[:PROMPT_TOKENS]
        ours = partial(decoder.generate, decoder.tokenizer.decode(prompt), max_tokens=1)
        table.race(f"a prompt of {PROMPT_TOKENS}", [ours, partial(their_prompt, peer, prompt)], [PROMPT_TOKENS] * 2)
    for length in options.after if "generation" in options.jobs else []:
        table.use(max(options.threads))
        cache = decoder.new_cache()
        logits = decoder(ids[:length], cache)[-1], their_prompt(peer, ids[:length])
        if not np.corrcoef(*logits)[0, 1] >= LEAST_COSINE:
            sys.exit(f"acl_py and llama.cpp disagree after {length} tokens")
        runs = [
            partial(our_steps, decoder, cache, length, ids[length]),
            partial(their_steps, peer, length, ids[length]),
        ]
        table.race(f"generation after {length:,}", runs, [NEW_TOKENS] * 2)
    if "batch" in options.jobs:
        # The files name no token that ends a text, so every text has the full length.
        prompts, count = [text.split()[0] for text in sentences(TOGETHER)], 2 * NEW_TOKENS
        both = [partial(decoder.generate, some, max_tokens=count) for some in (prompts, prompts[:1])]
        table.race(f"{TOGETHER} prompts, beside our 1", both, [TOGETHER * count, count])


def main() -> None:
    jobs = ["prompt", "generation", "batch"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="libllama, built for this CPU's vector instructions")
    parser.add_argument("folder", type=Path, help="for the GGUF files, which are made only once")
    parser.add_argument("--model", choices=["smollm2", "1b"], default="smollm2", help="1b has random weights")
    parser.add_argument("--types", nargs="+", default=["Q8_0", "Q4_0"])
    parser.add_argument("--jobs", nargs="*", choices=jobs, default=jobs)
    parser.add_argument("--after", type=int, nargs="+", default=[128, 2000], help="tokens in the cache, up to 2048")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    files = {kind: options.folder / f"{options.model}-{kind}.gguf" for kind in options.types}
    if absent := {kind: path for kind, path in files.items() if not path.exists()}:
        prepare(options.model, absent)
    print(f"{options.model} on {cpu_name()}, {acl_py.current_isa()}")
    print("| file | job | threads | acl_py | llama.cpp | ratio |")
    for kind, path in files.items():
        measure(options, kind, path)


if __name__ == "__main__":
    main()
