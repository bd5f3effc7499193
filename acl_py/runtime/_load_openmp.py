"""Loads the module that links OpenMP, without harm to the host."""

import importlib
import os
import sys

if sys.platform == "darwin":
    # PyTorch and scikit-learn each bring a copy of LLVM's runtime, which aborts the process when it finds another.
    os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "True")
if sys.platform == "linux":
    # Under OMP_PROC_BIND, libgomp pins the thread that loads it, and so every thread and process started from there.
    _cpus = os.sched_getaffinity(0)
    importlib.import_module("acl_py.runtime._team")
    if os.sched_getaffinity(0) != _cpus:
        os.sched_setaffinity(0, _cpus)
if sys.platform == "win32":
    # There the runtime is linked into our module, where threadpoolctl does not look for it.
    importlib.import_module("acl_py.runtime._threads").register_with_threadpoolctl()
