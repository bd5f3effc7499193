"""Writes the small models as the folders that users have."""

import json

import numpy as np
from support import require_module

from text import text_models

tokenizers = require_module("tokenizers")
safetensors = require_module("safetensors.numpy")

SPECIAL_TOKENS = ["<s>", "<pad>", "</s>", "<|im_start|>", "<|im_end|>"]
CHAT_TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}\n"
    "  {% if message.role == 'nobody' %}{{ raise_exception('unknown role') }}{% endif %}\n"
    "<|im_start|>{{ message.role }}\n{% generation %}{{ message.content }}{% endgeneration %}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
TEXTS = [
    "The theory of the other thing.",
    "",
    "né à Zürich, 2024 😀 今日",
    "a",
    "then " * 30,
    "tab\tand\r\nnul\0",
    "x <pad> y",
]


def byte_pairs(for_encoder=False):
    """Every byte is a token, so that any text works."""
    merges = []
    for word in "then", "Ġtheory", "Ġother", "Ġthing", "Ġnothing", "Ġanother", "Ġ2024", "Ġthen", "Ġxyz":
        merges += [pair for end in range(1, len(word)) if (pair := (word[:end], word[end])) not in merges]
    tokens = [*SPECIAL_TOKENS, *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()), *map("".join, merges)]
    assert len(tokens) == text_models.VOCABULARY
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({token: i for i, token in enumerate(tokens)}, merges))
    tokenizer.add_special_tokens(SPECIAL_TOKENS)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    if for_encoder:
        tokenizer.post_processor = tokenizers.processors.BertProcessing(("</s>", 2), ("<s>", 0))
    return tokenizer


def write_files(folder, files):
    """Text is written as it is, a dict of arrays as safetensors, and anything else as JSON."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".safetensors"):
            safetensors.save_file(content, path, {"format": "pt"})
        else:
            path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return folder


def write(folder, config, tensors):
    is_encoder = config["model_type"] in text_models.ENCODERS
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<s>", "pad_token": "<pad>"}
    files = {
        "config.json": config,
        "model.safetensors": tensors,
        "tokenizer.json": byte_pairs(is_encoder).to_str(),
        "tokenizer_config.json": settings | ({} if is_encoder else {"chat_template": CHAT_TEMPLATE}),
    }
    return write_files(folder, files)


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text(encoding="utf-8")) | changes), encoding="utf-8")


def sentence_files(*later_modules, **pooling):
    """The files of sentence-transformers, for a pooling with these settings and then modules of these classes."""
    classes = ["Transformer", "Pooling", *later_modules]
    modules = [
        {"idx": index, "path": f"{index}_{name}" if index else "", "type": f"sentence_transformers.models.{name}"}
        for index, name in enumerate(classes)
    ]
    return {"modules.json": modules, "1_Pooling/config.json": pooling}


def error(found, true):
    """The norm of the difference over the norm of the truth, in the row where that is largest."""
    assert found.shape == true.shape and found.dtype == np.float32
    return (np.linalg.norm(found - true, axis=-1) / np.linalg.norm(true, axis=-1)).max()
