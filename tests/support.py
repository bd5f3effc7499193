"""Helpers that tests share."""

import importlib
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

import acl_py
from acl_py.runtime._threads import has_openmp

TESTS = Path(__file__).parent
# Each ISA with a matrix unit, and the one whose kernels for weights in blocks it uses.
MATRIX_ISAS = {"amx": "avx512vnni", "sme": "i8mm"}
needs_openmp = pytest.mark.skipif(not has_openmp(), reason="built without OpenMP")


class OnlyDLPack:
    """Lends an array's memory through DLPack, and in no other way."""

    def __init__(self, values):
        self.values = values

    def __dlpack__(self, **options):
        return self.values.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.values.__dlpack_device__()


def missing(what):
    """Skip, except in CI, which must have every tool."""
    if os.environ.get("CI"):
        pytest.fail(f"CI lacks {what}", pytrace=False)
    pytest.skip(f"needs {what}", allow_module_level=True)


def require_module(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        return missing(f"the module {name}")


def require_program(name):
    return shutil.which(name) or missing(f"the program {name}")


def build_modules(sources, lib, objects, *, root=TESTS.parent, **environment):
    """Build these .pyx files of the tree at `root` into the package in `lib`. The environment chooses the compiler."""
    command = [sys.executable, TESTS / "build_modules.py", lib, objects, *sources]
    settings = os.environ | {name: str(value) for name, value in environment.items()}
    result = subprocess.run(command, cwd=root, env=settings, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def run_python(code, *, check=True, timeout=120, **environment):
    """Run code in a new interpreter that imports this acl_py and the tests' helpers."""
    path = [str(Path(acl_py.__file__).parents[1]), str(TESTS), os.environ.get("PYTHONPATH", "")]
    with tempfile.TemporaryDirectory() as folder:
        result = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(code)],
            env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, path)), **environment},
            cwd=folder,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
    assert not check or result.returncode == 0, f"exit {result.returncode}\n{result.stdout}\n{result.stderr}"
    return result
