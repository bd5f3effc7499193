"""Run by .ci/sanitizers: its build really does catch a bad access in the library."""

from support import run_python


def test_a_planted_overread_is_reported():
    code = """
        import numpy as np, acl_py
        a = np.lib.stride_tricks.as_strided(np.ones(64 * 64, np.uint8), (64, 64), (65, 1))
        acl_py.matmul(a, np.ones((64, 64), np.int8))
    """
    report = run_python(code, check=False).stderr
    assert "AddressSanitizer: " in report
    assert "_ukernels" in report
