"""The transformer operators take PyTorch's tensors, and mean what its functions do."""

import numpy as np
import pytest
from support import require_module

import acl_py

torch = require_module("torch")
functional = torch.nn.functional


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("kind", ["none", "boolean", "added", "causal"])
def test_attention(dtype, kind):
    torch.manual_seed(0)
    q, k, v = (torch.randn(2, 150, heads, 40, dtype=dtype, requires_grad=True).transpose(1, 2) for heads in (6, 2, 2))
    bias = torch.randn(2, 1, 150, 150, dtype=dtype)
    mask, causal = {"boolean": bias > 0, "added": bias}.get(kind), kind == "causal"
    found = acl_py.attention(q, k, v, mask=mask, causal=causal)
    q, k, v, mask = q.double(), k.double(), v.double(), bias.double() if kind == "added" else mask
    expected = functional.scaled_dot_product_attention(q, k, v, mask, is_causal=causal, enable_gqa=True)
    assert (torch.from_numpy(found) - expected).norm() < 0.02 * expected.norm()


def test_norms():
    torch.manual_seed(0)
    x, residual, (weight, bias) = torch.randn(5, 70), torch.randn(5, 70), torch.randn(2, 70)
    expected = functional.layer_norm(x + residual, (70,), weight, bias)
    np.testing.assert_allclose(acl_py.layer_norm(x, weight, bias, residual=residual), expected, atol=1e-5)
    expected = functional.rms_norm(residual, (70,), weight, eps=1e-6)
    np.testing.assert_allclose(acl_py.rms_norm(residual, weight), expected, atol=1e-5)
