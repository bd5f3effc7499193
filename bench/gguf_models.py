"""SmolLM2 in files from llama-quantize: our predictions beside llama.cpp's, and what fewer bits cost."""

import argparse
import copy
import math
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from model_accuracy import LANGUAGE_MODELS, SAMPLE, manual_text
from peers import llama_cpp
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer

import acl_py.torch

# Each library rounds its activations, so each differs from float32 arithmetic on the same weights. If the two errors
# are alike and independent, they are twice as far from each other.
MOST_OVER_THEIR_ERROR, MOST_DIVERGENCE = 1.5, 0.02


def predictions(logits: Any) -> Tensor:
    return torch.as_tensor(logits).flatten(0, -2)[:-1].log_softmax(-1)


def divergence(true: Tensor, other: Tensor) -> float:
    return float(torch.linalg.vecdot(true.exp(), true - other).mean())


def cost(original: Tensor, found: Tensor, ids: Tensor) -> str:
    ratio = math.exp((original - found).gather(1, ids[0, 1:, None]).mean())
    return f"{divergence(original, found):.3f} | {ratio:.2f}"


def in_float32(quantized: Any, model: Any) -> Any:
    exact = copy.deepcopy(model)
    for name, parameter in exact.named_parameters():
        parameter.data = quantized.get_submodule(name.removesuffix(".weight")).weight.clone()
    return exact


def main(folder: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("llama_cpp", type=Path, help="where it is installed, with bin/llama-quantize and lib/libllama")
    parser.add_argument("--types", nargs="+", default=["Q8_0", "Q4_K_M", "Q4_0", "bits=4"])
    parser.add_argument("--tokens", type=int, default=500, help="up to 512")
    parser.add_argument(
        "--keep", type=Path, default=folder, help="a folder for the files, which are then made only once"
    )
    options = parser.parse_args()
    options.keep.mkdir(parents=True, exist_ok=True)
    library = next(options.llama_cpp.glob("lib/libllama.[sd]*"))
    repository, floats = LANGUAGE_MODELS["smollm2"][0], options.keep / "F32.gguf"
    tokenizer: Any = AutoTokenizer.from_pretrained(repository)
    model: Any = AutoModelForCausalLM.from_pretrained(repository, dtype=torch.float32)
    if not floats.exists():
        llama_cpp.write_gguf(model, tokenizer, floats)
    ids = tokenizer(manual_text(), return_tensors="pt", truncation=True, max_length=options.tokens).input_ids
    original, passed = predictions(model(ids).logits), True
    print("| weights | KL from the original | perplexity × | KL from llama.cpp | our rounding | llama.cpp's |")
    for kind in options.types:
        if kind == "bits=4":
            acl_py.torch.quantize_(loaded := copy.deepcopy(model), tokenizer(SAMPLE, return_tensors="pt"), bits=4)
            print(f"| {kind} | {cost(original, predictions(loaded(ids).logits), ids)} | | | |")
            continue
        if not (path := options.keep / f"{kind}.gguf").exists():
            subprocess.run(
                [options.llama_cpp / "bin/llama-quantize", floats, path, kind], check=True, capture_output=True
            )
        with torch.device("meta"):
            loaded = type(model)(model.config)
        ours = predictions(acl_py.torch.load(loaded, path)(ids).logits)
        exact = predictions(in_float32(loaded, model)(ids).logits)
        peer = llama_cpp.Model(library, path)
        peer.set_threads(torch.get_num_threads())
        theirs = predictions(peer.all_logits(ids[0].int().numpy()))
        apart, our_error, their_error = divergence(theirs, ours), divergence(exact, ours), divergence(exact, theirs)
        print(
            f"| {kind} | {cost(original, ours, ids)} | {apart:.4f} | {our_error:.4f} | {their_error:.4f} |", flush=True
        )
        passed &= our_error <= MOST_OVER_THEIR_ERROR * their_error and apart <= MOST_DIVERGENCE
    if not passed:
        sys.exit("acl_py is too far from llama.cpp")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary, torch.no_grad():
        main(Path(temporary))
