"""Attention without the GIL: `_call` describes one, `_pages` keeps keys, `_tile` attends, and `_run` shares it out."""
