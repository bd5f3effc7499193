"""The package, cross-built for AArch64, under qemu. Run by .ci/emulated."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from arm_machines import python_under, qemu
from builds import assert_harness_passes
from machines import assert_chooses_and_agrees, assert_core_tests_pass

# The ISAs for which each processor is the oldest here. It must choose the first.
CPUS = {"max": ["i8mm"], "neoverse-n1": ["dotprod"], "cortex-a53": ["neon", "portable"]}


@pytest.mark.parametrize("cpu", CPUS)
def test_every_kernel_matches_the_oracle(arm, cpu):
    assert_harness_passes([*qemu(cpu), arm.link_harness("-static")], CPUS[cpu])


@pytest.mark.parametrize("cpu", CPUS)
def test_the_best_isa_is_chosen_and_gives_the_same_bits(arm, cpu):
    assert_chooses_and_agrees(python_under(arm, qemu(cpu)), CPUS[cpu][0])


@pytest.mark.timeout(900)
def test_core_tests_pass_on_each_cpu(arm):
    # A process that starts while a script is being written holds it open, and then it cannot be run.
    pythons = [python_under(arm, qemu(cpu)) for cpu in CPUS]
    with ThreadPoolExecutor(len(CPUS)) as pool:
        list(pool.map(assert_core_tests_pass, pythons, [isas[0] for isas in CPUS.values()]))
