import os

import numpy as np
import pytest

import acl_py
from acl_py._ukernels._isa import select_isa


@pytest.fixture(params=[acl_py.current_isa()] if os.environ.get("ACL_PY_ISA") else acl_py.available_isas())
def isa(request):
    """Runs the test once on each ISA of this machine, or only on the one that ACL_PY_ISA forces."""
    before = acl_py.current_isa()
    select_isa(request.param)
    assert acl_py.current_isa() == request.param
    yield request.param
    select_isa(before)


@pytest.fixture
def rng():
    return np.random.default_rng(2026)
