"""The checks that the whole package must pass on each emulated machine."""

import functools
import sys

from builds import HERE, METHODS, ROOT, run

CORE_TESTS = [ROOT / "tests" / f"test_{name}.py" for name in ["matmul", "gemm", "stages", "pack", "small_cases"]]


@functools.cache
def native_digests():
    return run(sys.executable, HERE / "fingerprint.py").splitlines()[1:]


def assert_chooses_and_agrees(python, isa):
    """`python` runs the machine's interpreter. A failed self-check warns, which is made an error."""
    chosen, *digests = python("-W", "error", HERE / "fingerprint.py").splitlines()
    assert chosen == isa
    assert digests == native_digests()


def assert_core_tests_pass(python, isa):
    """The machine's slower ISAs are left to the machines that choose them."""
    selection = " and ".join(f"not {other}" for other in METHODS if other != isa)
    report = python("-m", "pytest", "-v", "-x", "-p", "no:cacheprovider", "-k", selection, *CORE_TESTS)
    assert f"[{isa}] PASSED" in report
