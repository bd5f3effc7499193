import contextlib
import os

import pytest


@pytest.fixture(autouse=True)
def quick_builds(monkeypatch):
    """Optimising takes PoCL most of these tests' time, and repays it only on the long sums of a split product."""
    if os.environ.get("ACL_PY_TEST_OPTIMISED"):
        return
    with contextlib.suppress(ImportError):
        import pyopencl as cl

        build = cl.Program.build

        def build_quickly(program, options=(), devices=None, **others):
            if devices and devices[0].platform.name == "Portable Computing Language" and "-DSPLIT=1" not in options:
                options = [*options, "-cl-opt-disable"]
            return build(program, options, devices, **others)

        monkeypatch.setattr(cl.Program, "build", build_quickly)
