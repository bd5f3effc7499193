"""Turns tokens into text as they come."""

from typing import Any


class Pieces:
    """A token's text can depend on the one before it, and a character can take several tokens.

    So new tokens are decoded after some `context`, whose own text is then taken off. The library's DecodeStream will
    not do: it raises on stray bytes from a model, and repeats a prompt that ends in the replacement character.
    """

    def __init__(self, tokenizer: Any, context: list[int]) -> None:
        self._tokenizer = tokenizer
        self._context = context
        self._held: list[int] = []

    def add(self, token: int | None) -> str:
        """The text that is now certain, which may be none. The token None ends the text."""
        if token is not None:
            self._held.append(token)
        known = self._tokenizer.decode(self._context)
        piece: str = self._tokenizer.decode(self._context + self._held)[len(known) :]
        if token is not None and (not piece or piece.endswith("\N{REPLACEMENT CHARACTER}")):
            return ""
        self._context, self._held = self._held, []
        return piece
