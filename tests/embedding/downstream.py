"""Builds and calls Cython code that uses acl_py, as another project would."""

import functools
import re
import shutil
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from support import require_module, run_python

import acl_py
from acl_py.runtime._threads import has_openmp

HERE = Path(__file__).parent
PXD = Path(acl_py.__file__).with_name("cython_api.pxd")
ACL = SimpleNamespace(**{name: int(value) for name, value in re.findall(r"(?m)^ +(\w+) = (-?\d+)", PXD.read_text())})
_FOLDER = tempfile.TemporaryDirectory()


def build(project, code):
    """Run a setup script, unoptimised because that compiles several times faster."""
    require_module("Cython")
    run_python(
        f"import os, sys; os.chdir({str(project)!r}); sys.argv[1:] = ['-q', 'build_ext', '-i']\n{code}", CFLAGS="-O0"
    )


@functools.cache
def caller_folder():
    shutil.copy(HERE / "caller.pyx", _FOLDER.name)
    flags = ["-fopenmp"] if has_openmp() else []  # for its own prange
    build(
        _FOLDER.name,
        "from Cython.Build import cythonize; from setuptools import Extension, setup\n"
        f"caller = Extension('caller', ['caller.pyx'], extra_compile_args={flags}, extra_link_args={flags})\n"
        "setup(ext_modules=cythonize([caller]))",
    )
    sys.path.append(_FOLDER.name)
    return _FOLDER.name


class Matrix(NamedTuple):
    data: int
    dtype: int
    rows: int
    cols: int
    row_stride: int
    col_stride: int


def described(value):
    """What the API takes for an array, which the caller must keep alive."""
    if not isinstance(value, np.ndarray):
        return value
    if value.ndim == 1:
        return value.ctypes.data, value.size
    return Matrix(value.ctypes.data, getattr(ACL, value.dtype.name.upper()), *value.shape, *value.strides)


def call(function, *matrices, **options):
    return function(*map(described, matrices), **{name: described(value) for name, value in options.items()})


def load_caller():
    caller_folder()
    import caller

    return caller
