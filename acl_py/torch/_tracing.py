"""Whether PyTorch is recording or redirecting operations.

For some of its tools it has no quick public way to ask. Each private name that is read instead has a default that makes
calls slower but leaves them right, should the name ever go.
"""

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.compiler import is_compiling, is_dynamo_compiling
from torch.jit import is_tracing  # type: ignore[attr-defined]
from torch.overrides import has_torch_function_unary

_is_transformed = getattr(torch._C, "_are_functorch_transforms_active", lambda: True)
_is_profiled = getattr(torch.autograd, "_profiler_enabled", lambda: True)


def is_eager(x: Tensor) -> bool:
    """Whether nothing records or redirects operations on `x`, so that the slow dispatcher can be left out."""
    return not (is_compiling() or has_torch_function_unary(x) or is_tracing() or _is_transformed() or _is_profiled())


def has_hooks(module: nn.Module) -> bool:
    """Whether calling `module` runs more than its class's `forward`."""
    hooks = getattr(module, "_forward_hooks", True) or getattr(module, "_forward_pre_hooks", True)
    return bool(hooks) or (not is_dynamo_compiling() and "forward" in vars(module))  # 2.6 cannot trace `vars`.


def has_tangent(x: Tensor) -> bool:
    """Whether a forward-mode gradient is asked for."""
    return getattr(forward_ad, "_current_level", 0) >= 0 and forward_ad.unpack_dual(x).tangent is not None


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _is_exporting() -> bool:
    """torch.compile calls this rather than tracing it. Up to 2.10 it takes a traced `is_exporting()` to be true."""
    if hasattr(torch.compiler, "is_exporting"):
        return torch.compiler.is_exporting()
    # PyTorch 2.6 has no public way to ask. Only an export compiles without Dynamo, and Dynamo knows why it runs.
    from torch._dynamo import symbolic_convert

    tracer = getattr(symbolic_convert.tls, "current_tx", None)
    return is_compiling() if tracer is None else bool(tracer.export)


def graph_may_outlive_model() -> bool:
    return bool(_is_exporting() or is_tracing())
