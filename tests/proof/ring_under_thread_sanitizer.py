"""Run by .ci/sanitizers: the ring's real code, as it is and with planted bugs, under ThreadSanitizer."""

import shutil
import subprocess
import sys
import sysconfig

from support import TESTS, require_program


def run_harness(folder, bug=None):
    runtime = folder / "acl_py" / "runtime"
    runtime.mkdir(parents=True)
    for source in (TESTS.parent / "acl_py" / "runtime").glob("*.pxd"):
        shutil.copy(source, runtime)
    for package in runtime, runtime.parent:
        (package / "__init__.py").touch()
    if bug:
        name, right, wrong = bug
        text = (runtime / name).read_text()
        assert right in text
        (runtime / name).write_text(text.replace(right, wrong))
    shutil.copy(TESTS / "proof" / "ring_harness.pyx", folder)
    subprocess.run([sys.executable, "-m", "cython", "-Xcdivision=True", "ring_harness.pyx"], cwd=folder, check=True)
    # The linker drops the module's unused Python half, so there is no libpython to link.
    flags = ["-O1", "-g1", "-fsanitize=thread", "-pthread", "-ffunction-sections", "-fdata-sections"]
    flags += ["-Wl,--gc-sections", f"-I{sysconfig.get_path('include')}", f"-I{TESTS.parent / 'acl_py' / 'runtime'}"]
    subprocess.run([require_program("gcc"), *flags, "ring_harness.c", "-o", "harness"], cwd=folder, check=True)
    return subprocess.run([*without_randomised_addresses(), folder / "harness"], capture_output=True, text=True)


def without_randomised_addresses():
    """Older ThreadSanitizers cannot start under the wide address randomisation of newer kernels."""
    prefix = [require_program("setarch"), "-R"]
    return prefix if subprocess.run([*prefix, "true"], capture_output=True).returncode == 0 else []


def test_the_ring_has_no_race(tmp_path):
    result = run_harness(tmp_path)
    assert (result.returncode, result.stdout, result.stderr) == (0, "finished\n", "")


def test_a_planted_race_is_reported(tmp_path):
    relaxed_load = "_posix.pxd", "__atomic_load_n(p, __ATOMIC_SEQ_CST)", "__atomic_load_n(p, __ATOMIC_RELAXED)"
    assert "ThreadSanitizer: data race" in run_harness(tmp_path, relaxed_load).stderr


def test_a_planted_protocol_error_is_reported(tmp_path):
    waits_too_little = "_ring.pxd", "_await(ring, index, RING_READY,", "_await(ring, index, RING_RESHAPING,"
    assert "a block was used out of turn" in run_harness(tmp_path, waits_too_little).stderr
