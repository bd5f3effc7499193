"""acl_py.torch.load from GGUF files, against the float model that has the same weights."""

import copy

import numpy as np
import pytest
from gguf_files import dequantized, gguf, quantized, write
from support import require_module

torch, transformers = require_module("torch"), require_module("transformers")
acl_torch = require_module("acl_py.torch")

HEAD = 16
SIZES = {"vocab_size": 70, "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.15}
LLAMA_3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LLAMA_3 |= {"original_max_position_embeddings": 64}
LONG_ROPE = {"rope_type": "longrope", "short_factor": [2.0] * 8, "long_factor": [4.0] * 8}
LONG_ROPE |= {"factor": 32.0, "original_max_position_embeddings": 64}
TOKENS = torch.arange(20)[None] * 3


def build(family="Llama", device="cpu", kind="ForCausalLM", **options):
    torch.manual_seed(0)
    config = getattr(transformers, f"{family}Config")(**SIZES | copy.deepcopy(options))
    with torch.device(device):
        return getattr(transformers, f"{family}{kind}")(config).eval()


def store(model, path, kind, more=(), settings=(), **options):
    """Also gives `model` the weights that the file stands for."""
    architecture = model.config.model_type.replace("mistral", "llama")
    names, tensors = gguf.get_tensor_name_map(gguf.MODEL_ARCH[architecture.upper()], 2), {}
    for name, parameter in model.named_parameters():
        if parameter.ndim == 1:
            parameter.data += torch.rand(len(parameter))
        stored_as, data = quantized(kind if parameter.ndim == 2 else "F32", parameter.detach().numpy().copy())
        parameter.data = torch.from_numpy(dequantized(stored_as, data).copy())
        if architecture == "llama" and ("q_proj" in name or "k_proj" in name):
            data = data[[head + i // 2 + i % 2 * HEAD // 2 for head in range(0, len(data), HEAD) for i in range(HEAD)]]
        tensors[names.get_name(name, [".weight", ".bias"])] = stored_as, data
    settings = {"head_count": 4, "rope_freq_base": 1e4, "layer_norm_rms_eps": 1e-6} | dict(settings)
    return write(path / "model.gguf", tensors | dict(more), settings, **{"architecture": architecture} | options)


def error_of(model, reference):
    with torch.no_grad():
        found, true = model(TOKENS)[0], reference(TOKENS)[0]
    return float((found - true).norm() / true.norm())


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("Q4_0", {"tie_word_embeddings": True}),
        ("Q5_1", {"attention_bias": True, "mlp_bias": True}),
        ("Q8_0", {"family": "Mistral"}),
        ("Q8_0", {"family": "Qwen2", "tie_word_embeddings": True}),
        ("Q8_0", {"family": "Qwen3", "head_dim": 32}),
        ("F16", {"tie_word_embeddings": True}),
    ],
)
@pytest.mark.parametrize("device", ["meta", "cpu"])
def test_a_loaded_model_computes_what_its_weights_say(tmp_path, kind, options, device):
    reference = build(**options)
    model = acl_torch.load(build(device=device, **options), store(reference, tmp_path, kind))
    assert error_of(model, reference) < (1e-5 if kind == "F16" else 0.04)
    assert {parameter.ndim for parameter in model.parameters()} == ({1, 2} if kind == "F16" else {1})
    assert model.generate(TOKENS, max_new_tokens=2, min_new_tokens=2).shape == (1, 22)
    acl_torch.save(model, tmp_path / "again.safetensors")
    other = acl_torch.load(build(device="meta", **options), tmp_path / "again.safetensors")
    assert error_of(other, model) == 0
    for name in "model.gguf", "again.safetensors":
        assert error_of(acl_torch.load(other, tmp_path / name), model) == 0


def test_a_model_keeps_its_float_type_and_needs_no_head(tmp_path):
    reference = build()
    model = acl_torch.load(build(device="meta", kind="Model").bfloat16(), store(reference, tmp_path, "Q8_0"))
    assert model(TOKENS)[0].dtype == torch.bfloat16
    assert error_of(model, reference.model) < 0.08


def test_the_frequency_factors_of_llama_3_are_applied(tmp_path):
    reference, factors = build(), np.linspace(1, 8, HEAD // 2, dtype=np.float32)
    reference.model.rotary_emb.inv_freq /= torch.from_numpy(factors)
    path = store(reference, tmp_path, "F32", {"rope_freqs.weight": ("F32", factors)})
    with pytest.warns(UserWarning, match="config does not scale"):
        assert error_of(acl_torch.load(build(device="meta"), path), reference) < 1e-5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_attention_heads": 8, "num_key_value_heads": 4}, "head_count is 4, but the model's config has 8"),
        ({"rope_theta": 5e5}, "freq_base"),
        ({"rope_scaling": {"rope_type": "linear", "factor": 4.0}}, "scaling is none, but .* has linear 4"),
        ({"rope_scaling": LLAMA_3}, "lacks rope_freqs"),
        ({"rope_scaling": LONG_ROPE}, "scaling is none, but .* has longrope"),
        ({"hidden_act": "gelu"}, "activation is silu"),
        ({"rms_norm_eps": 1e-5}, "epsilon"),
        ({"num_hidden_layers": 3}, "lacks model.layers.2"),
        ({"num_hidden_layers": 1}, "holds model.layers.1"),
        ({"intermediate_size": 128}, "gate_proj.weight does not fit"),
        ({"family": "Qwen2"}, "llama or mistral"),
    ],
)
def test_a_file_for_another_model_changes_nothing(tmp_path, options, message):
    model = build(**options)
    before = [*model.modules(), *model.parameters(), *model.buffers()]
    with pytest.raises(ValueError, match=message):
        acl_torch.load(model, store(build(), tmp_path, "Q4_0"))
    assert list(map(id, [*model.modules(), *model.parameters(), *model.buffers()])) == list(map(id, before))


