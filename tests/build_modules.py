"""build_modules.py LIB OBJECTS SOURCE...: builds only these modules, by setup.py's own rules, from the current folder.

Cython's output suits every compiler, so it is shared with the other builds there.
"""

import runpy
import sys
from pathlib import Path

from setuptools import Distribution

rules = runpy.run_path(str(Path(__file__).parents[1] / "setup.py"))
lib, objects, *sources = sys.argv[1:]
modules = [rules["extension_of"](Path(source)) for source in sources]
command = rules["BuildExtensions"](Distribution({"ext_modules": modules}))
command.build_lib, command.build_temp, command.force = lib, objects, True
command.ensure_finalized()
command.run()
