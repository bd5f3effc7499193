"""The operators that a transformer needs beside Linear. acl_py exports the first four; the rest serve acl_py.text."""

from acl_py.functions._transformer._attention import attend_packed, attention
from acl_py.functions._transformer._cache import KVCache
from acl_py.functions._transformer._rotary_tables import rotary_frequencies, rotary_table
from acl_py.functions._transformer._tokenwise import gate, layer_norm, rms_norm, rotate_positions

__all__ = [
    "KVCache",
    "attend_packed",
    "attention",
    "gate",
    "layer_norm",
    "rms_norm",
    "rotary_frequencies",
    "rotary_table",
    "rotate_positions",
]