@pytest.mark.parametrize("kind", ["linear", "yarn"])
def test_scaled_positions_need_the_same_in_the_config(tmp_path, kind):
    reference = build(rope_scaling={"rope_type": kind, "factor": 4.0})
    settings = {"rope_scaling_type": gguf.RopeScalingType(kind), "rope_scaling_factor": 4, "rope_dimension_count": HEAD}
    path = store(reference, tmp_path, "F32", settings=settings)
    model = build(device="meta", rope_scaling={"rope_type": kind, "factor": 4.0})
    assert error_of(acl_torch.load(model, path), reference) < 1e-5
    with pytest.raises(ValueError, match=f"scaling is {kind} 4, but the model's config has none"):
        acl_torch.load(build(), path)


def test_the_frequency_factors_must_be_those_of_a_config_for_llama_3(tmp_path):
    reference = build(rope_scaling=LLAMA_3)
    factors = (build().model.rotary_emb.inv_freq / reference.model.rotary_emb.inv_freq).numpy()
    path = store(reference, tmp_path, "F32", {"rope_freqs.weight": ("F32", factors)})
    assert error_of(acl_torch.load(build(device="meta", rope_scaling=LLAMA_3), path), reference) < 1e-5
    with pytest.raises(ValueError, match=r"rope_freqs.* disagrees"):
        acl_torch.load(build(rope_scaling=LLAMA_3 | {"factor": 32.0}), path)


def test_a_window_and_the_trained_length_must_be_the_configs(tmp_path):
    yarn = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 512}
    settings = {"rope_scaling_type": gguf.RopeScalingType.YARN, "rope_scaling_factor": 4}
    settings |= {"rope_scaling_orig_ctx_len": 9}
    with pytest.raises(ValueError, match="original_context_length is 9"):
        acl_torch.load(build(rope_scaling=yarn), store(build(), tmp_path, "F32", settings=settings))
    with pytest.raises(ValueError, match="sliding_window is 8"):
        acl_torch.load(build("Mistral"), store(build("Mistral"), tmp_path, "F32", settings={"sliding_window": 8}))


@pytest.mark.parametrize("kind", ["Q8_0", "F16"])
def test_a_tied_model_whose_tie_was_lost_in_building_it(tmp_path, kind):
    reference = build(tie_word_embeddings=True)
    path = store(reference, tmp_path, kind)
    with require_module("accelerate").init_empty_weights():
        model = build(tie_word_embeddings=True)
    assert error_of(acl_torch.load(model, path), reference) < 0.04
    head, embedding = model.lm_head, model.model.embed_tokens
    assert embedding.table is head if kind == "Q8_0" else embedding.weight is head.weight


def test_a_rotation_of_part_of_each_head_is_refused(tmp_path):
    with pytest.raises(ValueError, match="dimension_count is 8"):
        acl_torch.load(build(), store(build(), tmp_path, "F32", settings={"rope_dimension_count": 8}))


def test_another_architecture_is_named(tmp_path):
    with pytest.raises(ValueError, match="architecture is 'gemma'"):
        acl_torch.load(build(), store(build(), tmp_path, "Q4_0", architecture="gemma"))


def test_quantizing_to_4_bits_keeps_the_output_layer_at_8():
    model = build(tie_word_embeddings=True)
    acl_torch.quantize_(model, TOKENS, bits=4)
    layers = {name: each.layer for name, each in model.named_modules() if isinstance(each, acl_torch.Linear)}
    assert {name for name, layer in layers.items() if layer.to_arrays()["bits"] == 8} == {"lm_head"}
    assert len(layers) == 15
    assert error_of(model, build(tie_word_embeddings=True)) < 0.5
