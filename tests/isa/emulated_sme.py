"""The machine code of SME, under qemu 10. Run by .ci/emulated.

Debian 12's qemu gets SME's integer products wrong.
"""

import functools
import os
import re
import signal
from pathlib import Path

import pytest
from arm_machines import python_under
from builds import assert_harness_passes, run
from machines import assert_chooses_and_agrees, assert_unit_tests_pass, with_unit_forced
from planting import Bug, assert_caught, objects_with

FLAGS = ["-march=armv8.2-a+dotprod"]
BUGS = {
    "wrong sign": Bug("smopa za3.s", "usmopa za3.s", "sme at"),
    "touches a missing panel": Bug("pfalse p1.b", "nop", -signal.SIGSEGV),
    "NEON in streaming mode": Bug("mov x13, 16", r"mov x13, 16\n movi v4.4s, 0", -signal.SIGILL),
    "takes the caller's ZA": Bug("modes == 0 && ", "", "the caller's ZA"),
    "leaves the flags set": Bug("msr fpsr, x14", "nop", "floating-point flags"),
}
# All that may run in streaming mode: SME, the SVE that it needs, and instructions on general registers.
STREAMING = {"smopa", "zero", "ld1b", "ld1w", "st1w", "ptrue", "pfalse", "mov", "add", "subs", "cmp", "cbz", "b"}
NEON_REGISTER = re.compile(r"\b[vqdshb]\d+\b")
SVE = re.compile(r"\b[zp]\d+\b|\bza|\b(cnt[bhwd]|rdvl|add[vp]l|(sq|uq)?(inc|dec)[bhwd]|setffr|cterm\w+)\b")

REPORT = """
import numpy as np, acl_py
from acl_py._inspect import traced
a = np.random.default_rng(0).integers(-128, 128, (90, 90), np.int8)
result, [plan], _ = traced(acl_py.matmul, a, a, threads=1)
assert np.array_equal(result, a.astype(int) @ a)
print(plan.method)
acl_py.show_config()
"""


def qemu(vector_bytes=64):
    """Without FA64, NEON is illegal in streaming mode, as on Apple's cores."""
    program = Path(os.environ["ACL_PY_QEMU_10"]) / "bin" / "qemu-execve-aarch64"
    return [str(program), "-cpu", f"max,pauth=off,sme_fa64=off,sme-default-vector-length={vector_bytes}"]


@pytest.fixture(scope="module")
def python(arm):
    return functools.partial(python_under(arm, qemu()), ACL_PY_ISA="sme")


def misplaced_instructions(objects):
    """Return the SVE outside streaming mode and the NEON inside, and how many outer products there are.

    qemu cannot be a processor with SME but no SVE, so only the disassembly can tell."""
    listing = run(
        "llvm-objdump-19", "-d", "--no-show-raw-insn", "--no-leading-addr", "--mattr=+sme,+sve2,+i8mm", *objects
    )
    misplaced, products, is_streaming = [], 0, False
    for line in re.findall(r"^ *\t(\w[^<\n]*)", listing, re.MULTILINE):
        name = re.match(r"\w+", line)[0]
        products += name == "smopa"
        if name in ("smstart", "smstop"):
            is_streaming = name == "smstart"
        elif (name not in STREAMING or NEON_REGISTER.search(line)) if is_streaming else SVE.search(line):
            misplaced.append(line)
    return misplaced, products


@pytest.mark.parametrize("compiler", ["arm", "arm_by_clang"])
def test_the_kernels_match_the_oracle_and_keep_to_their_modes(request, compiler):
    build = request.getfixturevalue(compiler)
    assert misplaced_instructions(build.ukernel_objects()) == ([], 6)
    assert_harness_passes([*qemu(), build.link_harness("-static")], ["sme"])


@pytest.mark.parametrize(("right", "wrong"), [("mrs x14, fpsr", "cntw x14"), ("mov x13, 16", "fmov x13, d0")])
def test_a_misplaced_instruction_would_be_seen(arm, tmp_path, right, wrong):
    objects_with(Bug(right, wrong, ""), arm, "arm/sme.c", FLAGS, tmp_path)
    misplaced, _ = misplaced_instructions([tmp_path / "sme.o"])
    assert [line.split() for line in misplaced] == [wrong.split()]


@pytest.mark.parametrize("bug", BUGS.values(), ids=BUGS)
def test_a_planted_bug_is_caught(arm, tmp_path, bug):
    harness = arm.link_harness("-static", objects=objects_with(bug, arm, "arm/sme.c", FLAGS, tmp_path))
    assert_caught(bug, [*qemu(), harness, "sme"])


def test_whole_models_have_the_same_bits(python):
    assert_chooses_and_agrees(with_unit_forced(python), "sme")


def test_layouts_and_the_plans(python):
    assert_unit_tests_pass(python, "sme")


def test_unnamed_it_is_not_chosen_and_info_says_why(arm):
    printed = python_under(arm, qemu())("-c", REPORT)
    assert printed.startswith("i8mm\n") and "(available: i8mm," in printed
    assert "not sme: this CPU has it, but it has never run on hardware, so only ACL_PY_ISA=sme chooses it" in printed


@pytest.mark.parametrize(
    ("vector_bytes", "method", "outcome"),
    [
        (64, "sme", "takes large products"),
        (32, "sme-dotprod", "gives way to sme-dotprod: its vectors are not 512 bits"),
    ],
)
def test_named_it_takes_only_its_own_vector_length(arm, vector_bytes, method, outcome):
    printed = python_under(arm, qemu(vector_bytes))("-c", REPORT, ACL_PY_ISA="sme")
    assert printed.startswith(f"{method}\n") and f"sme {outcome}" in printed
