"""The checks that the whole package must pass on each emulated machine."""

import functools
import sys

from builds import HERE, ROOT, run

CORE_TESTS = [ROOT / "tests" / f"test_{name}.py" for name in ["matmul", "gemm", "stages", "pack", "small_cases"]]
CORE_TESTS += [ROOT / "tests" / "operators" / "test_cache.py"]
LAYOUT_TEST = f"{ROOT}/tests/layouts/test_random_layouts.py::test_layouts_change_no_result_and_no_other_byte"
LAYOUT_CASES = [
    "matmul",
    "linear",
    "topk",
    "index",
    "conv",
    "conv_layer",
    "attention",
    "gemm_lowp",
    "gemv",
    "gemm_interleaved",
]


@functools.cache
def native_digests():
    return run(sys.executable, HERE / "fingerprint.py").splitlines()[1:]


def assert_chooses_and_agrees(python, isa):
    """`python` runs the machine's interpreter. A failed self-check warns, which is made an error."""
    chosen, *digests = python(HERE / "fingerprint.py", PYTHONWARNINGS="error").splitlines()
    assert chosen == isa
    assert digests == native_digests()


def report_of_tests(python, isa, *arguments):
    # The fault handler would take SIGILL away from the trap handler.
    options = ["-v", "-x", "--assert=plain", "-p", "no:cacheprovider", "-p", "no:logging", "-p", "no:faulthandler"]
    return python("-m", "pytest", *options, *arguments, ACL_PY_ISA=isa, PYTEST_DISABLE_PLUGIN_AUTOLOAD=1)


def assert_core_tests_pass(python, isa):
    """Runs those that depend on the ISA. The machine's slower ISAs are left to the machines that choose them."""
    assert f"[{isa}] PASSED" in report_of_tests(python, isa, "-k", isa, *CORE_TESTS)


def with_unit_forced(python):
    return functools.partial(python, HERE / "with_unit_forced.py")


def assert_unit_tests_pass(python, isa):
    """Runs the tests that are written for the unit, and the layout test of each function that reaches it."""
    own = [HERE / "inside" / "any_unit.py", HERE / "inside" / f"on_{isa}.py"]
    layouts = [f"{LAYOUT_TEST}[{isa}-{case}]" for case in LAYOUT_CASES]
    assert "SKIPPED" not in report_of_tests(with_unit_forced(python), isa, *own, *layouts)
