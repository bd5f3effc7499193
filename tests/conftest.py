import os
import signal
from pathlib import Path

import numpy as np
import pytest
from kinds import KINDS, kind_of, kinds_selected_by

import acl_py
from acl_py._inspect import select_isa, set_cache_sizes

TESTS = Path(__file__).resolve().parent


def pytest_addoption(parser):
    parser.addoption("--huge", action="store_true", help="also run the tests beyond 2^31 elements, as CI does")
    parser.addoption("--examples", type=int, default=150, help="how many examples each property test tries")


def pytest_configure(config):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored
    config.addinivalue_line("markers", "huge: takes gigabytes, so runs only in CI or with --huge")
    config.addinivalue_line("markers", "needs_extra: imports an optional package, so the sanitizers leave it out")
    config.addinivalue_line("markers", "wheel: also runs on the installed wheel, which has an OpenMP of its own")
    config.addinivalue_line("markers", "llvm: also runs with LLVM's OpenMP runtime")
    config.addinivalue_line("markers", "serial: also runs on a build without OpenMP")
    for kind, (description, _) in KINDS.items():
        config.addinivalue_line("markers", f"{kind}: tests {description}")


def pytest_ignore_collect(collection_path, config):
    path = collection_path.resolve()
    if path.match("test_*.py") and path.is_relative_to(TESTS):
        return kind_of(path.relative_to(TESTS)) not in kinds_selected_by(config.getoption("markexpr")) or None
    return None


def pytest_itemcollected(item):
    path = item.path.resolve().relative_to(TESTS)
    item.add_marker(kind_of(path))
    if path.parts[0] == "runtime":
        item.add_marker("serial")


def pytest_runtest_setup(item):
    if item.get_closest_marker("huge") and not (os.environ.get("CI") or item.config.getoption("--huge")):
        pytest.skip("runs in CI or with --huge")


@pytest.fixture(params=[acl_py.current_isa()] if os.environ.get("ACL_PY_ISA") else acl_py.available_isas())
def isa(request):
    """Runs the test once on each ISA of this machine, or only on the one that ACL_PY_ISA forces."""
    before = acl_py.current_isa()
    select_isa(request.param)
    assert acl_py.current_isa() == request.param
    yield request.param
    select_isa(before)


CACHES = {"small": (16 << 10, 128 << 10), "large": (128 << 10, 4 << 20), "typical": (32 << 10, 1 << 20)}


@pytest.fixture(autouse=True)
def caches(request):
    """Plans follow the cache sizes, so no test leaves those to the machine."""
    before = set_cache_sizes(*CACHES[getattr(request, "param", "typical")])
    yield
    set_cache_sizes(*before)


@pytest.fixture
def rng():
    return np.random.default_rng(2026)
