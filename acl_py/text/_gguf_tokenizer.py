"""The tokenizer, the chat template and the stop tokens that a GGUF file describes."""

from typing import Any, NamedTuple

from acl_py.text._chat import Template
from acl_py.text._extra import library
from acl_py.text._settings import Settings
from acl_py.text._tokenizers import blaming

_CONTROL, _USER_DEFINED = 3, 4  # two of the types of token
# Files often name only one of the tokens that end a text or a turn, so those are also known by their text.
_STOP_TOKENS = {"<|endoftext|>", "<|im_end|>", "<|end_of_text|>", "<|eot_id|>", "<|eom_id|>"}

_CONTRACTION_OR_WORD = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+"
_SIGNS = r" ?[^\s\p{L}\p{N}]+"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_CASED_WORD = rf"[^\r\n\p{{L}}\p{{N}}]?{_UPPER}*{_LOWER}+|[^\r\n\p{{L}}\p{{N}}]?{_UPPER}+{_LOWER}*"


class _Splitting(NamedTuple):
    """How text is cut into words before pairs are merged. A file gives only a name for it."""

    pattern: str | None = None  # of a word; None is GPT-2's
    isolates_digits: bool = False
    composes_accents: bool = False
    prefers_whole_words: bool = False  # whether a word that is in the vocabulary needs no merges
    adds_start: bool = False  # unless the file says


_LLAMA_3 = _Splitting(
    "|".join([_CONTRACTION_OR_WORD, r"\p{N}{1,3}", _SIGNS + r"[\r\n]*", _SPACES]),
    prefers_whole_words=True,
    adds_start=True,
)
_QWEN_2 = _Splitting("|".join([_CONTRACTION_OR_WORD, r"\p{N}", _SIGNS + r"[\r\n]*", _SPACES]), composes_accents=True)
_SPLITTINGS = {
    "gpt-2": _Splitting(),
    "smollm": _Splitting(isolates_digits=True),
    **dict.fromkeys(["llama-bpe", "llama3", "llama-v3"], _LLAMA_3),
    **dict.fromkeys(["qwen2", "deepseek-r1-qwen"], _QWEN_2),
    "tekken": _LLAMA_3._replace(pattern="|".join([_CASED_WORD, r"\p{N}", _SIGNS + r"[\r\n/]*", _SPACES])),
}


def _splitting(settings: Settings) -> _Splitting:
    model, name = (settings.get(f"tokenizer.ggml.{key}", str, "absent") for key in ("model", "pre"))
    if model != "gpt2" or name not in _SPLITTINGS:
        cause = f"tokenizer.ggml.model is {model}" if model != "gpt2" else f"tokenizer.ggml.pre is {name}"
        raise ValueError(
            f"{settings.origin}: its tokenizer cannot be built, since {cause}; "
            "pass tokenizer= with the hub name or the folder of the model that the file was made from"
        )
    return _SPLITTINGS[name]


def _splitter(splitting: _Splitting) -> Any:
    lib = library("tokenizers")
    steps = [lib.pre_tokenizers.Digits(individual_digits=True)] if splitting.isolates_digits else []
    if splitting.pattern:
        steps.append(lib.pre_tokenizers.Split(lib.Regex(splitting.pattern), "isolated"))
    steps.append(lib.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=not splitting.pattern))
    return lib.pre_tokenizers.Sequence(steps)


def _token(settings: Settings, tokenizer: Any, role: str) -> str | None:
    token_id = settings.get(f"tokenizer.ggml.{role}_token_id", int, -1)
    return tokenizer.id_to_token(token_id) if 0 <= token_id < 1 << 32 else None


def _add_start_and_end(settings: Settings, tokenizer: Any, adds_start: bool) -> None:
    template, marks = ["$A"], []
    for role, place, default in ("bos", 0, adds_start), ("eos", 2, False):
        if settings.get(f"tokenizer.ggml.add_{role}_token", bool, default):
            key, token = f"tokenizer.ggml.{role}_token_id", _token(settings, tokenizer, role)
            if token is None:
                raise settings.damaged(key, "the id of one of its tokens")
            marks.append({"id": role, "ids": [settings.get(key, int)], "tokens": [token]})
            template.insert(place, role)
    tokenizer.post_processor = library("tokenizers").processors.TemplateProcessing(template, special_tokens=marks)


def build(settings: Settings) -> Any:
    """Only byte-level BPE is described in full."""
    lib, splitting = library("tokenizers"), _splitting(settings)
    tokens, merges = (settings.get(f"tokenizer.ggml.{key}", list) for key in ("tokens", "merges"))
    kinds = settings.get("tokenizer.ggml.token_type", list, [])
    with blaming(f"the tokenizer in {settings.origin}"):
        vocabulary = {token: index for index, token in enumerate(tokens)}
        pairs = [str(merge).partition(" ")[::2] for merge in merges]
        tokenizer = lib.Tokenizer(lib.models.BPE(vocabulary, pairs, ignore_merges=splitting.prefers_whole_words))
        tokenizer.add_tokens(
            [
                lib.AddedToken(token, special=kind == _CONTROL, normalized=False)
                for token, kind in zip(tokens, kinds, strict=False)
                if kind in (_CONTROL, _USER_DEFINED)
            ]
        )
    if splitting.composes_accents:
        tokenizer.normalizer = lib.normalizers.NFC()
    tokenizer.pre_tokenizer = _splitter(splitting)
    tokenizer.decoder = lib.decoders.ByteLevel()
    _add_start_and_end(settings, tokenizer, splitting.adds_start)
    return tokenizer


def template(settings: Settings, tokenizer: Any) -> Template | None:
    text = settings.get("tokenizer.chat_template", str, None)
    tokens = {f"{role}_token": token for role in ("bos", "eos") if (token := _token(settings, tokenizer, role))}
    return Template(text, tokens, settings.origin) if text else None


def stop_ids(settings: Settings, tokenizer: Any) -> list[int]:
    keys = [f"tokenizer.ggml.{role}_token_id" for role in ("eos", "eot", "eom")]
    added = tokenizer.get_added_tokens_decoder()
    known = [token_id for token_id in sorted(added) if added[token_id].content in _STOP_TOKENS]
    return [settings.get(key, int) for key in keys if key in settings] + known
