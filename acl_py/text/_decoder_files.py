"""Gathers all that a decoder is made of, from a folder, the hub or a GGUF file."""

import os
from typing import Any, NamedTuple

from acl_py.text._chat import Template, default_template, read_template
from acl_py.text._checkpoint import Checkpoint
from acl_py.text._extra import library
from acl_py.text._files import Files, Source, checked_path, files_of, read_text
from acl_py.text._llama_config import LlamaConfig
from acl_py.text._safetensors import read_checkpoint
from acl_py.text._settings import Settings
from acl_py.text._tokenizers import from_json, read_tokenizer


class Language(NamedTuple):
    tokenizer: Any
    template: Template | None


class Parts(NamedTuple):
    config: LlamaConfig
    checkpoint: Checkpoint
    language: Language
    start_id: int | None  # what stands for an empty prompt
    stop_ids: list[int]


def _language_in(files: Files) -> Language:
    settings = files.settings("tokenizer_config.json", optional=True)
    return Language(read_tokenizer(files, settings), read_template(files, settings))


def _given_language(tokenizer: Any) -> Language:
    """An object is copied, so that neither its owner nor the decoder sees the other's changes."""
    if isinstance(tokenizer, str | os.PathLike):
        path = checked_path("tokenizer", tokenizer)
        if path.is_file():
            return Language(from_json(read_text(path), path), None)
        return _language_in(files_of("tokenizer", tokenizer))
    inner = getattr(tokenizer, "backend_tokenizer", tokenizer)
    if not isinstance(inner, library("tokenizers").Tokenizer):
        raise TypeError(
            "tokenizer must be a name on the Hugging Face hub, a path, or a tokenizer of the packages tokenizers or "
            f"transformers, not {type(tokenizer).__name__}"
        )
    text = default_template(getattr(tokenizer, "chat_template", None))
    template = Template(text, tokenizer.special_tokens_map, "tokenizer") if text else None
    return Language(from_json(inner.to_str(), "tokenizer"), template)


def _token_ids(key: str, *sources: Settings) -> list[int]:
    """From the first source that has the key. It holds one id, or a list of them."""
    for settings in sources:
        if key in settings:
            ids = settings.get(key, (int, list))
            ids = [ids] if isinstance(ids, int) else ids
            if not all(type(token) is int for token in ids):
                raise settings.damaged(key, "a token's id or a list of them")
            return list(ids)
    return []


def _from_folder(files: Files, given: Language | None) -> Parts:
    settings = files.config()
    config = LlamaConfig.read(settings)
    if given is None:
        language = _language_in(files)
    else:
        template = given.template or read_template(files, files.settings("tokenizer_config.json", optional=True))
        language = Language(given.tokenizer, template)
    generation = files.settings("generation_config.json", optional=True)
    start_ids, stop_ids = (_token_ids(f"{role}_token_id", generation, settings) for role in ("bos", "eos"))
    return Parts(config, read_checkpoint(files), language, next(iter(start_ids), None), stop_ids)


def _from_gguf(source: Source, given: Language | None) -> Parts:
    library("gguf")
    from acl_py.text import _gguf, _gguf_tokenizer

    settings, config, checkpoint = _gguf.read(checked_path("source", source))
    tokenizer = given.tokenizer if given else _gguf_tokenizer.build(settings)
    template = (given and given.template) or _gguf_tokenizer.template(settings, tokenizer)
    start_id = settings.get("tokenizer.ggml.bos_token_id", int, None)
    return Parts(
        config, checkpoint, Language(tokenizer, template), start_id, _gguf_tokenizer.stop_ids(settings, tokenizer)
    )


def read_parts(source: Source, tokenizer: object) -> Parts:
    path = checked_path("source", source)
    given = None if tokenizer is None else _given_language(tokenizer)
    if path.is_file() or (path.suffix.lower() == ".gguf" and not path.is_dir()):
        return _from_gguf(source, given)
    return _from_folder(files_of("source", source), given)
