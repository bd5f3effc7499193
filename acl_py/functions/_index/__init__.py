"""`Index`: exact search of float vectors."""

from acl_py.functions._index._index import Index

__all__ = ["Index"]
