"""A digest of the results of small whole models. It needs only NumPy, so that it also runs on emulated machines."""

import hashlib

import numpy as np

from acl_py.text._bert import Bert
from acl_py.text._bert_config import BertConfig
from acl_py.text._checkpoint import Checkpoint
from acl_py.text._generation import continue_prompts
from acl_py.text._heads import classifier
from acl_py.text._llama import Llama
from acl_py.text._llama_config import LlamaConfig
from acl_py.text._math import normalized
from acl_py.text._pooling import POOLINGS, pooled
from acl_py.text._sampling import Sampling
from acl_py.text._settings import Settings
from text import text_models

# Users store embeddings and compare them with later ones, so a change here breaks a promise.
STORED = {
    "bert": "4cf08aab481833d37108850b",
    "mpnet": "18aa0694841d3d1fc4a7970a",
    "llama": "3725877ab7f54796d1c76aa4",
    "qwen3 in 4 bits": "be2a5095cfd383fe542188b4",
}
STORED_PUBLIC = "964f6a9397a40c4c53f3a399"  # of the test that has tokenizers

SAMPLE = [text_models.token_ids("sample", 9), text_models.token_ids("short", 2)]


def _parts(config, tensors):
    checkpoint = Checkpoint("memory")
    for name, tensor in tensors.items():
        checkpoint.add(name, tensor, "memory")
    return Settings(config, "memory"), checkpoint


def _encoder_results(kind, threads):
    settings, checkpoint = _parts(*text_models.encoder(kind, labels=["no", "yes"]))
    config, lengths = BertConfig.read(settings), [37, 1, 6]
    states = Bert(config, checkpoint, SAMPLE)(text_models.token_ids("text", sum(lengths)), lengths, threads=threads)
    embeddings = normalized(pooled(states, lengths, list(POOLINGS), 0))
    return states, embeddings, classifier(config, checkpoint, 2)(states[:3], threads)


def _decoder_results(kind, bits, threads, **changes):
    settings, checkpoint = _parts(*text_models.decoder(kind, **changes))
    model = Llama(LlamaConfig.read(settings), checkpoint, SAMPLE, bits)
    ids = text_models.token_ids("text", 70)
    logits = model(ids, [len(ids)], [model.new_cache()], threads=threads)
    steps = continue_prompts(model, [ids[:3], ids[3:5]], Sampling(6, 0.9, 0.95, seed=1), [], threads)
    return logits, np.array([step.token for step in steps if step.token is not None], "<i4")


def digest(*arrays):
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:24]


def digests(threads=None):
    results = {
        "bert": _encoder_results("bert", threads),
        "mpnet": _encoder_results("mpnet", threads),
        "llama": _decoder_results("llama", 8, threads, rope_scaling=text_models.LLAMA_3_ROPE, tie_word_embeddings=True),
        "qwen3 in 4 bits": _decoder_results("qwen3", 4, threads),
    }
    return {name: digest(*arrays) for name, arrays in results.items()}
