import os
import signal

import numpy as np
import pytest

import acl_py
from acl_py._inspect import select_isa, set_cache_sizes


def pytest_addoption(parser):
    parser.addoption("--huge", action="store_true", help="also run the tests beyond 2^31 elements, as CI does")
    parser.addoption("--examples", type=int, default=150, help="how many examples each property test tries")


def pytest_configure(config):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored
    config.addinivalue_line("markers", "huge: takes gigabytes, so runs only in CI or with --huge")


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
