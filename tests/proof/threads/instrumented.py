"""The real team, crew, ring and take-over of rows: under ThreadSanitizer, and in every order of their threads that
explorer.c tries. Both must also catch bugs planted in each. Run by .ci/sanitizers."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import planted
import pytest
from support import TESTS, build_modules, require_program

HERE, ROOT = Path(__file__).parent, TESTS.parent
RUNTIME = ["_memory", "_scheduler", "_threads"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A package whose modules that work without the GIL are instrumented."""
    folder = tmp_path_factory.mktemp("instrumented")
    planted.plant(shutil.copytree(ROOT / "acl_py", folder / "acl_py"))
    others = {str(path.relative_to(ROOT)) for path in ROOT.glob("acl_py/_engine/**/*.pyx")} - set(planted.MODULES)
    others |= {"acl_py/_ukernels/_isa.pyx", *(f"acl_py/runtime/{name}.pyx" for name in RUNTIME)}
    for root, modules in (folder, planted.MODULES), (ROOT, others):
        build_modules(modules, folder, folder / "objects", root=root, CC=HERE / "cc")
    for name, library in ("explorer", "-pthread"), ("openmp_order", "-lgomp"):
        flags = ["-O2", "-shared", "-fPIC", "-Wl,--no-as-needed", library]
        subprocess.run(["gcc", HERE / f"{name}.c", *flags, "-o", folder / f"{name}.so"], check=True)
    return folder


def run(folder, preload, bug, *arguments):
    # Older ThreadSanitizers cannot start under the wide address randomisation of newer kernels.
    prefix = [require_program("setarch"), "-R"]
    prefix = prefix if subprocess.run([*prefix, "true"], capture_output=True).returncode == 0 else []
    settings = {
        "PYTHONPATH": f"{folder}:{TESTS}",
        "PLANTED": bug,
        "ACL_PY_ISA": "portable",
        "OPENBLAS_NUM_THREADS": "1",
        "TSAN_OPTIONS": "halt_on_error=1",
    }
    command = [*prefix, "env", f"LD_PRELOAD={preload}", sys.executable, HERE / "workloads.py", *map(str, arguments)]
    return subprocess.run(command, env=os.environ | settings, cwd=folder, capture_output=True, text=True)


def sanitize(folder, *workloads, bug=""):
    sanitizer = subprocess.check_output(["gcc", "-print-file-name=libtsan.so"], text=True).strip()
    return run(folder, f"{sanitizer}:{folder / 'openmp_order.so'}", bug, "repeat", *workloads)


def explore(folder, workload, threads, depth, bug=""):
    return run(folder, folder / "explorer.so", bug, "explore", workload, threads, depth)


@pytest.mark.parametrize("workloads", ["team crew ring take_over failure passes", "operators"])
def test_there_is_no_race(folder, workloads):
    result = sanitize(folder, *workloads.split())
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("workload", "bug"),
    [
        ("team", "team: writes the task after posting it"),
        ("crew", "queues: reads which are empty plainly"),
        ("ring", "ring: reads a slot plainly"),
        ("take_over", "take-over: reads the progress plainly"),
    ],
)
def test_a_planted_race_is_reported(folder, workload, bug):
    assert "ThreadSanitizer: data race" in sanitize(folder, workload, bug=bug).stderr


@pytest.mark.parametrize(("threads", "depth"), [(2, 2), (3, 1)])
@pytest.mark.parametrize("workload", ["team", "ring", "take_over", "failure"])
def test_no_order_goes_wrong(folder, workload, threads, depth):
    result = explore(folder, workload, threads, depth)
    assert (result.returncode, result.stderr) == (0, "")
    print(result.stdout)
    assert int(result.stdout) > 10**depth


@pytest.mark.parametrize(
    ("workload", "bug", "symptom"),
    [
        ("team", "gate: sleeps without a last look", "deadlock"),
        ("team", "team: reports before it is idle", "deadlock"),
        ("crew", "queues: trusts its first look", "wrong result"),
        ("take_over", "ring: claims in two steps", "deadlock"),
        ("ring", "ring: marks a block without waking", "deadlock"),
        ("failure", "ring: stops without waking", "deadlock"),
        ("take_over", "take-over: does not wait for the block before", "wrong result"),
        ("take_over", "take-over: finishes a claim without waking", "deadlock"),
    ],
)
def test_some_order_shows_a_planted_bug(folder, workload, bug, symptom):
    assert symptom in explore(folder, workload, 2, 2, bug).stderr


def test_a_task_reaches_the_seats_that_the_caller_does_not_wake(folder):
    """With six threads, the last is woken by another."""
    result = explore(folder, "team", 6, 1)
    assert (result.returncode, result.stderr) == (0, "")
    assert "deadlock" in explore(folder, "team", 6, 1, "team: a seat does not wake its children").stderr
