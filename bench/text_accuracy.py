"""How far acl_py.text is from float32 on real models. It fails if one is beyond its limit.

Embeddings are compared with sentence-transformers', and logits with transformers'.
"""

import argparse
import sys
from typing import Any

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from text_samples import DISTILBERT, MINILM, SMOLLM2, prose, sentences
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

from acl_py.text import Decoder, Encoder

MEAN_COSINE, LEAST_COSINE, MOST_LOGIT_ERROR, MOST_DIVERGENCE = 0.999, 0.997, 0.3, 0.004
# Rounding shows most in the shortest texts, where there are few tokens to average over.
SHORT_TEXTS = ["Thanks!", "thank you", "no", "Zürich", "photosynthesis", "a", "?", "2024", "Hello", "lol", "dog", ""]
ODD_TEXTS = ["今日は天気がいいですね。", "Где вокзал?", "def f(x): return x**2  # 😀", " [SEP] <s> and\0spaces \n"]
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
EMBEDDERS = [
    MINILM,
    "sentence-transformers/all-mpnet-base-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "intfloat/e5-small-v2",
    DISTILBERT,
    "google-bert/bert-base-cased",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
]
CLASSIFIERS = ["cross-encoder/ms-marco-MiniLM-L6-v2", "distilbert/distilbert-base-uncased-finetuned-sst-2-english"]


def check_embedder(name: str, options: argparse.Namespace) -> bool:
    texts = [*SHORT_TEXTS, *ODD_TEXTS, *sentences(options.sentences), prose()]
    encoder = Encoder(name)
    true = SentenceTransformer(name, device="cpu").encode(texts, batch_size=4, convert_to_tensor=True)
    ours = torch.from_numpy(encoder.embed(texts))
    cosines, lengths = torch.cosine_similarity(ours, true), ours.norm(dim=1) / true.norm(dim=1)
    print(
        f"{name}, {encoder.nbytes / 1e6:.0f} MB, {len(texts)} texts: mean cosine {cosines.mean():.5f}, "
        f"lowest {cosines.min():.5f}, for {texts[cosines.argmin()]!r:.20}"
    )
    return bool(cosines.mean() >= MEAN_COSINE and cosines.min() >= LEAST_COSINE and (lengths - 1).abs().max() < 0.05)


def check_classifier(name: str, options: argparse.Namespace) -> bool:
    """Half of the items are pairs, in which the first text is the start of some sentence."""
    texts = sentences(options.sentences)
    items = [*texts[::2], *((texts[index - index % 4][:40], texts[index]) for index in range(0, len(texts), 2))]
    tokenizer: Any = AutoTokenizer.from_pretrained(name)
    model = AutoModelForSequenceClassification.from_pretrained(name)
    true = torch.cat([model(**tokenizer([item], return_tensors="pt")).logits for item in items]).numpy()
    errors = np.abs(Encoder(name).classify(items) - true)
    print(
        f"{name}, {len(items)} items: logits from {true.min():.1f} to {true.max():.1f} are off by "
        f"{errors.mean():.3f} in the mean and {errors.max():.3f} at most"
    )
    return bool(errors.max() <= MOST_LOGIT_ERROR)


def check_decoder(name: str, options: argparse.Namespace) -> bool:
    decoder = Decoder(name, bits=options.bits)
    ids = decoder.tokenizer.encode(prose()).ids[: options.tokens]
    true = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)(torch.tensor([ids])).logits[0]
    cache, divergences = decoder.new_cache(), []
    for start in range(0, len(ids), 500):
        ours = torch.from_numpy(decoder(ids[start : start + 500], cache)).log_softmax(-1)
        exact = true[start : start + 500].log_softmax(-1)
        divergences.append(torch.linalg.vecdot(exact.exp(), exact - ours))
    divergence, answer = float(torch.cat(divergences).mean()), decoder.generate(QUESTION, max_tokens=30)
    print(
        f"{name}, {decoder.nbytes / 1e6:.0f} MB, {len(ids)} tokens: mean KL {divergence:.4f}, and for each 500 "
        f"{' '.join(f'{part.mean():.4f}' for part in divergences)}; it answers {answer!r}"
    )
    return (divergence <= MOST_DIVERGENCE or options.bits == 4) and "Paris" in answer


def main() -> None:
    checks = dict.fromkeys(EMBEDDERS, check_embedder) | dict.fromkeys(CLASSIFIERS, check_classifier)
    checks[SMOLLM2] = check_decoder
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=checks, default=list(checks), metavar="NAME")
    parser.add_argument("--sentences", type=int, default=100)
    parser.add_argument("--tokens", type=int, default=4000)
    parser.add_argument("--bits", type=int, default=8, help="of the decoder; 4 has no limit")
    options = parser.parse_args()
    with torch.no_grad():
        failed = [name for name in options.models if not checks[name](name, options)]
    if failed:
        sys.exit(f"beyond the limit: {', '.join(failed)}")


if __name__ == "__main__":
    main()
