"""`save_pretrained`, `from_pretrained` and `Config`."""

import copy
import json
import pickle

import pytest
from small_models import (
    IDS,
    MODELS,
    TRANSFORMERS_5,
    build,
    needs_transformers_5,
    nn,
    output,
    torch,
    transformers,
)
from support import TESTS, require_module, run_python

import acl_py.torch
from acl_py.torch import Config, load, quantize_

safetensors = require_module("safetensors.torch")
PRETRAINED = [name for name in MODELS if name != "encoder"]


def saved(name, folder, **options):
    model = build(name)
    quantize_(model, MODELS[name][1], **options)
    model.save_pretrained(folder, max_shard_size="20KB")
    return model


def classes_in(model):
    return {name: type(module) for name, module in model.named_modules()}


def assert_same_model(found, expected, name):
    assert classes_in(found) == classes_in(expected)
    assert torch.equal(output(found, name), output(expected, name))


@needs_transformers_5
@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in PRETRAINED),
        *((name, {"include": "all", "bits": 4}) for name in ("untied", "t5", "bert")),
        ("gpt2", {"skip": "wte"}),
        ("gpt2", {"skip": ["lm_head", "mlp"], "include": "embedding"}),
    ],
)
def test_a_round_trip_gives_the_same_bits(name, options, tmp_path):
    model = saved(name, tmp_path / "first", **options)
    assert len(list((tmp_path / "first").glob("*.safetensors"))) > 1
    loaded, found = type(model).from_pretrained(tmp_path / "first", output_loading_info=True)
    assert not any(found.values())
    assert_same_model(loaded, model, name)
    loaded.tie_weights()
    pickle.loads(pickle.dumps(copy.deepcopy(loaded))).save_pretrained(tmp_path / "second")
    with torch.device("meta"):
        hollow = build(name)
    assert_same_model(load(hollow, tmp_path / "second"), model, name)


@needs_transformers_5
@pytest.mark.parametrize("name", PRETRAINED)
@pytest.mark.parametrize("options", [{}, {"bits": 4, "include": "all"}], ids=["default", "options"])
def test_config_gives_what_quantize_gives(name, options, tmp_path):
    model = build(name)
    model.save_pretrained(tmp_path)
    if options:
        options = options | {"skip": [name for name, each in model.named_modules() if hasattr(each, "bias")][2]}
    loaded, found = type(model).from_pretrained(
        tmp_path, quantization_config=Config(**options), output_loading_info=True
    )
    assert not any(found.values())
    quantize_(model, **options)
    assert_same_model(loaded, model, name)
    loaded.save_pretrained(tmp_path)
    assert_same_model(type(model).from_pretrained(tmp_path), model, name)


@needs_transformers_5
def test_config_keeps_no_float_weight_while_it_loads_the_next(tmp_path, monkeypatch):
    def count_floats(name, *arguments):
        counts.append(sum(each.ndim == 2 and not each.is_meta for each in models[0].parameters()))
        return quantized_layer(name, *arguments)

    class Watched(transformers.LlamaForCausalLM):
        def __init__(self, config):
            super().__init__(config)
            models.append(self)

    counts, models, quantized_layer = [], [], acl_py.torch._quantizer.quantized_layer
    monkeypatch.setattr(acl_py.torch._quantizer, "quantized_layer", count_floats)
    build("untied").save_pretrained(tmp_path)
    Watched.from_pretrained(tmp_path, quantization_config=Config(include="embedding"))
    assert counts == [0] * 9


@needs_transformers_5
def test_a_model_loads_with_another_head_or_none(tmp_path):
    model = saved("gpt2", tmp_path / "whole")
    expected = model.transformer(IDS)[0]
    body = transformers.AutoModel.from_pretrained(tmp_path / "whole")
    assert torch.equal(body(IDS)[0], expected)
    body.save_pretrained(tmp_path / "body")
    classifier, found = transformers.GPT2ForSequenceClassification.from_pretrained(
        tmp_path / "body", output_loading_info=True
    )
    assert set(found["missing_keys"]) == {"score.weight"} and not found["unexpected_keys"]
    assert torch.equal(classifier.transformer(IDS)[0], expected)
    assert torch.equal(output(type(model).from_pretrained(tmp_path / "body"), "gpt2"), output(model, "gpt2"))


def test_a_process_without_acl_py_never_gets_other_weights(tmp_path):
    saved("bert", tmp_path / "whole")
    part = build("gpt2")
    quantize_(part.transformer.h[0])  # The model around it learns nothing of this.
    part.save_pretrained(tmp_path / "part")
    code = f"""
        import pytest, transformers
        for name in "whole", "part":
            with pytest.raises((RuntimeError, ValueError), match="mismatch"):
                transformers.AutoModel.from_pretrained({str(tmp_path)!r} + "/" + name)
    """
    run_python(code)
    if TRANSFORMERS_5:
        assert_same_model(load(build("gpt2", seed=1), tmp_path / "part"), part, "gpt2")


