"""How far acl_py.torch moves real models from float32. It fails if one is beyond its limit."""

import argparse
import copy
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import torch
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

from acl_py.torch import quantize_

SAMPLE = "After the storm had passed, the ferry left at 7:40, and Maria finally wrote back to say that she would come."
CONTEXT = 500
# The most mean KL divergence with a sample and without. With one, perplexity must also stay within MOST_PERPLEXITY.
LANGUAGE_MODELS = {
    "gpt2": ("openai-community/gpt2", 0.003, 0.03),
    "smollm2": ("HuggingFaceTB/SmolLM2-135M-Instruct", 0.003, 0.005),
}
MOST_PERPLEXITY, LEAST_COSINE = 0.005, 0.997
WORDS = ["Thanks!", "no", "Zürich", "photosynthesis", "a", "?", "2024", "Hello", "lol", "dog"]


def manual_text() -> str:
    """Prose that every Python has: parts of its language reference."""
    return " ".join(" ".join(topics[name] for name in ("objects", "naming", "exceptions", "types")).split())


def quantized_copies(model: Any, tokenizer: Any) -> dict[str, Any]:
    copies = {"a sample": copy.deepcopy(model), "no sample": copy.deepcopy(model)}
    quantize_(copies["a sample"], tokenizer(SAMPLE, return_tensors="pt"))
    quantize_(copies["no sample"])
    return copies


def check_language_model(name: str, text: str, tokens: int) -> Iterator[bool]:
    repository, *limits = LANGUAGE_MODELS[name]
    tokenizer: Any = AutoTokenizer.from_pretrained(repository)
    model = AutoModelForCausalLM.from_pretrained(repository, dtype=torch.float32)
    copies = quantized_copies(model, tokenizer)
    divergences: dict[str, list[torch.Tensor]] = {label: [] for label in copies}
    losses: dict[str, list[torch.Tensor]] = {label: [] for label in copies}
    ids = tokenizer(text, return_tensors="pt", truncation=True, max_length=tokens).input_ids
    for window in ids.split(CONTEXT, dim=1):
        true = model(window).logits[0, :-1].log_softmax(-1)
        for label, quantized in copies.items():
            gap = true - quantized(window).logits[0, :-1].log_softmax(-1)
            divergences[label].append(torch.linalg.vecdot(true.exp(), gap))
            losses[label].append(gap.gather(1, window[0, 1:, None]))
    for label, limit in zip(copies, limits, strict=True):
        divergence, ratio = float(torch.cat(divergences[label]).mean()), math.exp(torch.cat(losses[label]).mean())
        print(f"{name}, {label}, {ids.numel()} tokens: mean KL {divergence:.4f}, perplexity × {ratio:.4f}", flush=True)
        yield divergence <= limit and (label == "no sample" or abs(ratio - 1) <= MOST_PERPLEXITY)


def check_minilm(text: str) -> Iterator[bool]:
    repository = "sentence-transformers/all-MiniLM-L6-v2"
    tokenizer: Any = AutoTokenizer.from_pretrained(repository)
    model = AutoModel.from_pretrained(repository)
    batches = [tokenizer(each, return_tensors="pt", truncation=True) for each in WORDS + text.split(". ")[:30]]

    def embed(encoder: Any) -> torch.Tensor:
        return torch.cat([encoder(**batch).last_hidden_state.mean(1) for batch in batches])

    true = embed(model)
    for label, quantized in quantized_copies(model, tokenizer).items():
        worst = float(torch.cosine_similarity(embed(quantized), true).min())
        print(f"minilm, {label}, {len(batches)} inputs: lowest cosine {worst:.4f}", flush=True)
        yield worst >= LEAST_COSINE


def main() -> None:
    names = [*LANGUAGE_MODELS, "minilm"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=names, default=names)
    parser.add_argument("--text", type=Path, help="a file to read in place of Python's language reference")
    parser.add_argument("--tokens", type=int, default=2000)
    options = parser.parse_args()
    text = options.text.read_text() if options.text else manual_text()
    passed: list[bool] = []
    with torch.no_grad():
        for name in options.models:
            passed += check_minilm(text) if name == "minilm" else check_language_model(name, text, options.tokens)
    if not all(passed):
        sys.exit("a model is beyond its limit")


if __name__ == "__main__":
    main()
