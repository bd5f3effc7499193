"""Layers import only downward, and nothing is public by accident."""

import importlib
import inspect
import re
from pathlib import PurePath

import pytest
from support import TESTS

import acl_py

SOURCE = TESTS.parent / "acl_py"
MODULES = [path.relative_to(SOURCE) for path in SOURCE.rglob("*") if path.suffix in (".py", ".pyi", ".pyx", ".pxd")]
# From the bottom up. "" is acl_py/__init__, and whatever is not listed stands above it.
LAYERS = ["_version", "_startup", "_stored", "_ukernels", "runtime", "_engine", "_bind", "kernels", "functions"]
LAYERS += ["_config", ""]
IMPORT = re.compile(r"^[ \t]*(?:from +([\w.]+) +)?c?import +(\([^)]*\)|[^\n#]*)", re.MULTILINE)

PUBLIC_MODULES = {"cython_api", "dask", "functions", "gguf", "kernels", "opencl", "runtime", "sklearn", "text", "torch"}
KERNEL = "configure is_parallelisable name run validate window"
# Each name here is a promise: add to it with care, and never take from it. A class maps to its members.
PUBLIC = {
    "acl_py": {
        "Conv": "dequantize from_arrays in_channels nbytes out_channels to_arrays",
        "Dequantize": "a_scale activation b_scale bias dtype",
        "Index": "nbytes search within",
        "KVCache": "nbytes truncate",
        "Linear": "dequantize from_arrays from_quantized in_features nbytes out_features to_arrays",
        "PackedFilters": "dtype groups nbytes shape unpack",
        "PackedMatrix": "dtype nbytes ndim shape unpack",
        "Requantize": "clamp dtype fixed_point multiplier rounding scale shift zero_point",
        **dict.fromkeys(["available_isas", "current_isa", "get_num_threads", "set_num_threads", "show_config"]),
        **dict.fromkeys(["attention", "layer_norm", "rms_norm"]),
        **dict.fromkeys(["conv", "dequantize", "gemm", "matmul", "pack", "pack_filters", "quantize", "topk"]),
    },
    "acl_py.functions": {"GemmInterleaved": "configure prepare run validate"},
    "acl_py.kernels": {
        "GemmLowpKernel": f"{KERNEL} set_workspace workspace_size",
        "GemvPretransposedKernel": f"{KERNEL} pretranspose_b pretransposed_size set_pretransposed_b",
        **dict.fromkeys(["MatrixAReductionKernel", "MatrixBReductionKernel", "OffsetContributionKernel"], KERNEL),
        **dict.fromkeys(["interleave4x4", "transpose1xw"]),
    },
    "acl_py.runtime": {
        "BufferManager": "abort lock_to_reshape lock_to_reshape_if_needed mark_as_reshaped mark_as_unused mark_unused "
        "num_buffers num_users reset try_lock_to_reshape wait wait_for_reshaping",
        "MemoryManager": "nbytes release",
        "Scheduler": "num_threads run_workloads schedule",
        "WeightsManager": "nbytes release",
        "Window": "collapse num_iterations shape slices split",
    },
}


def height(parts):
    """Of the layer that holds acl_py.<parts>. A name that is no module comes from acl_py/__init__."""
    name = parts[0] if parts and parts[0] != "__init__" else ""
    if name in LAYERS:
        return LAYERS.index(name)
    return len(LAYERS) if any(PurePath(path.parts[0]).stem == name for path in MODULES) else LAYERS.index("")


def upward_imports(path, text):
    for origin, names in IMPORT.findall(text):
        dots = len(origin) - len(origin.lstrip("."))
        package = ["acl_py", *path.parts][:-dots] if dots else []
        for name in filter(str.strip, names.strip("()").split(",")):
            parts = [*package, *filter(None, origin.split(".")), *name.split()[0].split(".")]
            if parts[0] == "acl_py" and height(parts[1:]) > height(path.with_suffix("").parts):
                yield ".".join(parts)


def test_layers_import_only_downward():
    assert {path.parts[0] for path in MODULES} >= {"_ukernels", "runtime", "kernels", "functions"}
    assert [(path, name) for path in MODULES for name in upward_imports(path, (SOURCE / path).read_text())] == []


@pytest.mark.parametrize(
    "line",
    [
        "from acl_py._engine._plan cimport (\n    Plan,\n)",
        "    from ..functions import GemmInterleaved",
        "from acl_py import _stored, matmul",
        "import acl_py.opencl as cl",
        "import acl_py",
    ],
)
def test_an_upward_import_would_be_seen(line):
    assert len(list(upward_imports(PurePath("runtime/_window.pyx"), line))) == 1


def test_no_other_module_is_public():
    names = {".".join(path.with_suffix("").parts).removesuffix(".__init__") for path in MODULES}
    assert {name for name in names if not re.search(r"(^|\.)_", name)} <= PUBLIC_MODULES


def public_names(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


@pytest.mark.parametrize("name", PUBLIC)
def test_no_other_name_is_public(name):
    module = importlib.import_module(name)
    assert public_names(module) - (PUBLIC_MODULES if module is acl_py else set()) == set(PUBLIC[name])
    assert set(module.__all__) - {"__version__"} == set(PUBLIC[name])
    for member, expected in PUBLIC[name].items():
        thing = getattr(module, member)
        assert inspect.getdoc(thing), f"{member} has no docstring"
        if inspect.isclass(thing):
            assert public_names(thing) == set(expected.split())
