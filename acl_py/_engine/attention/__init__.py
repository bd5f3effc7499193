"""Attention without the GIL. `_call` describes it, `_pages` keeps keys, `_tile` attends, `_plan` and `_run` share."""
