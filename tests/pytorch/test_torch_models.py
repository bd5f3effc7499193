import copy
import gc
import io
import pickle
import weakref

import pytest
from small_models import IDS, MODELS, build, mlp, nn, output, torch
from support import run_python
from torch.nn.utils import prune

import acl_py.torch
from acl_py.torch import quantize_

every_model = pytest.mark.parametrize("name", MODELS)


def quantized(name, seed=0):
    model = build(name, seed)
    quantize_(model, MODELS[name][1])
    return model


@every_model
def test_a_quantized_model_is_close_and_runs_every_layer(name):
    model = build(name)
    exact = output(model, name).float()
    report = quantize_(model, MODELS[name][1])
    assert all(row.bits == 8 and 0 < row.error < 0.02 for row in report if "out_proj" not in row.name)
    assert all(row.name in str(report) for row in report)
    assert 0 < (output(model, name) - exact).norm() < 0.03 * exact.norm()
    assert not any(type(module) is nn.Linear or hasattr(module, "nf") for module in model.modules())


@every_model
def test_a_forward_pass_dequantizes_no_whole_weight(name, monkeypatch):
    model = quantized(name)
    monkeypatch.setattr(acl_py.torch.Linear, "_all_rows", lambda self: pytest.fail("it was dequantized"))
    assert output(model, name).isfinite().all()


@pytest.mark.parametrize("name", ["gpt2", "llama", "gemma", "t5"])
def test_generation_needs_no_float_copy_of_a_tied_embedding(name):
    model = build(name)
    table = weakref.ref(model.get_input_embeddings().weight)
    quantize_(model)
    gc.collect()
    assert table() is None
    assert model.generate(IDS[:1], max_new_tokens=3, min_new_tokens=3, do_sample=False).shape[1] in (4, 15)


@every_model
def test_copies_and_state_dicts_are_whole(name):
    model, other = quantized(name), quantized(name, seed=1)
    expected, file = output(model, name), io.BytesIO()
    assert {type(tensor) for tensor in model.state_dict().values()} == {torch.Tensor}
    torch.save(model.state_dict(), file)
    other.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    copies = [other, copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
    del model
    assert all(torch.equal(output(each, name), expected) for each in copies)


def test_a_state_dict_that_does_not_fit_is_refused():
    model, wider = mlp(), mlp(width=41)
    quantize_(model), quantize_(wider)
    with pytest.raises(RuntimeError, match=r"0\.layer.*\(41, 70\)"):
        model.load_state_dict(wider.state_dict())
    with pytest.raises(RuntimeError, match=r"Missing.*0\.layer\.weight"):
        model.load_state_dict(mlp().state_dict())
    with pytest.raises(RuntimeError, match=r"0\.layer.*lacks 'rotate'"):
        model.load_state_dict({key: value for key, value in model.state_dict().items() if key != "0.layer.rotate"})


def test_the_sample_picks_the_large_inputs_but_not_the_first_tokens():
    model, sample = mlp(), torch.randn(1, 20, 70)
    sample[..., [3, 17, 40, 69]] *= 50
    sample[:, 0, 5] = 1e4
    assert quantize_(model, sample)[0].float_columns == (3, 17, 40, 69)


def test_skip_takes_names_and_patterns():
    for skip, kept in [("lm_head", 1), (["mlp"], 2), (["transformer.h.*.attn.c_proj", "c_fc"], 2)]:
        model = build("gpt2")
        assert sum(row.bits is None for row in quantize_(model, skip=skip)) == kept
        assert isinstance(model.transformer.wte, nn.Embedding) == (skip == "lm_head")


@pytest.mark.filterwarnings("ignore:.*nested tensors")
@pytest.mark.parametrize("skip", [(), "layers.0"])
def test_an_encoder_takes_a_padded_batch(skip):
    model, padding = build("encoder").stack, torch.arange(12) >= torch.tensor([[7], [12]])
    sample = {"src": MODELS["encoder"][1]["x"], "src_key_padding_mask": padding}
    with torch.no_grad():
        before = model(**sample)
        assert all(row.error < 0.02 for row in quantize_(model, sample, skip=skip) if row.bits)
        assert torch.allclose(model(**sample)[~padding], before[~padding], atol=0.05)


def test_a_layer_under_two_names_stays_one_and_a_subclass_keeps_its_forward():
    class Doubled(nn.Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    shared = nn.Linear(8, 8)
    model = nn.Sequential(shared, Doubled(8, 8), shared)
    assert [row.bits for row in quantize_(model)] == [8, None]
    assert model[0] is model[2] and isinstance(model[0], acl_py.torch.Linear)


@pytest.mark.parametrize("name", ["weight", "bias"])
def test_a_layer_whose_hook_computes_a_parameter_stays_in_float(name):
    source, model, x = mlp(), mlp(seed=1), torch.randn(3, 70)
    for each in source, model:
        prune.l1_unstructured(each[0], name, 0.5)
    model.load_state_dict(source.state_dict())
    assert [row.bits for row in quantize_(model)] == [None, 8]
    assert torch.equal(model[0](x), source[0](x))


def _with_nan():
    model = mlp()
    model[2].weight.data[0, 0] = torch.nan
    return model


@pytest.mark.parametrize(
    ("make", "options", "error", "message"),
    [
        (_with_nan, {}, ValueError, "cannot quantize 2: .*NaN"),
        (mlp, {"sample": torch.full((2, 70), torch.inf)}, ValueError, "cannot quantize 0: sample"),
        (mlp, {"sample": torch.ones(2, 3)}, RuntimeError, "shapes"),
        (mlp, {"sample": "text"}, TypeError, "^sample"),
        (mlp, {"skip": ["head"]}, ValueError, "^skip .*head"),
        (mlp, {"bits": 5}, ValueError, "^bits"),
        (lambda: mlp().to("meta"), {}, RuntimeError, "CPU.*meta"),
        (lambda: nn.Linear(2, 2), {}, TypeError, "Sequential"),
    ],
)
def test_an_error_leaves_the_model_as_it_was(make, options, error, message):
    model = make().train()
    before = list(model.modules())
    with pytest.raises(error, match=message):
        quantize_(model, **options)
    assert list(model.modules()) == before
    assert all(module.training and not module._forward_pre_hooks for module in before)


def test_importing_acl_py_does_not_import_torch_and_the_extra_is_named():
    code = "import sys, acl_py; assert 'torch' not in sys.modules; sys.modules['torch'] = None; import acl_py.torch"
    assert "pip install torch" in run_python(code, check=False).stderr.splitlines()[-1]
