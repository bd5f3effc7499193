"""Builds and calls Cython code that uses acl_py, as another project would."""

import functools
import importlib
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
_PLAIN_SETUP = "import Cython.Build, setuptools; setuptools.setup(ext_modules=Cython.Build.cythonize('*.pyx'))"


def build(project, code=_PLAIN_SETUP):
    """Run a setup script, unoptimised because that compiles several times faster."""
    require_module("Cython")
    run_python(
        f"import os, sys; os.chdir({str(project)!r}); sys.argv[1:] = ['-q', 'build_ext', '-i']\n{code}", CFLAGS="-O0"
    )


@functools.cache
def caller_folder(name):
    """`caller` is compiled against the first release's declarations, as an extension that nobody has rebuilt was."""
    folder = Path(_FOLDER.name, name)
    folder.mkdir()
    for source in f"{name}.pyx", "describing.pxi":
        shutil.copy(HERE / source, folder)
    released = Path(_FOLDER.name, "released/acl_py")
    if name == "caller":
        released.mkdir(parents=True)
        (released / "__init__.pxd").touch()
        shutil.copy(HERE / "released_api.txt", released / "cython_api.pxd")
    flags = ["-fopenmp"] if has_openmp() else []  # for its own prange
    build(
        folder,
        "from Cython.Build import cythonize; from setuptools import Extension, setup\n"
        f"caller = Extension({name!r}, ['{name}.pyx'], extra_compile_args={flags}, extra_link_args={flags})\n"
        f"setup(ext_modules=cythonize([caller], include_path={[str(released.parent)] if name == 'caller' else []}))",
    )
    sys.path.append(str(folder))
    return str(folder)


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
    matrix = Matrix(value.ctypes.data, getattr(ACL, value.dtype.name.upper()), *value.shape[-2:], *value.strides[-2:])
    return matrix if value.ndim == 2 else (matrix, len(value), value.strides[0])


def described_images(array):
    return array.ctypes.data, getattr(ACL, array.dtype.name.upper()), array.shape, array.strides


def call(function, *matrices, **options):
    return function(*map(described, matrices), **{name: described(value) for name, value in options.items()})


def load_caller(name="caller"):
    caller_folder(name)
    return importlib.import_module(name)
