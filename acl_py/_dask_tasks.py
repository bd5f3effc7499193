"""Dask graphs that were pickled with release 0.1.0 name their tasks in this module."""

from acl_py.dask._blockwise import call_by_name
from acl_py.dask._matmul_tasks import finish, multiply, pack_block

__all__ = ["call_by_name", "finish", "multiply", "pack_block"]
