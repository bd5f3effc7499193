"""How the planner treats a unit that cores share."""

import numpy as np
import pytest
from unit_plans import plan_of

import acl_py
from acl_py._engine._matrix_unit import count_units, describe_unit, start_over
from acl_py._inspect import plans_for


@pytest.mark.parametrize(
    ("cpus", "l2_sharers", "l3_sharers", "units"),
    [(10, 4, 1, 2), (14, 5, 1, 2), (16, 1, 8, 2), (8, 1, 1, 1), (2, 4, 1, 1)],
)
def test_a_unit_is_counted_for_each_shared_cache(cpus, l2_sharers, l3_sharers, units):
    assert count_units(cpus, l2_sharers, l3_sharers) == units


@pytest.mark.parametrize(
    ("units", "asked", "method", "hired"),
    [(1, 1, "sme", 1), (1, 6, "sme", 2), (2, 6, "sme", 4), (1, 7, "sme-dotprod", 7)],
)
def test_few_threads_use_the_units_and_many_their_own_vectors(units, asked, method, hired):
    start_over(units=units)
    plan = plan_of(2048, 1024, 1024, threads=asked)
    assert (plan.method, plan.threads) == (method, hired)
    assert describe_unit()[0].endswith(f"share {units}")


def test_threads_on_one_unit_are_expected_to_wait_for_each_other():
    a, b = np.zeros((2048, 4096), np.int8), acl_py.pack(np.zeros((4096, 256), np.int8))
    seconds = {}
    for units in 1, 4:
        start_over(units=units)
        [plan] = plans_for([4], acl_py.matmul, a, b)
        seconds[units] = plan.seconds
    assert seconds[1] > 2 * seconds[4]
