"""Builds the extension modules. Everything else about the package is in pyproject.toml."""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

UKERNELS = Path("acl_py/_ukernels")
RUNTIME = Path("acl_py/runtime")
ISA_MODULE = "acl_py._ukernels._isa"
OPENMP_MODULE = "acl_py.runtime._team"


class Isa(NamedTuple):
    """Its sources are <name>.c and <name>_*.c in its architecture's folder; other files get no flags."""

    flags: str
    vector: str
    probe: str  # uses the newest instruction on *v, so that an old header or assembler fails


class Architecture(NamedTuple):
    macro: str
    header: str
    isas: dict[str, Isa]


X86_ISAS = {
    "avx2": Isa("-mavx2 -mfma -mf16c", "__m256i", "_mm256_madd_epi16(v[1], v[2])"),
    "avxvnni": Isa("-mavx2 -mfma -mf16c -mavxvnni", "__m256i", "_mm256_dpbusd_avx_epi32(*v, v[1], v[2])"),
    "avx512vnni": Isa(
        "-mavx2 -mfma -mf16c -mavx512f -mavx512dq -mavx512bw -mavx512vl -mavx512vnni",
        "__m512i",
        "_mm512_dpbusd_epi32(*v, v[1], v[2])",
    ),
}
ARM_ISAS = {
    "neon": Isa("", "int8x16_t", "vpaddq_s8(v[1], v[2])"),
    "dotprod": Isa("-march=armv8.2-a+dotprod", "int8x16_t", "vdotq_laneq_s32((int32x4_t)*v, v[1], v[2], 3)"),
    "i8mm": Isa("-march=armv8.2-a+i8mm", "int8x16_t", "vmmlaq_s32((int32x4_t)*v, v[1], v[2])"),
}
ARCHITECTURES = {
    "x86": Architecture("__x86_64__", "immintrin.h", X86_ISAS),
    "arm": Architecture("__aarch64__", "arm_neon.h", ARM_ISAS),
}
# Unfused float arithmetic makes Dequantize give the same bits on every CPU.
COMMON_FLAGS = ["-O3", "-ffp-contract=off", "-fno-strict-aliasing", "-fvisibility=hidden"]
COMMON_FLAGS += [] if "-g" in os.environ.get("CFLAGS", "").split() else ["-g0"]
# CFLAGS=-O0 or -O1 makes a quick build. It leaves the micro-kernels optimised, as their assembly needs.
IS_QUICK = bool({"-O0", "-O1", "-Og"} & set(os.environ.get("CFLAGS", "").split()))
OPENMP_FLAGS = [(["-fopenmp"], ["-fopenmp"]), (["-Xpreprocessor", "-fopenmp"], ["-lomp"])]
OPENMP_PROGRAM = "#include <omp.h>\nint main(void) { return omp_get_max_threads() < 1; }\n"
JOBS = min(os.cpu_count() or 1, 8)


class BuildExtensions(build_ext):
    """Builds each ISA with its own flags, and uses OpenMP if the compiler has it."""

    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or JOBS

    def build_extensions(self) -> None:
        for extension in self.extensions:
            if extension.name == OPENMP_MODULE:
                self.add_openmp(extension)
            elif extension.name == ISA_MODULE:
                self.add_ukernels(extension)
        super().build_extensions()

    def accepts(self, program: str, flags: list[str], link_flags: list[str] | None = None) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.c")
            source.write_text(program)
            try:
                objects = self.compiler.compile([str(source)], folder, extra_postargs=flags)
                if link_flags is not None:
                    self.compiler.link_executable(objects, "probe", folder, extra_postargs=link_flags)
            except (CompileError, LinkError):
                return False
        return True

    def add_openmp(self, extension: Extension) -> None:
        for flags, link_flags in OPENMP_FLAGS:
            if self.accepts(OPENMP_PROGRAM, flags, link_flags):
                extension.extra_compile_args += flags
                extension.extra_link_args += link_flags
                return
        print("warning: this compiler has no OpenMP, so acl_py will run on one thread", file=sys.stderr)

    def can_build(self, isa: Isa, header: str) -> bool:
        program = f"#include <{header}>\nvoid probe({isa.vector} *v) {{ *v = ({isa.vector}){isa.probe}; }}\n"
        return self.accepts(program, [*isa.flags.split(), "-Werror=implicit-function-declaration"])

    def ukernel_sources(self) -> dict[Path, list[str]]:
        """Map each C file that this compiler can build to its own flags."""
        sources: dict[Path, list[str]] = {path: [] for path in UKERNELS.glob("portable/*.c")}
        tables = []
        for folder, (macro, header, isas) in ARCHITECTURES.items():
            if not self.accepts(f"#ifndef {macro}\n#error another architecture\n#endif\nint probe;\n", ["-w"]):
                continue
            sources.update({path: [] for path in UKERNELS.glob(f"{folder}/*.c")})
            for name, isa in isas.items():
                own = [path for path in sources if path.stem.partition("_")[0] == name]
                if self.can_build(isa, header):
                    sources.update(dict.fromkeys(own, isa.flags.split()))
                    tables.append(f"-DACL_ISA_{name.upper()}=&acl_isa_{name}")
                else:
                    print(f"warning: this compiler cannot build the {name} kernels", file=sys.stderr)
                    sources = {path: flags for path, flags in sources.items() if path not in own}
                    tables.append(f"-DACL_ISA_{name.upper()}=NULL")
        return sources | dict.fromkeys(UKERNELS.glob("*.c"), tables)

    def add_ukernels(self, extension: Extension) -> None:
        sources = self.ukernel_sources()
        newest_header = max(path.stat().st_mtime for path in UKERNELS.rglob("*.h"))

        def compile_one(path: Path) -> str:
            target = Path(self.compiler.object_filenames([str(path)], output_dir=self.build_temp)[0])
            changed = max(path.stat().st_mtime, newest_header, Path(__file__).stat().st_mtime)
            if self.force or not target.exists() or target.stat().st_mtime < changed:
                flags = COMMON_FLAGS + sources[path]
                self.compiler.compile([str(path)], self.build_temp, extra_postargs=flags)
            return str(target)

        with ThreadPoolExecutor(JOBS) as pool:
            extension.extra_objects = list(pool.map(compile_one, sorted(sources)))
        extension.depends += extension.extra_objects


def extension_of(path: Path) -> Extension:
    return Extension(
        ".".join(path.with_suffix("").parts),
        [str(path)],
        include_dirs=[str(UKERNELS), str(RUNTIME), numpy.get_include()],
        depends=[str(UKERNELS / "ukernel.h"), *map(str, RUNTIME.rglob("*.h"))],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")],
        extra_compile_args=[flag for flag in COMMON_FLAGS if not (IS_QUICK and flag == "-O3")],
    )


def translated(modules: list[Extension]) -> list[Extension]:
    directives = {"language_level": 3, "cdivision": True, "freethreading_compatible": True}
    return list(cythonize(modules, build_dir="build/cython", nthreads=JOBS, compiler_directives=directives))


def extensions() -> list[Extension]:
    modules = [extension_of(path) for path in sorted(Path("acl_py").rglob("*.pyx"))]
    if sys.argv[1:] == ["egg_info"] or sys.argv[1:3] == ["sdist", "--formats"]:
        return modules  # how a front end asks for an sdist, which holds no generated C
    return translated(modules)


if __name__ == "__main__":
    setup(cmdclass={"build_ext": BuildExtensions}, ext_modules=extensions())