@pytest.mark.skipif(TRANSFORMERS_5, reason="CI runs this on transformers 4")
def test_transformers_4_is_told_which_version_is_needed(tmp_path):
    with pytest.raises(ImportError, match="needs transformers 5"):
        type(saved("gpt2", tmp_path)).from_pretrained(tmp_path)


def as_the_first_release_wrote_it(model, folder):
    """It had no stand-ins and no quantization_config, and let transformers give tensors their original names."""
    del model._weight_conversions, model.config.quantization_config
    state = model.state_dict()
    model.save_pretrained(folder, state_dict={key: value for key, value in state.items() if value.shape != (1,)})


@needs_transformers_5
@pytest.mark.parametrize("name", ["llama", "t5", "bert", "vit"])
def test_load_opens_a_folder_of_the_first_release(name, tmp_path):
    model = saved(name, tmp_path / "new")
    as_the_first_release_wrote_it(model, tmp_path / "old")
    assert_same_model(load(build(name, seed=1), tmp_path / "old"), model, name)


@needs_transformers_5
@pytest.mark.parametrize("release", ["without a config", "with a config"])
def test_saved_folders_load_in_every_release(release, tmp_path):
    """Never write this file again: users hold folders like these."""
    stored = json.loads((TESTS / "pytorch/stored_folders.json").read_text())[release]
    (tmp_path / "config.json").write_text(json.dumps(stored["config"]))
    (tmp_path / "model.safetensors").write_bytes(bytes.fromhex(stored["file"]))
    with torch.device("meta"):
        hollow = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.from_pretrained(tmp_path))
    models = [load(hollow, tmp_path)]
    if release == "with a config":
        models.append(transformers.AutoModelForCausalLM.from_pretrained(tmp_path))
    for model in models:
        assert torch.allclose(model(torch.tensor([[1, 2]])).logits[0, 1], torch.tensor(stored["logits"]), atol=1e-4)


@needs_transformers_5
def test_a_damaged_or_float_folder_is_refused(tmp_path):
    model = build("gpt2")
    model.save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="holds no quantized layer"):
        load(model, tmp_path)
    quantize_(model)
    model.save_pretrained(tmp_path)
    whole = {key: value.clone() for key, value in safetensors.load_file(tmp_path / "model.safetensors").items()}
    for lost, message in ("lm_head.layer.scale", r"lm_head\.layer.*scale"), ("lm_head.layer.", "lacks.*lm_head"):
        kept = {key: value for key, value in whole.items() if lost not in key}
        safetensors.save_file(kept, tmp_path / "model.safetensors", {"format": "pt"})
        with pytest.raises(ValueError, match=message):
            type(model).from_pretrained(tmp_path)
        with pytest.raises(ValueError, match=message):
            load(build("gpt2"), tmp_path)


@needs_transformers_5
def test_sentence_transformers_round_trip(tmp_path):
    library, texts = require_module("sentence_transformers"), ["a b c", "c a"]
    build("bert").bert.save_pretrained(tmp_path / "float")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "b", "c"]
    transformers.BertTokenizer({word: index for index, word in enumerate(words)}).save_pretrained(tmp_path / "float")
    model = library.SentenceTransformer(str(tmp_path / "float"), device="cpu")
    with pytest.raises(TypeError, match=r"lambda model: model\.encode"):
        quantize_(model, model.tokenizer(texts, padding=True, return_tensors="pt"))
    assert any(row.float_columns for row in quantize_(model, lambda model: model.encode(texts), include="all"))
    model.save(str(tmp_path / "quantized"), create_model_card=False)
    hollow = library.SentenceTransformer(str(tmp_path / "float"), device="cpu")
    for loaded in library.SentenceTransformer(str(tmp_path / "quantized")), load(hollow, tmp_path / "quantized"):
        assert (loaded.encode(texts) == model.encode(texts)).all()


@needs_transformers_5
def test_load_fills_each_module_of_a_pipeline(tmp_path):
    """sentence-transformers cannot itself load a quantized Dense module."""

    def pipeline(seed):
        return nn.Sequential(build("gpt2", seed), nn.Identity(), nn.Sequential(nn.Linear(99, 5)))

    model = pipeline(0)
    quantize_(model)
    model[0].save_pretrained(tmp_path)
    (tmp_path / "2_Dense").mkdir()
    safetensors.save_model(model[2], tmp_path / "2_Dense/model.safetensors")
    listed = [{"name": name, "path": path} for name, path in zip("012", ["", "1_Pooling", "2_Dense"], strict=True)]
    (tmp_path / "modules.json").write_text(json.dumps(listed))
    loaded = load(pipeline(1), tmp_path)
    assert torch.equal(loaded[2](output(loaded[0], "gpt2")), model[2](output(model[0], "gpt2")))


@pytest.mark.parametrize(
    ("options", "error"), [({"bits": 5}, ValueError), ({"include": "norm"}, ValueError), ({"skip": [3]}, TypeError)]
)
def test_config_names_a_bad_argument(options, error):
    with pytest.raises(error, match=f"^{next(iter(options))}"):
        Config(**options)
