"""`acl-py info`."""

from acl_py._config import show_config
from acl_py._engine._matrix_unit import try_unit


def _opencl_lines() -> list[str]:
    try:
        from acl_py.opencl._report import describe_devices

        return describe_devices()
    except (ImportError, RuntimeError) as error:
        return [f"not available: {error}"]


def show_info() -> None:
    try_unit()
    show_config()
    print("OpenCL   " + "\n         ".join(_opencl_lines()))
