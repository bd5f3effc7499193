"""VNNI through SIMDe, older processors through qemu, and other compilers. Run by .ci/emulated."""

import functools
import sys

import pytest
from builds import HERE, Build, assert_harness_passes, run
from machines import assert_chooses_and_agrees, assert_core_tests_pass

from acl_py._ukernels._isa import available_isas

PRINT_ISA = "import acl_py; print(acl_py.current_isa())"


@pytest.fixture(scope="module")
def simde(tmp_path_factory):
    return Build(tmp_path_factory.mktemp("simde"), str(HERE / "simde" / "cc")).make_isa_module()


def python_on(cpu):
    return functools.partial(run, "qemu-x86_64", "-cpu", cpu, sys.executable, cwd=HERE)


def test_vnni_kernels_match_the_oracle(simde):
    assert_harness_passes([simde.link_harness()], ["avx512vnni", "avxvnni", "avx2", "portable"])


def test_vnni_is_chosen_and_gives_the_same_bits(simde):
    assert_chooses_and_agrees(simde.python, "avx512vnni")
    assert_chooses_and_agrees(functools.partial(simde.python, ACL_PY_ISA="avxvnni"), "avxvnni")


@pytest.mark.parametrize("isa", ["avx512vnni", "avxvnni"])
def test_core_tests_pass_on_vnni(simde, isa):
    assert_core_tests_pass(simde.python, isa)


def test_nehalem_falls_back_and_gives_the_same_bits():
    assert_chooses_and_agrees(python_on("Nehalem"), "portable")


def test_core_tests_pass_on_nehalem():
    assert_core_tests_pass(python_on("Nehalem"), "portable")


@pytest.mark.parametrize(("cpu", "isa"), [("Haswell", "avx2"), ("Haswell,-xsave", "portable")])
def test_detection_asks_the_operating_system(cpu, isa):
    assert python_on(cpu)("-c", PRINT_ISA).strip() == isa


def test_an_old_compiler_leaves_the_isa_out_and_says_so(tmp_path):
    build = Build(tmp_path, str(HERE / "old_cc")).make_isa_module()
    reason = build.python("-c", "from acl_py._ukernels._isa import isa_states; print(isa_states()['avxvnni'])")
    assert "compiler" in reason
    assert_harness_passes([build.link_harness()], [isa for isa in available_isas() if isa != "avxvnni"])


def test_clang_builds_the_x86_kernels(tmp_path):
    build = Build(tmp_path, "clang-19").make_isa_module()
    assert {"avx2", "avxvnni", "avx512vnni"} <= {path.stem for path in build.ukernel_objects()}
    assert_harness_passes([build.link_harness()], available_isas())
