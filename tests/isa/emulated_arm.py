"""The package, cross-built for AArch64, under qemu. Run by .ci/emulated."""

import pytest
from arm_machines import python_under, qemu
from builds import assert_harness_passes
from machines import CORE_TESTS, INTEGER_TESTS, assert_chooses_and_agrees, assert_core_tests_pass

# The ISAs for which each processor is the oldest here. It must choose the first.
CPUS = {"max": ["i8mm"], "neoverse-n1": ["dotprod"], "cortex-a53": ["neon", "portable"]}


@pytest.mark.parametrize("cpu", CPUS)
def test_every_kernel_matches_the_oracle(arm, cpu):
    assert_harness_passes([*qemu(cpu), arm.link_harness("-static")], CPUS[cpu])


@pytest.mark.parametrize("cpu", CPUS)
def test_the_best_isa_is_chosen_and_gives_the_same_bits(arm, cpu):
    assert_chooses_and_agrees(python_under(arm, qemu(cpu)), CPUS[cpu][0])


@pytest.mark.timeout(900)
@pytest.mark.parametrize("cpu", CPUS)
def test_core_tests_pass(arm, cpu):
    """The ISAs share their float kernel and vector loops, so only the oldest runs those tests."""
    isa = CPUS[cpu][0]
    assert_core_tests_pass(python_under(arm, qemu(cpu)), isa, CORE_TESTS if isa == "neon" else INTEGER_TESTS)
