"""Convolution: `conv` for 8-bit arrays, its packed filters, and the float layer `Conv`."""

from acl_py.functions._conv._exact import conv
from acl_py.functions._conv._filters import PackedFilters, pack_filters
from acl_py.functions._conv._layer import Conv

__all__ = ["Conv", "PackedFilters", "conv", "pack_filters"]
