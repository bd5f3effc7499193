"""The checks that the whole package must pass on each emulated machine."""

import functools
import sys

from builds import HERE, ROOT, run

CORE_TESTS = [ROOT / "tests" / f"test_{name}.py" for name in ["matmul", "gemm", "stages", "pack", "small_cases"]]
CORE_TESTS += [ROOT / "tests" / "operators" / "test_cache.py"]


@functools.cache
def native_digests():
    return run(sys.executable, HERE / "fingerprint.py").splitlines()[1:]


def assert_chooses_and_agrees(python, isa):
    """`python` runs the machine's interpreter. A failed self-check warns, which is made an error."""
    chosen, *digests = python("-W", "error", HERE / "fingerprint.py").splitlines()
    assert chosen == isa
    assert digests == native_digests()


def assert_core_tests_pass(python, isa):
    """Runs those that depend on the ISA. The machine's slower ISAs are left to the machines that choose them."""
    options = ["-v", "-x", "--assert=plain", "-p", "no:cacheprovider", "-p", "no:logging", "-k", isa]
    report = python("-m", "pytest", *options, *CORE_TESTS, ACL_PY_ISA=isa, PYTEST_DISABLE_PLUGIN_AUTOLOAD=1)
    assert f"[{isa}] PASSED" in report
