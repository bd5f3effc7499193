"""Like `python SCRIPT ...` or `python -m MODULE ...`, but the matrix unit takes every shape that it can.

A unit that fails its trial gives way to the vector kernels, which would pass any test. So that is an error here.
"""

import runpy
import sys

from acl_py._engine._matrix_unit import describe_unit, start_over, try_unit

start_over(is_forced=True)
try_unit()
assert "is forced" in describe_unit()[0], describe_unit()
is_module = sys.argv[1] == "-m"
del sys.argv[: 2 if is_module else 1]
(runpy.run_module if is_module else runpy.run_path)(sys.argv[0], run_name="__main__")
