"""These files run on an emulated machine whose ISA has a matrix unit, and under with_unit_forced.py."""

import pytest

from acl_py._engine._matrix_unit import start_over


@pytest.fixture(autouse=True)
def forced_again():
    yield
    start_over(is_forced=True)
