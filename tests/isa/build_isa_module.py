"""Builds only the module that links the micro-kernels, by setup.py's own rules. Run from the project's root."""

import runpy
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Distribution

rules = runpy.run_path("setup.py")
folder = Path(sys.argv[1])
extension = rules["extension_of"](rules["UKERNELS"] / "_isa.pyx")
modules = cythonize([extension], build_dir=str(folder / "cython"), language_level=3, quiet=True)
command = rules["BuildExtensions"](Distribution({"ext_modules": modules}))
command.build_lib, command.build_temp = str(folder / "lib"), str(folder / "objects")
command.ensure_finalized()
command.run()
