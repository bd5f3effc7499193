"""Builds the extension modules. Everything else about the package is in pyproject.toml."""

import os
import platform
import re
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError, PlatformError

UKERNELS = Path("acl_py/_ukernels")
RUNTIME = Path("acl_py/runtime")
ISA_MODULE = "acl_py._ukernels._isa"
OPENMP_MODULE = "acl_py.runtime._team"


class Isa(NamedTuple):
    """Its sources are <name>.c and <name>_*.c in its architecture's folder; other files get no flags."""

    flags: str
    vector: str
    probe: str  # uses the newest instruction on *v, so that an old header or assembler fails
    borrows_from: str = ""  # an earlier ISA, without whose kernels it cannot be built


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
    "amx": Isa("-mavx2", "__m256i", '({ __asm__("tdpbssd %tmm2, %tmm1, %tmm0"); *v; })', "avx512vnni"),
}
ARM_ISAS = {
    "neon": Isa("", "int8x16_t", "vpaddq_s8(v[1], v[2])"),
    "dotprod": Isa("-march=armv8.2-a+dotprod", "int8x16_t", "vdotq_laneq_s32((int32x4_t)*v, v[1], v[2], 3)"),
    "i8mm": Isa("-march=armv8.2-a+i8mm", "int8x16_t", "vmmlaq_s32((int32x4_t)*v, v[1], v[2])"),
    # Only the assembler is told of SME. A compiler that knew might use SVE outside streaming mode.
    "sme": Isa(
        "-march=armv8.2-a+dotprod",
        "int8x16_t",
        r'({ __asm__(".arch_extension sme\n rdsvl x9, 1\n pfalse p1.b"); vdotq_s32((int32x4_t)*v, v[1], v[2]); })',
        "i8mm",
    ),
}
ARCHITECTURES = {
    "x86": Architecture("__x86_64__", "immintrin.h", X86_ISAS),
    "arm": Architecture("__aarch64__", "arm_neon.h", ARM_ISAS),
}
CFLAGS = os.environ.get("CFLAGS", "").split()
# Unfused float arithmetic makes Dequantize give the same bits on every CPU.
COMMON_FLAGS = ["-O3", "-ffp-contract=off", "-fno-strict-aliasing", "-fvisibility=hidden"]
COMMON_FLAGS += [] if "-g" in CFLAGS else ["-g0"]
# CFLAGS=-O0 or -O1 makes a quick build. It leaves the micro-kernels optimised, as their assembly needs.
IS_QUICK = bool({"-O0", "-O1", "-Og"} & set(CFLAGS))
# setuptools passes neither Python's flags nor the user's to MinGW.
MINGW_FLAGS = ["-fwrapv", "-DNDEBUG", "-DMS_WIN64=", *CFLAGS]
# gcc spills AVX registers to a stack that it cannot align on Windows.
MINGW_GCC_AVX_FLAG = "-Wa,-muse-unaligned-vector-move"
NEEDS_MINGW = (
    "acl_py cannot be built with Microsoft's compiler. Install a wheel of it, or put the gcc of MinGW-w64 on PATH "
    "(MSYS2 and conda-forge have it), or name MinGW-w64's gcc or clang in the environment variable CC."
)
OPENMP_PROGRAM = "#include <omp.h>\nint main(void) { return omp_get_max_threads() < 1; }\n"
DIRECTIVES = {"language_level": 3, "cdivision": True, "freethreading_compatible": True}
JOBS = min(os.cpu_count() or 1, 8)


def openmp_flags() -> list[tuple[list[str], list[str]]]:
    """The flags to compile and to link with, in the order to try. Apple's clang comes without the library."""
    bare = ["-Xpreprocessor", "-fopenmp"]
    brews = filter(None, [os.environ.get("HOMEBREW_PREFIX"), "/opt/homebrew", "/usr/local"])
    prefixes = filter(None, [sys.prefix, os.environ.get("CONDA_PREFIX"), *(f"{brew}/opt/libomp" for brew in brews)])
    found = [prefix for prefix in prefixes if Path(prefix, "include/omp.h").exists()]
    elsewhere = [([*bare, f"-I{at}/include"], [f"-L{at}/lib", f"-Wl,-rpath,{at}/lib", "-lomp"]) for at in found]
    return [(["-fopenmp"], ["-fopenmp"]), (bare, ["-lomp"]), *elsewhere]


def mac_architecture() -> str:
    return "x86_64" if platform.machine() == "x86_64" else "arm64"


