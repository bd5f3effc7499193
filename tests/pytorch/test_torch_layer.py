import copy
import gc
import io

import linear_oracle
import numpy as np
import pytest
from small_models import MODELS, build, mlp, output, torch

import acl_py
import acl_py.torch
from acl_py.torch import Linear, quantize_

WEIGHT, BIAS = torch.randn(9, 70), torch.randn(9)
X, OTHER_X = torch.randn(5, 70), torch.randn(5, 70)
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


@pytest.fixture
def layer():
    return Linear(acl_py.Linear(WEIGHT, BIAS, rotate=64))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16, torch.float64])
def test_the_result_is_the_layers_in_the_type_of_the_input(layer, dtype):
    x = X.to(dtype)
    expected = torch.from_numpy(linear_oracle.linear(x.float().numpy(), WEIGHT.numpy(), BIAS.numpy(), rotate=64))
    for given in x, x.T.contiguous().T, x[None]:
        assert layer(given).dtype == dtype
        assert torch.equal(layer(given).reshape(5, 9), expected.to(dtype))
    assert layer(x[:0]).shape == (0, 9)


@pytest.mark.filterwarnings("ignore:.*nested tensors")
@pytest.mark.parametrize("layout", [torch.strided, torch.jagged])
def test_a_nested_input_gives_a_result_of_the_same_structure(layer, layout):
    x = torch.nested.nested_tensor([X, OTHER_X[:2]], layout=layout)
    first, second = (layer(x) + layer(-x)).unbind()
    assert torch.equal(first, layer(X) + layer(-X)) and torch.equal(second, (layer(OTHER_X) + layer(-OTHER_X))[:2])


def test_weight_and_bias_can_be_read_but_not_changed(layer):
    assert (layer.weight.shape, layer.weight.dtype) == (WEIGHT.shape, torch.float32)
    assert np.array_equal(layer.weight.detach().numpy(), layer.layer.dequantize())
    assert torch.allclose(torch.nn.functional.linear(X, layer.weight, layer.bias), layer(X), atol=0.5)
    assert layer.to(torch.bfloat16).weight[0].dtype == layer.bias.dtype == torch.bfloat16
    with pytest.raises(RuntimeError, match="cannot be changed"):
        layer.weight.data.zero_()
    with pytest.raises(RuntimeError, match="cannot be changed"):
        layer.weight.data[0] = 0
    with pytest.raises(RuntimeError, match="cannot be changed"):
        layer.weight.data = WEIGHT.bfloat16()
    with pytest.raises(RuntimeError, match="cannot be changed"):
        torch._foreach_zero_([layer.weight])


def test_a_weight_gives_its_values_however_it_is_read(layer):
    assigned = torch.empty(9, 70)
    assigned[:] = layer.weight
    for values in np.from_dlpack(layer.weight), copy.deepcopy(layer.weight), assigned:
        assert np.array_equal(values, layer.layer.dequantize())


def test_gradients_and_other_devices_are_refused(layer):
    with pytest.raises(RuntimeError, match="no gradients"):
        layer(X.clone().requires_grad_())
    with pytest.raises(RuntimeError, match="no gradients"), torch.autograd.forward_ad.dual_level():
        layer(torch.autograd.forward_ad.make_dual(X, X))
    with pytest.raises(RuntimeError, match=r"CPU.*meta"):
        layer(X.to("meta"))
    with pytest.raises(TypeError, match="floating-point"):
        layer(X.long())
    with torch.no_grad():
        assert torch.equal(layer(X.clone().requires_grad_()), layer(X))


@pytest.mark.parametrize("backend", [None, "aot_eager"])
def test_a_model_runs_without_no_grad_until_backward(backend):
    model = mlp()
    quantize_(model)
    y = (torch.compile(model, fullgraph=True, backend=backend) if backend else model)(X)
    with torch.inference_mode():
        assert torch.equal(y, model(X))
    with pytest.raises(RuntimeError, match="no gradients"):
        y.sum().backward()


def test_a_compiled_layer_follows_new_shapes_and_new_weights(layer):
    compiled, other = torch.compile(layer, fullgraph=True, backend="aot_eager"), Linear(acl_py.Linear(-WEIGHT))
    assert all(torch.equal(compiled(x), layer(x)) for x in (X, OTHER_X[:3], X[None]))
    layer.load_state_dict(other.state_dict())
    assert torch.equal(compiled(X), other(X))


@pytest.mark.parametrize("name", ["gpt2", "t5", "encoder"])
def test_whole_models_compile(name):
    model = build(name)
    quantize_(model, MODELS[name][1])
    compiled = torch.compile(model, fullgraph=True, backend="eager")
    assert torch.allclose(output(compiled, name), output(model, name), rtol=0, atol=1e-4)


def _exported(model, strict):
    file = io.BytesIO()
    torch.export.save(
        torch.export.export(model, (X,), dynamic_shapes=[{0: torch.export.Dim.AUTO}], strict=strict), file
    )
    return lambda: torch.export.load(io.BytesIO(file.getvalue())).module()


def _traced(model):
    file = io.BytesIO()
    torch.jit.save(torch.jit.trace(model, X), file)
    return lambda: torch.jit.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("record", [lambda m: _exported(m, False), lambda m: _exported(m, True), _traced])
def test_a_saved_graph_holds_its_layers(record, monkeypatch):
    model = mlp()
    quantize_(model, X)
    expected, load = model(OTHER_X[:3]), record(model)
    monkeypatch.setattr(acl_py.torch._handles, "_layers", type(acl_py.torch._handles._layers)())  # a new process
    graph = load()
    assert torch.equal(graph(OTHER_X[:3]), expected)
    gc.collect()
    assert len(acl_py.torch._handles._layers) == 2


def test_other_tracers_record_the_operator(layer):
    from torch.fx.experimental.proxy_tensor import make_fx

    for graph in make_fx(layer)(X), torch.fx.symbolic_trace(torch.nn.Sequential(layer)), torch.vmap(layer):
        assert torch.equal(graph(OTHER_X), layer(OTHER_X))
