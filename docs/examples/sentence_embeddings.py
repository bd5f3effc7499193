"""Rank sentences against a query with all-MiniLM-L6-v2, in NumPy, with every linear layer in 8 bits.

Needs huggingface_hub, safetensors and tokenizers, which are acl_py's `examples` extra.
"""

import argparse
import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import acl_py

Array: TypeAlias = NDArray[Any]
Layer: TypeAlias = Callable[[Array], Array]

REPOSITORY = "sentence-transformers/all-MiniLM-L6-v2"
FILES = ("config.json", "model.safetensors", "tokenizer.json")
MAX_TOKENS = 256
MIN_COSINE = 0.997
QUERY = "How do I get dough to rise?"
SENTENCES = [
    "Yeast works faster in a warm kitchen, so leave the bread near the stove.",
    "The central bank raised its rate by a quarter of a point on Thursday.",
    "A segmentation fault usually means that the program read memory it does not own.",
    "My sourdough starter smells of vinegar and has stopped bubbling.",
    "Jupiter has at least 95 moons, and four of them can be seen with binoculars.",
    "Thanks!",
    "The defendant was acquitted because the only witness withdrew her statement.",
    "Is there a direct train from Lyon to Zürich on Sundays?",
    "lol that goalkeeper had NO idea where the ball was",
    "Patients given 40 mg daily had lower LDL cholesterol after twelve weeks (p < 0.01).",
    "Rain drummed on the tin roof while the old dog slept, twitching, beside the door.",
    "When the river froze in the winter of that year, the townspeople held a fair on the ice, with stalls, "
    "skittles and a printing press, until a sudden thaw in February carried half of it out to sea.",
]


def quantized_linear(weight: Array, bias: Array) -> Layer:
    # A few inputs are far larger than the rest, and without the rotation those would use up the 8 bits.
    return acl_py.Linear(weight, bias, rotate=64)


def float_linear(weight: Array, bias: Array) -> Layer:
    return lambda x: x @ weight.T + bias


def gelu(x: Array) -> Array:
    # NumPy has no erf. This is formula 7.1.26 of Abramowitz and Stegun, good to 1.5e-7.
    z = np.abs(x) * 0.5**0.5
    t = 1 / (1 + 0.3275911 * z)
    series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))))
    erf = np.copysign(1 - series * np.exp(-z * z), x)
    return np.asarray(0.5 * x * (1 + erf))


class Encoder:
    """A BERT encoder with mean pooling. `make_linear(weight, bias)` makes each of its linear layers."""

    def __init__(self, files: dict[str, Path], make_linear: Callable[[Array, Array], Layer]) -> None:
        self.config = json.loads(files["config.json"].read_text())
        self.tokenizer = Tokenizer.from_file(str(files["tokenizer.json"]))
        self.tokenizer.enable_padding()
        self.tokenizer.enable_truncation(MAX_TOKENS)
        self.tensors = load_file(files["model.safetensors"])
        names = [
            name.removesuffix(".weight")
            for name, tensor in self.tensors.items()
            if name.startswith("encoder.") and tensor.ndim == 2
        ]
        self.linear = {
            name: make_linear(self.tensors.pop(f"{name}.weight"), self.tensors.pop(f"{name}.bias")) for name in names
        }

    def __call__(self, sentences: Sequence[str]) -> Array:
        """Return a unit vector for each sentence."""
        encodings = self.tokenizer.encode_batch(sentences)
        tokens = np.array([encoding.ids for encoding in encodings])
        is_real = np.array([encoding.attention_mask for encoding in encodings], bool)
        x = self.embed(tokens)
        for index in range(self.config["num_hidden_layers"]):
            layer = f"encoder.layer.{index}"
            x = self.add_output(f"{layer}.attention", x, self.attend(f"{layer}.attention.self", x, is_real))
            x = self.add_output(layer, x, gelu(self.linear[f"{layer}.intermediate.dense"](x)))
        pooled = x.sum(axis=1, where=is_real[:, :, None])
        return np.asarray(pooled / np.linalg.norm(pooled, axis=1, keepdims=True))

    def embed(self, tokens: Array) -> Array:
        words, positions, types = (
            self.tensors[f"embeddings.{kind}_embeddings.weight"] for kind in ("word", "position", "token_type")
        )
        return self.normalize("embeddings.LayerNorm", words[tokens] + positions[: tokens.shape[1]] + types[0])

    def attend(self, name: str, x: Array, is_real: Array) -> Array:
        by_head = (*x.shape[:2], self.config["num_attention_heads"], -1)
        query, key, value = (
            self.linear[f"{name}.{part}"](x).reshape(by_head).swapaxes(1, 2) for part in ("query", "key", "value")
        )
        scores = np.where(is_real[:, None, None, :], query @ key.swapaxes(2, 3) * key.shape[-1] ** -0.5, -np.inf)
        weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
        weights /= weights.sum(axis=-1, keepdims=True)
        return np.asarray(weights @ value).swapaxes(1, 2).reshape(x.shape)

    def add_output(self, name: str, residual: Array, x: Array) -> Array:
        return self.normalize(f"{name}.output.LayerNorm", residual + self.linear[f"{name}.output.dense"](x))

    def normalize(self, name: str, x: Array) -> Array:
        deviation = np.sqrt(x.var(axis=-1, keepdims=True) + self.config["layer_norm_eps"])
        standard = (x - x.mean(axis=-1, keepdims=True)) / deviation
        return np.asarray(standard * self.tensors[f"{name}.weight"] + self.tensors[f"{name}.bias"])


def find_files(folder: Path | None) -> dict[str, Path]:
    if folder is None:
        return {name: Path(hf_hub_download(REPOSITORY, name)) for name in FILES}
    if missing := [name for name in FILES if not (folder / name).is_file()]:
        sys.exit(f"{folder} lacks {', '.join(missing)}")
    return {name: folder / name for name in FILES}


def print_ranking(scores: Array, sentences: Sequence[str]) -> None:
    for index in np.argsort(-scores):
        print(f"{scores[index]:7.4f}  {sentences[index]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", nargs="*", default=SENTENCES, help="default: a dozen varied ones")
    parser.add_argument("--query", default=QUERY)
    parser.add_argument("--model", type=Path, help=f"a folder with {', '.join(FILES)} (default: {REPOSITORY})")
    parser.add_argument("--check", action="store_true", help=f"fail if a cosine to float32 is under {MIN_COSINE}")
    options = parser.parse_args()

    files = find_files(options.model)
    embeddings = Encoder(files, quantized_linear)([options.query, *options.sentences])
    print(f"Similarity to {options.query!r}:")
    print_ranking(embeddings[1:] @ embeddings[0], options.sentences)

    if options.check:
        cosines = (embeddings[1:] * Encoder(files, float_linear)(options.sentences)).sum(axis=1)
        print(f"\nCosine to the float32 embedding (mean {cosines.mean():.4f}):")
        print_ranking(cosines, options.sentences)
        if not (cosines >= MIN_COSINE).all():
            sys.exit(f"the lowest cosine, {cosines.min():.4f}, is under {MIN_COSINE}")


if __name__ == "__main__":
    main()
