"""Quantized inference for PyTorch models on the CPU. Needs the extra `acl_py[torch]`."""

try:
    import safetensors as _library  # noqa: F401
    import torch as _torch  # noqa: F401
    import tqdm as _tqdm  # noqa: F401
except ImportError as _error:
    _advice = f"acl_py.torch needs {_error.name}: pip install torch safetensors tqdm"
    raise ImportError(_advice, name=_error.name) from _error

from acl_py.torch._files import load, save
from acl_py.torch._modules import Linear
from acl_py.torch._quantize import quantize_

__all__ = ["Linear", "load", "quantize_", "save"]

try:
    from acl_py.torch._quantizer import Config
except ImportError as _error:
    _why_not = f"acl_py.torch.Config needs transformers 5: {_error}"

    def __getattr__(name: str) -> object:
        if name == "Config":
            raise ImportError(_why_not)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
else:
    __all__ += ["Config"]