def for_one_architecture(command: list[str]) -> list[str]:
    """A universal2 Python asks for two at once, but each has micro-kernels and flags of its own."""
    places = [index for index, word in enumerate(command) if word == "-arch"]
    if len({command[index + 1] for index in places}) < 2:
        return command
    os.environ["ARCHFLAGS"] = f"-arch {mac_architecture()}"  # setuptools reads it again for each file
    return [mac_architecture() if index - 1 in places else word for index, word in enumerate(command)]


class BuildWheel(bdist_wheel):
    """Names the one architecture that was built."""

    def get_tag(self) -> tuple[str, str, str]:
        python, abi, system = super().get_tag()
        system = system.replace("universal2", mac_architecture())
        return python, abi, re.sub(r"macosx_10_\d+_arm64", "macosx_11_0_arm64", system)


class BuildExtensions(build_ext):
    """Builds each ISA with its own flags, and uses OpenMP if the compiler has it."""

    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or JOBS

    def run(self) -> None:
        if sys.platform == "win32":
            compiler = os.environ.get("CC", "gcc").split()[0]
            if self.compiler == "msvc" or Path(compiler).stem in ("cl", "clang-cl") or not shutil.which(compiler):
                raise PlatformError(NEEDS_MINGW)
            self.compiler = "mingw32"
        self.translate()
        super().run()

    def translate(self) -> None:
        """Not before now, since an sdist and the package's metadata need no C."""
        options = {"build_dir": "build/cython", "nthreads": JOBS, "cache": os.environ.get("CYTHON_CACHE_DIR")}
        in_c = {module.name: module for module in cythonize(self.extensions, compiler_directives=DIRECTIVES, **options)}
        for extension in self.extensions:
            extension.sources, extension.depends = in_c[extension.name].sources, in_c[extension.name].depends

    @property
    def is_for_windows(self) -> bool:
        return bool(self.compiler.compiler_type == "mingw32")

    def build_extensions(self) -> None:
        for command in "compiler", "compiler_so", "linker_so", "linker_exe":
            self.compiler.set_executable(command, for_one_architecture(getattr(self.compiler, command)))
        if self.is_for_windows:
            self.compiler.compiler_so += MINGW_FLAGS
        for extension in self.extensions:
            if self.is_for_windows:
                extension.libraries += ["synchronization"]
                extension.extra_link_args += ["-static"]  # users lack the DLLs of MinGW's own libraries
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
        for flags, link_flags in openmp_flags():
            if self.accepts(OPENMP_PROGRAM, flags, link_flags):
                extension.extra_compile_args += flags
                extension.extra_link_args += link_flags
                return
        print("warning: this compiler has no OpenMP, so acl_py will run on one thread", file=sys.stderr)

    def defines(self, macro: str) -> bool:
        return self.accepts(f"#ifndef {macro}\n#error another architecture or compiler\n#endif\nint probe;\n", ["-w"])

    def can_build(self, isa: Isa, header: str) -> bool:
        program = f"#include <{header}>\nvoid probe({isa.vector} *v) {{ *v = ({isa.vector}){isa.probe}; }}\n"
        return self.accepts(program, [*isa.flags.split(), "-Werror=implicit-function-declaration"])

    def ukernel_sources(self) -> dict[Path, list[str]]:
        """Map each C file that this compiler can build to its own flags."""
        sources: dict[Path, list[str]] = {path: [] for path in UKERNELS.glob("portable/*.c")}
        tables = []
        spills_unaligned = self.is_for_windows and not self.defines("__clang__")
        for folder, (macro, header, isas) in ARCHITECTURES.items():
            if not self.defines(macro):
                continue
            sources.update({path: [] for path in UKERNELS.glob(f"{folder}/*.c")})
            for name, isa in isas.items():
                own = [path for path in sources if path.stem.partition("_")[0] == name]
                if spills_unaligned:
                    isa = isa._replace(flags=f"{isa.flags} {MINGW_GCC_AVX_FLAG}")
                has_lender = f"-DACL_ISA_{isa.borrows_from.upper()}=NULL" not in tables
                if has_lender and self.can_build(isa, header):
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


if __name__ == "__main__":
    setup(
        cmdclass={"build_ext": BuildExtensions, "bdist_wheel": BuildWheel},
        ext_modules=[extension_of(path) for path in sorted(Path("acl_py").rglob("*.pyx"))],
    )
