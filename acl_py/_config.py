"""What this build does on this machine."""

import platform

import numpy as np

from acl_py._engine._matrix_unit import describe_unit
from acl_py._ukernels import _isa
from acl_py._version import __version__
from acl_py.runtime import _threads


def cpu_name() -> str:
    try:
        with open("/proc/cpuinfo", encoding="utf-8", errors="replace") as file:
            fields = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in file)}
    except OSError:
        fields = {}
    detail = ", ".join(f"{key} {fields[key]}" for key in ("cpu family", "model", "CPU part") if key in fields)
    return (fields.get("model name") or platform.processor() or platform.machine()) + (f" ({detail})" if detail else "")


def show_config() -> None:
    """Print the CPU, the instruction sets, the caches and the threads."""
    caches = ", ".join(f"L{level} {size >> 10} KiB" for level, size in enumerate(_isa.cache_sizes(), 1))
    openmp = "OpenMP" if _threads.has_openmp() else "built without OpenMP, so always one"
    print(f"acl_py   {__version__} (NumPy {np.__version__})")
    print(f"CPU      {cpu_name()}")
    print(f"ISA      {_isa.current_isa()} (available: {', '.join(_isa.available_isas())})")
    for line in describe_unit():
        print(f"         {line}")
    for name, reason in _isa.isa_states().items():
        if reason is not None:
            print(f"         not {name}: {reason}")
    print(f"caches   {caches}")
    print(f"threads  {_threads.get_num_threads()} ({openmp})")
