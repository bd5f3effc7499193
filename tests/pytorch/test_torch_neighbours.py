"""What other code does to a quantized model, and what the report tells of it."""

import copy
import pickle
import threading
import tracemalloc

import pytest
from small_models import IDS, MODELS, TRANSFORMERS_5, build, mlp, nn, output, torch, transformers
from support import needs_openmp, require_module

import acl_py.torch
from acl_py.torch import Linear, load, quantize_, save

X = torch.linspace(-1, 2, 140).reshape(2, 70)


@pytest.mark.parametrize("name", ["gpt2", "llama", "t5", "bert"])
def test_tying_weights_again_changes_nothing(name):
    model = build(name)
    quantize_(model)
    before, modules = output(model, name), list(model.modules())
    model.tie_weights()
    assert torch.equal(output(model, name), before) and list(model.modules()) == modules


@pytest.mark.parametrize("include", [(), "embedding"])
@pytest.mark.parametrize("name", ["gpt2", "untied", "t5", "bert"])
def test_resizing_works_or_leaves_the_model_as_it_was(name, include):
    model = build(name)
    quantize_(model, include=include)
    before = output(model, name)
    if name == "untied" and not include:
        model.resize_token_embeddings(120, mean_resizing=False)
        assert output(model, name).shape[-1] == 120
        assert torch.allclose(output(model, name)[..., :99], before, atol=0.02)
    else:
        with pytest.raises(TypeError, match="Embedding"):
            model.resize_token_embeddings(120)
        assert torch.equal(output(model, name), before) and model.config.vocab_size == 99


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize(
    "statement",
    [
        "layer.bias[0] = -100",
        "layer.bias.data[0] = -100",
        "layer.bias.data.zero_()",
        "layer.bias[:2].mul_(2)",
        "layer.bias += 1",
        "layer.bias = None",
        "layer.weight[0].zero_()",
        "layer.weight.T[1:].detach().fill_(1)",
        "layer.weight.view(-1)[3] = 1",
        "layer.weight.unbind()[1].zero_()",
        "layer.weight.split(2)[0].neg_()",
        "layer.weight = torch.nn.Parameter(layer.weight + 1)",
        "torch.nn.init.normal_(layer.weight)",
        "torch.add(layer.bias, 1, out=layer.bias)",
        "layer.bias.numpy()[0] = 1",
    ],
)
def test_no_write_is_silently_ignored(statement, mode):
    layer = Linear(acl_py.Linear(X, [1, 2]))
    with mode(), pytest.raises((RuntimeError, ValueError), match=r"cannot be changed|read-only"):
        exec(statement, {"layer": layer, "torch": torch})


def test_copies_of_a_weight_and_a_bias_are_ordinary_tensors():
    layer = Linear(acl_py.Linear(X, [1, 2]))
    for each in layer.bias.clone(), layer.bias + 0, copy.deepcopy(layer.bias), pickle.loads(pickle.dumps(layer.bias)):
        assert type(each) is torch.Tensor and each.add_(1).tolist() == [2, 3]
    assert torch.equal(layer.weight.T[3:].contiguous(), torch.from_numpy(layer.layer.dequantize()).T[3:])
    assert f"{layer.bias[1]:.1f}" == "2.0" and acl_py.Linear(layer.weight, layer.bias)(X[0] * 0).tolist() == [1, 2]


def test_size_type_and_device_are_found_where_others_look():
    model = build("llama")
    report = quantize_(model)
    floats = sum(each.nbytes for each in [*model.parameters(), *model.buffers()] if each.is_floating_point())
    assert model.get_memory_footprint() == sum(row.nbytes for row in report) + floats
    for module in model.model.layers[0].mlp, model.get_input_embeddings():
        first = next(module.parameters())
        assert (first.device.type, first.dtype) == ("cpu", torch.bfloat16)


