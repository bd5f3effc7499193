"""The threaded runtime: windows, the scheduler, and the buffer, memory and weights managers."""

from acl_py.runtime import _load_openmp  # noqa: F401  (before any module that would load it)
from acl_py.runtime._buffer_manager import BufferManager
from acl_py.runtime._memory import MemoryManager
from acl_py.runtime._scheduler import Scheduler
from acl_py.runtime._weights import WeightsManager
from acl_py.runtime._window import Window

__all__ = ["BufferManager", "MemoryManager", "Scheduler", "WeightsManager", "Window"]
