"""The libraries of the extra `acl_py[text]`.

Each is imported on first use. A model in a folder then starts without the hub's client, and the forward passes run
where only NumPy is installed.
"""

import importlib
from typing import Any


def library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        package = name.partition(".")[0]
        message = f"acl_py.text needs {package}, which is in the extra acl_py[text]: pip install {package}"
        raise ImportError(message, name=error.name) from error
