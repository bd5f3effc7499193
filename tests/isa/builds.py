"""Builds of the micro-kernels with other compilers, and the programs that run on them."""

import functools
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from support import MATRIX_ISAS, build_modules

import acl_py

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
UKERNELS = ROOT / "acl_py" / "_ukernels"
NATIVE_COMPILER = os.environ.get("CC") or sysconfig.get_config_var("CC")
HARNESS_FLAGS = ["-O2", "-ffp-contract=off", "-fno-strict-aliasing", f"-I{UKERNELS}"]

# The methods that each ISA ships.
METHODS = {
    "amx": {"amx", "avx512vnni", "avx512-float"},
    "avx512vnni": {"avx512vnni", "avx512-float"},
    "avxvnni": {"avxvnni", "avx2-float"},
    "avx2": {"avx2-widening", "avx2-pairs", "avx2-quads", "avx2-float"},
    "sme": {"sme", "sme-dotprod", "neon-float"},
    "i8mm": {"i8mm", "neon-float"},
    "dotprod": {"dotprod", "neon-float"},
    "neon": {"neon-widening", "neon-float"},
    "portable": {"portable", "portable-float"},
}


def run(*command, cwd=ROOT, **variables):
    """Return the command's output. It does not inherit a forced ISA."""
    environment = {name: value for name, value in os.environ.items() if name != "ACL_PY_ISA"}
    environment |= {name: str(value) for name, value in variables.items()}
    done = subprocess.run(command, cwd=cwd, env=environment, text=True, capture_output=True)
    assert done.returncode == 0, f"{command} exited with {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done.stdout


class Build:
    """A folder with compiled `objects` and, in `lib`, an importable acl_py."""

    def __init__(self, folder, compiler=NATIVE_COMPILER):
        self.folder, self.compiler, self.lib = folder, compiler, folder / "lib"

    def make_isa_module(self, **variables):
        """Rebuild the micro-kernels, and take the other modules from the installed package."""
        installed = Path(acl_py.__file__).parent
        shutil.copytree(installed, self.lib / "acl_py", ignore=shutil.ignore_patterns("_isa.*.so", "*.[ch]"))
        build_modules(["acl_py/_ukernels/_isa.pyx"], self.lib, self.folder / "objects", CC=self.compiler, **variables)
        return self

    def ukernel_objects(self):
        return sorted((self.folder / "objects" / "acl_py").rglob("*.o"))

    @functools.cached_property
    def harness_objects(self):
        folder = self.folder / "harness"
        folder.mkdir()
        units = [f"-DBUILT_{path.stem.upper()}" for path in self.ukernel_objects() if path.stem in MATRIX_ISAS]
        for source in HERE.glob("harness/*.c"):
            run(*shlex.split(self.compiler), *HARNESS_FLAGS, *units, "-c", source, "-o", folder / f"{source.stem}.o")
        return sorted(folder.iterdir())

    def link_harness(self, *flags, objects=None):
        """With this build's micro-kernels, unless other `objects` are given."""
        program = Path(tempfile.mkdtemp(dir=self.folder)) / "harness"
        objects = objects or self.ukernel_objects()
        run(*shlex.split(self.compiler), *self.harness_objects, *objects, "-lm", *flags, "-o", program)
        return program

    def python(self, *arguments, interpreter=(sys.executable,), **variables):
        return run(*interpreter, *arguments, cwd=self.lib, PYTHONPATH=self.lib, **variables)


def assert_harness_passes(command, isas, **variables):
    """Every method of these ISAs must run, and be right."""
    ran = {isa: set(methods) for isa, *methods in map(str.split, run(*command, *isas, **variables).splitlines())}
    assert ran == {isa: METHODS[isa] for isa in isas}
