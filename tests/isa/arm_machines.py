"""Building for AArch64, and running the result under qemu. .ci/emulated installs the tools."""

import functools
import os
import sys
import tempfile
from pathlib import Path

from builds import HERE, Build, run


def sysroot():
    return Path(os.environ["ACL_PY_ARM64_ROOT"])


def cross_settings():
    return {
        "CFLAGS": f"-fwrapv -DNDEBUG -I{sysroot()}/usr/include/python3.11 -idirafter {sysroot()}/usr/include",
        "LDSHARED": "aarch64-linux-gnu-gcc -shared",
        "SETUPTOOLS_EXT_SUFFIX": ".cpython-311-aarch64-linux-gnu.so",
    }


def cross_build_package(folder):
    build = Build(folder, str(HERE / "cross_cc"))
    folders = ["--build-lib", build.lib, "--build-temp", build.folder / "objects"]
    run(sys.executable, "setup.py", "-q", "build", *folders, CC=build.compiler, **cross_settings())
    return build


def qemu(cpu):
    # qemu computes pointer authentication very slowly, and NEON too if it has SVE. No kernel here uses either.
    return ["qemu-aarch64", "-cpu", "max,pauth=off,sve=off,sme=off" if cpu == "max" else cpu]


def python_under(package, emulator):
    """A script that starts the emulated Python and is its sys.executable, so that tests can start more."""
    script, root = Path(tempfile.mkdtemp(dir=package.folder)) / "python", sysroot()
    settings = f'-E PYTHONHOME={root}/usr -E PYTHONPATH="$PYTHONPATH:{root}/site"'
    command = " ".join(emulator)
    script.write_text(f'#!/bin/sh\nexec {command} -L {root} {settings} -0 "$0" {root}/usr/bin/python3.11 "$@"\n')
    script.chmod(0o755)
    return functools.partial(package.python, interpreter=[script])
