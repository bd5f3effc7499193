"""VNNI through SIMDe, and older processors through qemu. Run by .ci/emulated.

emulated_amx.py runs the kernel harness for both kinds of VNNI.
"""

import functools
import os
import sys
from pathlib import Path

import pytest
from builds import HERE, run
from machines import CORE_TESTS, LAYOUT_TEST, assert_chooses_and_agrees, assert_core_tests_pass

PRINT_ISA = "import acl_py; print(acl_py.current_isa())"
PLAIN_NUMPY = Path(os.environ["ACL_PY_PLAIN_NUMPY"])


def python_on(cpu):
    """With a NumPy that has no OpenBLAS, which OPENBLAS_CORETYPE can make use instructions that `cpu` lacks."""
    libraries = PLAIN_NUMPY / "usr/lib/x86_64-linux-gnu"
    paths = {
        "PYTHONPATH": [PLAIN_NUMPY / "usr/lib/python3/dist-packages"],
        "LD_LIBRARY_PATH": [libraries, libraries / "blas", libraries / "lapack"],
    }
    variables = {name: ":".join(map(str, filter(None, [*own, os.getenv(name)]))) for name, own in paths.items()}
    return functools.partial(run, "qemu-x86_64", "-cpu", cpu, sys.executable, cwd=HERE, **variables)


@pytest.mark.parametrize("isa", ["avx512vnni", "avxvnni"])
def test_vnni_gives_the_same_bits(simde, isa):
    assert_chooses_and_agrees(functools.partial(simde.python, ACL_PY_ISA=isa), isa)


@pytest.mark.parametrize("isa", ["avx512vnni", "avxvnni"])
def test_core_tests_pass_on_vnni(simde, isa):
    assert_core_tests_pass(simde.python, isa, [*CORE_TESTS, f"{LAYOUT_TEST}[{isa}-fused_stages]"])


def test_nehalem_falls_back_and_gives_the_same_bits():
    assert_chooses_and_agrees(python_on("Nehalem"), "portable")


def test_core_tests_pass_on_nehalem():
    """The portable kernels are tested natively. This looks for newer instructions on every route to them."""
    assert_core_tests_pass(python_on("Nehalem"), "portable", [HERE.parent / "test_small_cases.py"])


@pytest.mark.parametrize(("cpu", "isa"), [("Haswell", "avx2"), ("Haswell,-xsave", "portable")])
def test_detection_asks_the_operating_system(cpu, isa):
    assert python_on(cpu)("-c", PRINT_ISA).strip() == isa
