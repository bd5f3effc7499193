"""The machine code of AMX and AVX-VNNI, under the trap handler. Run by .ci/emulated.

The AVX-512 around the AMX kernel comes from SIMDe, so this needs no more of the host than AVX2.
"""

import functools
import shutil
import signal

import pytest
from builds import HERE, ROOT, UKERNELS, Build, assert_harness_passes, run
from machines import assert_chooses_and_agrees, assert_unit_tests_pass, with_unit_forced
from planting import Bug, assert_caught, objects_with

BUGS = {
    "wrong sign": Bug('"tdpbssd"', '"tdpbusd"', "amx at"),
    "depth counted twice": Bug("memset(tail[row], 0, TILE_BYTES);", "memset(tail[row], 1, TILE_BYTES);", "amx at"),
    "reads beyond a row": Bug("s->depth < step ? 0 :", "s->depth < step ? step :", -signal.SIGSEGV),
    "tiles left configured": Bug(".leave = leave,", "", "the caller's tile configuration"),
    "tiles not configured": Bug("shape_tiles(rows, (int)step);", "", -signal.SIGABRT),
}

FIRST_USE = """
import ctypes, os, numpy as np, acl_py
from acl_py._inspect import traced
requests = ctypes.c_int.in_dll(ctypes.CDLL(os.environ["LD_PRELOAD"]), "permission_requests")
a = np.random.default_rng(0).integers(-128, 128, (70, 70), np.int8)
packed = acl_py.pack(a)
acl_py.show_config()
print("asked", requests.value)
for rows in 1, 70, 70:
    result, [plan], _ = traced(acl_py.matmul, a[:rows], packed)
    assert np.array_equal(result, a[:rows].astype(int) @ a)
    print("asked", requests.value, plan.method)
acl_py.show_config()
"""


@pytest.fixture(scope="module")
def trap(tmp_path_factory):
    library = tmp_path_factory.mktemp("trap") / "trap.so"
    flags = ["-O3", "-mavx2", "-fno-strict-aliasing", "-Wall", "-Werror", "-shared", "-fPIC"]
    run("gcc", *flags, *HERE.glob("trap/*.c"), "-o", library)
    return library


@pytest.fixture
def python(simde, trap):
    return functools.partial(simde.python, LD_PRELOAD=trap)


def first_use(python, **variables):
    """Return each step's count of requests for permission and its method, and all that was printed."""
    printed = python("-c", FIRST_USE, **variables)
    return [line.removeprefix("asked ") for line in printed.splitlines() if line.startswith("asked")], printed


def test_amx_and_its_vector_kernels_match_the_oracle(simde, trap):
    assert_harness_passes([simde.link_harness()], ["amx", "avx512vnni"], LD_PRELOAD=trap)


def test_clangs_amx_code_matches_the_oracle(simde, trap, tmp_path):
    run("clang-19", "-O3", "-mavx2", "-fPIC", "-c", UKERNELS / "x86" / "amx.c", "-o", tmp_path / "amx.o")
    objects = [tmp_path / "amx.o" if path.stem == "amx" else path for path in simde.ukernel_objects()]
    assert_harness_passes([simde.link_harness(objects=objects)], ["amx"], LD_PRELOAD=trap)


def test_the_shipped_avxvnni_code_matches_the_oracle(native, trap):
    objects = [HERE / "claiming_cpu.c" if path.stem == "cpu" else path for path in native.ukernel_objects()]
    assert_harness_passes([native.link_harness(objects=objects)], ["avxvnni"], LD_PRELOAD=trap)


@pytest.mark.parametrize("bug", BUGS.values(), ids=BUGS)
def test_a_planted_bug_is_caught(simde, trap, tmp_path, bug):
    harness = simde.link_harness(objects=objects_with(bug, simde, "x86/amx.c", ["-mavx2"], tmp_path))
    assert_caught(bug, [harness, "amx"], {"LD_PRELOAD": trap})


def test_whole_models_have_the_same_bits(python):
    assert_chooses_and_agrees(with_unit_forced(python), "amx")


def test_layouts_and_the_choice(python):
    assert_unit_tests_pass(python, "amx")


def test_permission_is_asked_once_when_a_product_is_large_enough(python):
    steps, printed = first_use(python)
    assert [step.split()[0] for step in steps] == ["0", "0", "1", "1"]
    assert "amx has not been needed yet" in printed


def test_naming_it_forces_it_without_a_race(python):
    steps, printed = first_use(python, ACL_PY_ISA="amx")
    assert steps == ["0", "1 amx", "1 amx", "1 amx"]
    assert "amx is forced for every shape" in printed and "its speed" not in printed


def test_refused_it_gives_way_to_vnni(python):
    steps, printed = first_use(python, ACL_PY_ISA="amx", REFUSE_TILES=1)
    assert steps == ["0", *["1 avx512vnni"] * 3]
    assert "amx gives way to avx512vnni: Linux refused" in printed


def test_a_wrong_kernel_fails_its_trial_and_gives_way(simde, trap, tmp_path):
    planted = Build(tmp_path)
    shutil.copytree(simde.lib, planted.lib)
    objects = objects_with(BUGS["wrong sign"], simde, "x86/amx.c", ["-mavx2"], tmp_path)
    run("gcc", "-shared", *objects, *simde.folder.rglob("_isa.o"), "-o", *planted.lib.rglob("_isa.*.so"))
    steps, printed = first_use(planted.python, ACL_PY_ISA="amx", LD_PRELOAD=trap)
    assert steps == ["0", *["1 avx512vnni"] * 3]
    assert "its results are wrong" in printed


def test_info_shows_the_race(python):
    printed = python("-c", "import sys; sys.modules['pyopencl'] = None; from acl_py._cli import main; main(['info'])")
    assert "ISA      amx (available: amx, avx512vnni" in printed
    assert "its speed over avx512vnni, by rows: 6: " in printed


def test_the_benchmark_runs(python):
    printed = python(ROOT / "bench" / "matrix_unit.py", "--shapes", "40x48x70", "--rounds", "1", "--threads", "1")
    assert "| 40x48x70 | 1 |" in printed
