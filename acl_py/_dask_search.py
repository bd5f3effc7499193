"""Dask graphs that were pickled with release 0.1.0 name their tasks in this module."""

from acl_py.dask._search import _field, _merge, _search_chunk

__all__ = ["_field", "_merge", "_search_chunk"]
