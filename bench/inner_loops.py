"""Reads the compiled inner loops of the kernels that cannot be timed without their hardware.

Fails if any multiply loop of a kernel keeps a vector on the stack, or if llvm-mca puts the loop of
the full tile below 85% of the rate of a matching core's multiply units.

    python bench/inner_loops.py [--compiler gcc|clang-19] [--mca llvm-mca-19] [--show]
"""

import argparse
import re
import runpy
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
SETUP = runpy.run_path(str(ROOT / "setup.py"))
TRIPLES = {"arm": "aarch64-linux-gnu", "x86": "x86_64-linux-gnu"}
TARGET = 0.85
ITERATIONS = 200

LABEL = re.compile(r"(\.L\w+):")
# A vector register and a stack address in one instruction, in either architecture's syntax.
SPILL = re.compile(r"(?=.*\(%rsp)(?=.*%[xyz]mm)|(ld|st)\w+\s+\{?\s*[qdv]\d+.*\[sp")


class Kernel(NamedTuple):
    source: str
    multiply: str  # matches the mnemonic that does the multiplying
    cores: tuple[str, ...]
    others: tuple[str, ...] = ()  # cores that the tile was not shaped for: reported, but held to no target

    @property
    def folder(self) -> str:
        return Path(self.source).parent.name


KERNELS = [
    Kernel("arm/neon_widening.c", r"smull2?\b", ("cortex-a72",), ("cortex-a53",)),
    Kernel("arm/neon_float.c", r"fmla\b", ("neoverse-n1", "neoverse-v2")),
    Kernel("arm/dotprod.c", r"sdot\b", ("neoverse-n1", "neoverse-v2"), ("cortex-a55",)),
    Kernel("arm/i8mm.c", r"smmla\b", ("neoverse-n2", "neoverse-v1", "neoverse-v2")),
    Kernel("x86/avxvnni.c", r"(\{vex\}\s+)?vpdpbusd\b", ("alderlake",)),
    Kernel("x86/avx512vnni_integer.c", r"vpdpbusd\b", ("icelake-server", "sapphirerapids"), ("znver4",)),
    Kernel("x86/avx512vnni_float.c", r"vfmadd\d+ps\b", ("icelake-server", "sapphirerapids"), ("znver4",)),
]


def assembly_of(kernel: Kernel, compiler: str) -> str:
    triple = TRIPLES[kernel.folder]
    command = [compiler, f"--target={triple}"] if "clang" in compiler else [f"{triple}-{compiler}"]
    isa = SETUP["ARCHITECTURES"][kernel.folder].isas[Path(kernel.source).stem.partition("_")[0]]
    # Python's own build flags add -fwrapv.
    command += [*SETUP["COMMON_FLAGS"], *isa.flags.split(), "-fwrapv", "-fPIC", "-fomit-frame-pointer", "-S", "-o-"]
    return subprocess.check_output([*command, ROOT / SETUP["UKERNELS"] / kernel.source], text=True)


def innermost_loops(assembly: str) -> Iterator[list[str]]:
    """Yield each run of instructions from a label to a branch back to it."""
    label, body = None, []
    for raw in assembly.splitlines():
        line = re.sub(r"//.*|#\s.*", "", raw).strip()
        if match := LABEL.match(line):
            label, body = match[1], [line]
        elif line and not line.startswith("."):
            body.append(line)
            if line.split()[-1] == label:
                yield list(body)


def multiplies_in(loop: list[str], kernel: Kernel) -> list[str]:
    return [line for line in loop if re.match(kernel.multiply, line)]


def simulate(lines: list[str], figure: str, kernel: Kernel, core: str, mca: str) -> float:
    command = [mca, f"-mtriple={TRIPLES[kernel.folder]}", f"-mcpu={core}", f"-iterations={ITERATIONS}"]
    report = subprocess.check_output(command, input="\n".join(lines), text=True)
    return float(report.partition(f"{figure}:")[2].split()[0])


def report(kernel: Kernel, assembly: str, mca: str, show: bool) -> bool:
    """Print a row for each core, and return whether the kernel meets the target."""
    loops = [loop for loop in innermost_loops(assembly) if multiplies_in(loop, kernel)]
    spills = [line for loop in loops for line in loop if SPILL.match(line)]
    main_loop = max(loops, key=lambda loop: len(multiplies_in(loop, kernel)))
    multiplies = multiplies_in(main_loop, kernel)
    shares = {}
    for core in kernel.cores + kernel.others:
        cycles = simulate(main_loop, "Total Cycles", kernel, core, mca) / ITERATIONS
        # Register operands only, so that the bound is the multiply units' and not the load units'.
        alone = [next(line for line in multiplies if "(" not in line)] * len(multiplies)
        bound = simulate(alone, "Block RThroughput", kernel, core, mca)
        shares[core] = bound / cycles
        cells = [kernel.source, core, len(multiplies), len(main_loop) - 1, f"{cycles:.1f}", f"{shares[core]:.0%}"]
        print("|", " | ".join(map(str, cells)), f"| {len(spills)} in {len(loops)} loops |")
    if show:
        print(*main_loop, "spills:", *spills, sep="\n")
    return not spills and all(shares[core] >= TARGET for core in kernel.cores)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--compiler", default="gcc", help="gcc, which needs the cross compiler too, or a clang")
    parser.add_argument("--mca", default="llvm-mca-19", help="version 19 or later knows all the cores")
    parser.add_argument("--show", action="store_true", help="print each main loop and the spills")
    parser.add_argument("only", nargs="?", default="", help="part of a source file's name")
    options = parser.parse_args()
    kernels = [kernel for kernel in KERNELS if options.only in kernel.source]
    if not kernels:
        parser.error(f"no kernel matches {options.only!r}")
    print("| kernel | core | multiplies | instructions | cycles | of the multiply rate | spills |")
    print("| --- " * 7 + "|")
    with ThreadPoolExecutor(SETUP["JOBS"]) as pool:
        assemblies = pool.map(lambda kernel: assembly_of(kernel, options.compiler), kernels)
        met = [report(*pair, options.mca, options.show) for pair in zip(kernels, assemblies, strict=True)]
    missed = [kernel.source for kernel, ok in zip(kernels, met, strict=True) if not ok]
    if missed:
        print("below the target:", *missed, file=sys.stderr)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
