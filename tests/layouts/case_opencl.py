"""`acl_py.opencl` needs a device and minutes of compiling, which the tests of its own folder share."""

from support import TESTS

from layouts.joining import tested_elsewhere

tested_elsewhere("acl_py.opencl.*", where=TESTS / "opencl" / "test_opencl_layouts.py")