def test_a_module_pickled_by_the_first_release_gains_them():
    layer = Linear(acl_py.Linear(X, [1, 2])).double()
    layer._buffers = {"_like": layer._parameters.pop("_like").data}
    layer._non_persistent_buffers_set = {"_like"}
    loaded = pickle.loads(pickle.dumps(layer))
    assert next(loaded.parameters()).dtype == loaded.weight.dtype == torch.float64
    assert torch.equal(loaded(X), layer(X))


def test_a_state_dict_of_the_first_release_has_no_stand_ins():
    model, other = build("gpt2"), build("gpt2", seed=1)
    quantize_(model), quantize_(other)
    other.load_state_dict({key: value for key, value in model.state_dict().items() if value.shape != (1,)})
    assert torch.equal(output(other, "gpt2"), output(model, "gpt2"))


@pytest.mark.parametrize("bias", ["none", "all"])
def test_an_adapter_stays_in_float_and_is_saved(bias, tmp_path):
    peft = require_module("peft")
    config = peft.LoraConfig(target_modules=["query"], init_lora_weights=False, bias=bias, modules_to_save=["dense"])
    model = peft.get_peft_model(build("bert"), config).eval()
    expected = output(model, "bert")
    report = quantize_(model)
    assert {row.note for row in report if "lora_" in row.name} == {"it belongs to an adapter"}
    assert any(row.bits for row in report) == (bias == "none")
    assert torch.allclose(output(model, "bert"), expected, atol=0.03)
    model.save_pretrained(tmp_path)
    assert torch.equal(output(peft.PeftModel.from_pretrained(build("bert"), tmp_path), "bert"), expected)


def test_the_report_tells_what_stays_in_float():
    model = nn.ModuleDict({"lstm": nn.LSTM(250, 250), "a": nn.Conv2d(50, 50, 10), "b": nn.Conv2d(1, 1, 1)})
    model["head"] = nn.Linear(1000, 1000)
    report = quantize_(model)
    for text in str(report), str(pickle.loads(pickle.dumps(report))):
        lines = [" ".join(line.split()) for line in text.splitlines()]
        assert "LSTM 2.01 lstm" in lines and "Conv2d 1.00 a and 1 more" in lines
        share = 3_008_208 / (3_008_208 + report[0].nbytes)
        assert lines[-1].endswith(f"3.0 MB stay in float, which is {share:.0%} of all bytes")


def test_the_report_notes_what_would_surprise():
    model = mlp()
    model[0].register_forward_hook(lambda *arguments: None)
    report = quantize_(model, lambda model: model[0](X))
    assert [row.note for row in report] == ["its hooks are lost", "the sample never calls it"]
    again = quantize_(model)
    assert [row._replace(error=None, note="it was quantized already") for row in report] == list(again)
    tied = build("gpt2")
    tied.transformer.wte.register_forward_pre_hook(lambda *arguments: None)
    assert "the hooks of transformer.wte are lost" in str(quantize_(tied))


def test_a_sample_that_the_model_refuses_shows_the_function_form():
    model = build("t5")
    with pytest.raises(ValueError, match=r"lambda model: model\.generate"):
        quantize_(model, {"input_ids": IDS})
    report = quantize_(model, lambda model: model.generate(IDS, max_new_tokens=2))
    assert all(row.float_columns for row in report)


@pytest.mark.parametrize("value", [torch.nan, -torch.inf])
def test_a_row_that_is_not_finite_is_named_with_its_layer(value):
    model, x = nn.ModuleDict({"block": mlp()}), torch.ones(3, 4, 70)
    quantize_(model)
    x[2, 1, 5] = value
    for block in model["block"], copy.deepcopy(model)["block"], torch.compile(model["block"], backend="eager"):
        with pytest.raises(ValueError, match=r"NaN or infinity.*layer block\.0, row \[2, 1\]"):
            block(x)


