"""Loads GGUF models with their weights still quantized. Needs the extra `acl_py[gguf]`."""

try:
    import gguf as _gguf  # noqa: F401
except ImportError as _error:
    raise ImportError("acl_py.gguf needs gguf: pip install gguf", name=_error.name) from _error

from acl_py.gguf._tensors import load

__all__ = ["load"]
