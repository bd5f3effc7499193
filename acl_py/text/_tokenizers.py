"""Loads a model's tokenizer."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from acl_py.text._extra import library
from acl_py.text._files import Files, read_text
from acl_py.text._settings import Settings

_BERT_ROLES = ["unk_token", "sep_token", "pad_token", "cls_token", "mask_token"]
_SPECIAL_ROLES = ["bos_token", "eos_token", *_BERT_ROLES]
_ROBERTA_TOKENS = {
    "unk_token": "<unk>",
    "pad_token": "<pad>",
    "mask_token": "<mask>",
    "cls_token": "<s>",
    "sep_token": "</s>",
}


@contextmanager
def blaming(file: object) -> Iterator[None]:
    """The library's errors are all of the class Exception or TypeError, and do not name the file."""
    try:
        yield
    except Exception as error:
        if type(error) not in (Exception, TypeError):
            raise
        raise ValueError(f"{file} is damaged: {error}") from error


def from_json(text: str, origin: object) -> Any:
    """A file may ask for the padding and truncation with which it was last used. Neither belongs to the model."""
    with blaming(origin):
        tokenizer = library("tokenizers").Tokenizer.from_str(text)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def special_tokens(files: Files, settings: Settings) -> dict[str, str]:
    """The text of bos_token and its like. `settings` is tokenizer_config.json, which overrules the older file."""
    has_older = "added_tokens_decoder" not in settings and files.alternative("special_tokens_map.json")
    found = {}
    for source in [files.settings("special_tokens_map.json"), settings] if has_older else [settings]:
        for role in filter(source.__contains__, _SPECIAL_ROLES):
            token = source.get(role, (str, dict))
            found[role] = token if isinstance(token, str) else source.section(role).get("content", str)
    return found


def _word_pieces(files: Files, settings: Settings, vocabulary: Path) -> Any:
    settings.require({"do_basic_tokenize": True, "never_split": []})
    tokens = {role: token for role, token in special_tokens(files, settings).items() if role in _BERT_ROLES}
    with blaming(vocabulary):
        tokenizer = library("tokenizers").BertWordPieceTokenizer(str(vocabulary), **tokens)
        tokenizer.model.tokenize("\n")  # No vocabulary has this word, so it fails now if the unknown token is missing.
    return tokenizer


def _byte_pairs(files: Files, settings: Settings, vocabulary: Path) -> Any:
    lib, tokens = library("tokenizers"), _ROBERTA_TOKENS | special_tokens(files, settings)
    merges = files.path("merges.txt")
    with blaming(f"{vocabulary} or {merges}"):
        tokenizer = lib.ByteLevelBPETokenizer(str(vocabulary), str(merges))
        marks = [(tokens[role], tokenizer.token_to_id(tokens[role])) for role in ("sep_token", "cls_token")]
        tokenizer.post_processor = lib.processors.RobertaProcessing(*marks)
    tokenizer.add_special_tokens(list(tokens.values()))
    return tokenizer


# Many encoders were published with only a vocabulary. By the tokenizer's class: that file, and what builds the rest.
_OLDER_FORMS = {
    "bert": ("vocab.txt", _word_pieces),
    "distilbert": ("vocab.txt", _word_pieces),
    "roberta": ("vocab.json", _byte_pairs),
}


def _from_vocabulary(files: Files, settings: Settings, model_type: str) -> Any:
    kind = settings.get("tokenizer_class", str, model_type).removesuffix("Fast").removesuffix("Tokenizer").lower()
    if kind not in _OLDER_FORMS or not (vocabulary := files.find(_OLDER_FORMS[kind][0])):
        raise FileNotFoundError(f"{files} has no tokenizer.json, which a tokenizer's save_pretrained() would write")
    _, build = _OLDER_FORMS[kind]
    return from_json(build(files, settings, vocabulary).to_str(), vocabulary)


def _add_tokens(files: Files, tokenizer: Any) -> None:
    """Those that were added to an older form. They are normalized now, so the normalizer must be the final one."""
    added = files.settings("added_tokens.json", optional=True)
    for token in sorted(added.values, key=lambda token: added.get(token, int)):
        tokenizer.add_tokens([token] if tokenizer.token_to_id(token) is None else [])
        if tokenizer.token_to_id(token) != added.values[token]:
            raise added.damaged(token, f"the next free id, {tokenizer.token_to_id(token)}")


def read_tokenizer(files: Files, settings: Settings, model_type: str = "") -> Any:
    """`settings` is tokenizer_config.json. As in transformers, a few of its switches overrule tokenizer.json."""
    lib, path = library("tokenizers"), files.alternative("tokenizer.json")
    tokenizer = from_json(read_text(path), path) if path else _from_vocabulary(files, settings, model_type)
    normalizer, splitter = tokenizer.normalizer, tokenizer.pre_tokenizer
    if isinstance(normalizer, lib.normalizers.BertNormalizer):
        normalizer.lowercase = settings.get("do_lower_case", bool, normalizer.lowercase)
        normalizer.strip_accents = settings.get("strip_accents", bool, normalizer.strip_accents)
        normalizer.handle_chinese_chars = settings.get("tokenize_chinese_chars", bool, normalizer.handle_chinese_chars)
    if isinstance(splitter, lib.pre_tokenizers.ByteLevel):
        splitter.add_prefix_space = settings.get("add_prefix_space", bool, splitter.add_prefix_space)
    if not path:
        _add_tokens(files, tokenizer)
    return tokenizer


def lower_case(tokenizer: Any) -> None:
    """Make it lower the case of a text before it does anything else."""
    normalizers = library("tokenizers").normalizers
    steps = [normalizers.Lowercase(), tokenizer.normalizer]
    tokenizer.normalizer = normalizers.Sequence([step for step in steps if step is not None])