def test_the_profiler_sees_layers_and_look_ups():
    model = build("gpt2")
    report = quantize_(model)
    with torch.profiler.profile() as profile:
        output(model, "gpt2")
    counts = {event.key: event.count for event in profile.key_averages()}
    assert counts["acl_py::linear"] >= len(report) and counts["acl_py::look_up"] >= 1


@needs_openmp
def test_pytorchs_limit_holds_a_layer_to_one_thread_from_any_thread(monkeypatch):
    """acl_py's own count stays high, as it does in a wheel, whose OpenMP runtime is not PyTorch's."""
    asked, call = [], acl_py.Linear.__call__
    monkeypatch.setattr(acl_py.Linear, "__call__", lambda it, x, out, threads: asked.append(threads) or call(it, x))
    monkeypatch.setattr(acl_py, "get_num_threads", lambda: 8)
    layer, before = Linear(acl_py.Linear(X)), torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        layer(X), torch.vmap(layer)(X[:1])
        thread = threading.Thread(target=layer, args=[X])
        thread.start()
        thread.join()
    finally:
        torch.set_num_threads(before)
    assert asked == [1, 1, 1]


@pytest.mark.parametrize("name", ["untied", "bert", "t5", "gpt2"])
def test_included_embeddings_leave_no_large_float_table(name, tmp_path):
    model = build(name)
    exact = output(model, name)
    quantize_(model, MODELS[name][1], include="embedding")
    assert all(len(each.weight) <= 32 for each in model.modules() if isinstance(each, nn.Embedding))
    assert (output(model, name) - exact).norm() < 0.03 * exact.norm()
    save(model, tmp_path / "model")
    assert torch.equal(output(load(build(name, seed=1), tmp_path / "model"), name), output(model, name))


def test_a_table_of_sines_stays_in_float():
    model = nn.ModuleDict({"embed_tokens": nn.Embedding(99, 8), "embed_positions": nn.Embedding(99, 8)})
    assert [row.name for row in quantize_(model, include="embedding")] == ["embed_tokens"]


def test_an_embedding_tied_to_a_float_layer_stays_in_float():
    model = build("gpt2")
    quantize_(model, skip="lm_head", include="embedding")
    assert model.transformer.wte.weight is model.lm_head.weight


def test_save_holds_one_layer_at_a_time(tmp_path):
    model = nn.Sequential(*(nn.Linear(512, 512) for _ in range(16)))
    size = sum(row.nbytes for row in quantize_(model))
    tracemalloc.start()
    try:
        save(model, tmp_path / "model")
        assert tracemalloc.get_traced_memory()[1] < size / 3
    finally:
        tracemalloc.stop()


def test_save_takes_views_scalars_and_any_type(tmp_path):
    def holder(values):
        model = mlp()
        views = {"stepped": values[::3], "one": values[::2][:1], "scalar": values[5], "flipped": values.view(3, 4).T}
        for name, tensor in (views | {"flags": values > 4, "short": values.bfloat16()[1:]}).items():
            model.register_buffer(name, tensor)
        return model

    model = holder(torch.arange(12.0, dtype=torch.float64))
    save(model, tmp_path / "model")
    loaded = load(holder(torch.zeros(12)), tmp_path / "model")
    assert all(torch.equal(loaded.get_buffer(name), each) for name, each in model.named_buffers())


def test_a_rotary_embedding_built_on_the_meta_device_gets_all_its_frequencies(tmp_path):
    rope = {"type": "longrope", "short_factor": [1.5] * 16, "long_factor": [3.0] * 16}
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.Phi3Config(
        vocab_size=99, pad_token_id=0, **sizes, **{"rope_parameters" if TRANSFORMERS_5 else "rope_scaling": rope}
    )
    model = transformers.Phi3ForCausalLM(config).eval()
    quantize_(model)
    save(model, tmp_path / "model")
    with torch.device("meta"):
        hollow = transformers.Phi3ForCausalLM(config)
    assert torch.equal(output(load(hollow, tmp_path / "model"), "llama"), output(model, "llama"))
