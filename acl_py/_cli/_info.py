"""`acl-py info`."""

from acl_py._config import show_config


def _opencl_lines() -> list[str]:
    try:
        from acl_py.opencl._report import describe_devices

        return describe_devices()
    except (ImportError, RuntimeError) as error:
        return [f"not available: {error}"]


def show_info() -> None:
    show_config()
    print("OpenCL   " + "\n         ".join(_opencl_lines()))
