"""Loads the first compiled module, and explains the two usual ways in which that fails."""

import importlib
import os
import sys

_ISA_MODULE = "acl_py._ukernels._isa"


def _is_our_command() -> bool:
    program = sys.argv[0] if sys.argv else ""
    if program == "-m":  # Python is still looking for the module that precedes these arguments
        return sys.orig_argv[-len(sys.argv)] == "acl_py"
    return os.path.basename(program) in ("acl-py", "acl-py.exe")


def _load_isa_module() -> None:
    try:
        importlib.import_module(_ISA_MODULE)
    except ModuleNotFoundError as error:
        if error.name != _ISA_MODULE:
            raise
        folder = os.path.dirname(__file__)
        raise ImportError(
            f"{folder} is acl_py's source, and is not built for this Python. Build it in place with "
            f"`pip install -e {os.path.dirname(folder)}`. If acl_py is already installed, this folder hides it: "
            "start Python in another folder, or run `acl-py` and `pytest` without `python -m`."
        ) from None


try:
    _load_isa_module()
except (ImportError, ValueError) as _error:  # ValueError: ACL_PY_ISA cannot be used
    # The package is imported before the command's own error handling begins.
    if _is_our_command():
        sys.exit(f"acl-py: error: {_error}")
    raise
