"""Turns chat messages into token ids, through the model's own template."""

import functools
import json
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple, NoReturn

from acl_py.text._extra import library
from acl_py.text._files import Files, read_text
from acl_py.text._model import well_formed
from acl_py.text._settings import Settings
from acl_py.text._tokenizers import from_json, special_tokens

Messages = Sequence[Mapping[str, Any]]

# Put inside a special token's text, this hides it from the tokenizer, which then drops the mark. It is made of
# noncharacters, which Unicode sets aside for such private use.
_MARK = "\ufdd0\ufdef\ufdd1"
# This tag of transformers only notes which part of a chat to train on.
_GENERATION_TAG = re.compile(r"(\{%[-+]?\s*)(end)?generation(\s*[-+]?%\})")


class Template(NamedTuple):
    text: str
    tokens: dict[str, str]  # bos_token and its like
    origin: object


def default_template(templates: object) -> str | None:
    """A model may have several templates, each with a name."""
    if isinstance(templates, list):
        templates = {entry.get("name"): entry.get("template") for entry in templates if isinstance(entry, dict)}
    text = templates.get("default") if isinstance(templates, dict) else templates
    return text if isinstance(text, str) else None


def read_template(files: Files, settings: Settings) -> Template | None:
    """`settings` is tokenizer_config.json."""
    path = files.alternative("chat_template.jinja")
    text = read_text(path) if path else default_template(settings.values.get("chat_template"))
    return Template(text, special_tokens(files, settings), path or settings.origin) if text else None


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own filter would escape HTML and sort the keys."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _mapped(value: Any, function: Callable[[str], str]) -> Any:
    """A copy with `function` applied to every string in it."""
    if isinstance(value, Mapping):
        return {_mapped(key, function): _mapped(item, function) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_mapped(item, function) for item in value]
    return function(value) if isinstance(value, str) else value


class Chat:
    """Only the template can write special tokens. Where a message spells one out, that stays ordinary text."""

    def __init__(self, template: Template, tokenizer: Any) -> None:
        self._template = template
        self._tokenizer = tokenizer
        added = tokenizer.get_added_tokens_decoder().values()
        self._specials = [token for token in added if token.special and len(token.content) > 1]

    @functools.cached_property
    def _compiled(self) -> Any:
        sandbox = library("jinja2.sandbox").ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        sandbox.filters["tojson"] = _to_json
        sandbox.globals.update(raise_exception=_refuse, strftime_now=lambda form: datetime.now().strftime(form))
        text = _GENERATION_TAG.sub(lambda tag: f"{tag[1]}{tag[2] or ''}with{tag[3]}", self._template.text)
        try:
            return sandbox.from_string(text)
        except library("jinja2").TemplateError as error:
            raise ValueError(f"{self._template.origin}: its chat template is damaged: {error}") from error

    @functools.cached_property
    def _mark_dropping_tokenizer(self) -> Any:
        """Special tokens are found before the text is normalized, so the normalizer can drop the marks."""
        description = json.loads(self._tokenizer.to_str())
        drop = {"type": "Replace", "pattern": {"String": _MARK}, "content": ""}
        description["normalizer"] = {
            "type": "Sequence",
            "normalizers": [drop, *filter(None, [description["normalizer"]])],
        }
        for token in description["added_tokens"]:
            token["normalized"] &= not token["special"]
        return from_json(json.dumps(description), "the tokenizer")

    def _as_plain_text(self, text: str) -> str:
        text = well_formed(text)
        for token in self._specials:
            text = text.replace(token.content, token.content[0] + _MARK + token.content[1:])
        return text

    def token_ids(self, name: str, messages: Messages) -> list[int]:
        """Up to the start of the assistant's answer. `name` is the argument's."""
        for index, message in enumerate(messages):
            if not isinstance(message, Mapping):
                raise TypeError(f"{name}[{index}] must be a dict with a role and content, not {type(message).__name__}")
            if not isinstance(message.get("role"), str):
                raise ValueError(f'{name}[{index}] must have a "role", such as "user"')
            if not isinstance(message.get("content"), str) and "tool_calls" not in message:
                raise ValueError(f'{name}[{index}] must have a "content" that is a string')
        template, plain = self._compiled, _mapped(messages, self._as_plain_text)
        try:
            text = template.render(
                messages=plain, add_generation_prompt=True, tools=None, documents=None, **self._template.tokens
            )
        except Exception as error:  # A template is a program, and can fail in any way.
            raise ValueError(f"the chat template in {self._template.origin} refuses {name}: {error}") from error
        tokenizer = self._mark_dropping_tokenizer if _MARK in text else self._tokenizer
        ids: list[int] = tokenizer.encode(text, add_special_tokens=False).ids
        return ids
