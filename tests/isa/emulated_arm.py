"""The package, cross-built for AArch64, under qemu. Run by .ci/emulated, which installs the tools."""

import functools
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from builds import HERE, Build, assert_harness_passes, run
from machines import assert_chooses_and_agrees, assert_core_tests_pass

SYSROOT = Path(os.environ["ACL_PY_ARM64_ROOT"])
# The ISAs of each processor, fastest first.
CPUS = {
    "max": ["i8mm", "dotprod", "neon", "portable"],
    "neoverse-n1": ["dotprod", "neon", "portable"],
    "cortex-a53": ["neon", "portable"],
}
CROSS_SETTINGS = {
    "CFLAGS": f"-fwrapv -DNDEBUG -I{SYSROOT}/usr/include/python3.11 -idirafter {SYSROOT}/usr/include",
    "LDSHARED": "aarch64-linux-gnu-gcc -shared",
    "SETUPTOOLS_EXT_SUFFIX": ".cpython-311-aarch64-linux-gnu.so",
}


def qemu(cpu):
    # qemu computes pointer authentication, which no kernel uses, very slowly.
    return ["qemu-aarch64", "-cpu", "max,pauth=off" if cpu == "max" else cpu]


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    build = Build(tmp_path_factory.mktemp("arm"), str(HERE / "cross_cc"))
    folders = ["--build-lib", build.lib, "--build-temp", build.folder / "objects"]
    run(sys.executable, "setup.py", "-q", "build", *folders, CC=build.compiler, **CROSS_SETTINGS)
    return build


@pytest.fixture(scope="module")
def harness(package):
    return package.link_harness("-static")


def python_on(package, cpu):
    """A script that starts the emulated Python and is its sys.executable, so that tests can start more."""
    script = package.folder / f"python-{cpu}"
    emulator = " ".join(qemu(cpu))
    settings = f'-E PYTHONHOME={SYSROOT}/usr -E PYTHONPATH="$PYTHONPATH:{SYSROOT}/site"'
    script.write_text(f'#!/bin/sh\nexec {emulator} -L {SYSROOT} {settings} -0 "$0" {SYSROOT}/usr/bin/python3.11 "$@"\n')
    script.chmod(0o755)
    return functools.partial(package.python, interpreter=[script])


@pytest.mark.parametrize("cpu", CPUS)
def test_every_kernel_matches_the_oracle(harness, cpu):
    assert_harness_passes([*qemu(cpu), harness], CPUS[cpu])


@pytest.mark.parametrize("cpu", CPUS)
def test_the_best_isa_is_chosen_and_gives_the_same_bits(package, cpu):
    assert_chooses_and_agrees(python_on(package, cpu), CPUS[cpu][0])


@pytest.mark.timeout(900)
def test_core_tests_pass_on_each_cpu(package):
    # A process that starts while a script is being written holds it open, and then it cannot be run.
    pythons = [python_on(package, cpu) for cpu in CPUS]
    with ThreadPoolExecutor(len(CPUS)) as pool:
        list(pool.map(assert_core_tests_pass, pythons, [isas[0] for isas in CPUS.values()]))
