"""Builds the extension modules. Everything else about the package is in pyproject.toml."""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

UKERNELS = Path("acl_py/_ukernels")
ISA_MODULE = "acl_py._ukernels._isa"
OPENMP_MODULE = "acl_py.runtime._team"

# The compiler's target macro -> the folder of that architecture.
ARCHITECTURES = {"__x86_64__": "x86", "__aarch64__": "arm"}
# Folder -> ISA -> flags. An ISA's sources are <isa>.c and <isa>_*.c; other files get no flags.
ISA_FLAGS = {
    "x86": {"avx2": ["-mavx2", "-mfma"]},
    "arm": {},
}
# Unfused float arithmetic makes Dequantize give the same bits on every CPU.
COMMON_FLAGS = ["-O3", "-ffp-contract=off", "-fno-strict-aliasing", "-fvisibility=hidden"]
COMMON_FLAGS += [] if "-g" in os.environ.get("CFLAGS", "").split() else ["-g0"]
OPENMP_FLAGS = [(["-fopenmp"], ["-fopenmp"]), (["-Xpreprocessor", "-fopenmp"], ["-lomp"])]
OPENMP_PROGRAM = "#include <omp.h>\nint main(void) { return omp_get_max_threads() < 1; }\n"
JOBS = min(os.cpu_count() or 1, 8)


class BuildExtensions(build_ext):
    """Builds each ISA with its own flags, and uses OpenMP if the compiler has it."""

    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or JOBS

    def build_extensions(self) -> None:
        extensions = {extension.name: extension for extension in self.extensions}
        self.add_openmp(extensions[OPENMP_MODULE])
        self.add_ukernels(extensions[ISA_MODULE])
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

    def add_ukernels(self, extension: Extension) -> None:
        sources: dict[Path, list[str]] = {path: [] for path in UKERNELS.glob("portable/*.c")}
        built = []
        for macro, folder in ARCHITECTURES.items():
            if not self.accepts(f"#ifndef {macro}\n#error another architecture\n#endif\nint probe;\n", ["-w"]):
                continue
            sources.update({path: [] for path in UKERNELS.glob(f"{folder}/*.c")})
            for isa, flags in ISA_FLAGS[folder].items():
                own = [path for path in sources if path.stem.partition("_")[0] == isa]
                if self.accepts("int probe;\n", flags):
                    sources.update(dict.fromkeys(own, flags))
                    built.append(f"-DACL_HAVE_{isa.upper()}")
                else:
                    sources = {path: given for path, given in sources.items() if path not in own}
        sources.update(dict.fromkeys(UKERNELS.glob("*.c"), built))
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
        include_dirs=[str(UKERNELS), numpy.get_include()],
        depends=[str(UKERNELS / "ukernel.h")],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")],
        extra_compile_args=list(COMMON_FLAGS),
    )


if __name__ == "__main__":
    setup(
        cmdclass={"build_ext": BuildExtensions},
        ext_modules=cythonize(
            [extension_of(path) for path in sorted(Path("acl_py").rglob("*.pyx"))],
            build_dir="build/cython",
            nthreads=JOBS,
            compiler_directives={"language_level": 3, "cdivision": True, "freethreading_compatible": True},
        ),
    )
