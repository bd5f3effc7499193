"""The checks that the whole package must pass on each emulated machine."""

import functools
import re
import sys

from builds import HERE, ROOT, run

# The first are those of the integer kernels. The rest of the core is mostly float kernels and vector loops.
INTEGER_NAMES = ["test_matmul.py", "test_pack.py", "test_fused_stages.py", "operators/test_cache.py"]
INTEGER_TESTS = [ROOT / "tests" / name for name in INTEGER_NAMES]
CORE_TESTS = [*INTEGER_TESTS, *(ROOT / "tests" / f"test_{name}.py" for name in ["gemm", "stages", "small_cases"])]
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


def assert_core_tests_pass(python, isa, files=CORE_TESTS):
    """Runs those that depend on the ISA. The machine's slower ISAs are left to the machines that choose them."""
    assert re.search(rf"\[{isa}\b.*\] PASSED", report_of_tests(python, isa, "-k", isa, *files))


def with_unit_forced(python):
    return functools.partial(python, HERE / "with_unit_forced.py")


def assert_unit_tests_pass(python, isa):
    """Runs the tests that are written for the unit, and the layout test of each function that reaches it."""
    own = [HERE / "inside" / "any_unit.py", HERE / "inside" / f"on_{isa}.py"]
    layouts = [f"{LAYOUT_TEST}[{isa}-{case}]" for case in LAYOUT_CASES]
    assert "SKIPPED" not in report_of_tests(with_unit_forced(python), isa, *own, *layouts)
