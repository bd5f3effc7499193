"""Whether PyTorch is recording or redirecting operations.

It has no public way to ask about two of its tools. If such a private name ever goes, calls take the dispatcher, which
is slower but always right.
"""

import torch
from torch import Tensor
from torch.compiler import is_compiling
from torch.jit import is_tracing  # type: ignore[attr-defined]
from torch.overrides import has_torch_function_unary

_is_transformed = getattr(torch._C, "_are_functorch_transforms_active", lambda: True)
_is_profiled = getattr(torch.autograd, "_profiler_enabled", lambda: True)


def is_eager(x: Tensor) -> bool:
    """Whether nothing records or redirects operations on `x`, so that the slow dispatcher can be left out."""
    return not (is_compiling() or has_torch_function_unary(x) or is_tracing() or _is_transformed() or _is_profiled())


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
    return _is_exporting() or is_tracing()
