"""`include="attention"`, against the same quantized layers with PyTorch's attention."""

import copy

import pytest
from small_models import IDS, MODELS, TRANSFORMERS_5, build, mlp, needs_transformers_5, output, torch, transformers

import acl_py
from acl_py.torch import load, quantize_, save

PADDED = {"input_ids": IDS, "attention_mask": (torch.arange(12) >= torch.tensor([[5], [0]])).long()}


def pair(name, **options):
    """Large queries and keys, so that it matters which tokens are attended to."""
    theirs = build(name).float()
    for tensor_name, tensor in theirs.named_parameters():
        if name != "t5" and tensor.ndim == 2 and ("attn" in tensor_name or "attention" in tensor_name):
            tensor.data *= 5
    ours = copy.deepcopy(theirs)
    quantize_(theirs, **options), quantize_(ours, include="attention", **options)
    return ours, theirs


def is_close(found, expected):
    return 0 < (found - expected).norm() < 0.03 * expected.norm()


@pytest.fixture
def calls(monkeypatch):
    made, attention = [], acl_py.attention
    monkeypatch.setattr(acl_py, "attention", lambda *given, **options: made.append(1) or attention(*given, **options))
    return made


@needs_transformers_5
@pytest.mark.parametrize("name", ["gpt2", "untied", "gemma", "t5", "bert", "vit"])
@torch.no_grad()
def test_it_is_close_with_and_without_padding(name, calls):
    ours, theirs = pair(name)
    assert is_close(output(ours, name), output(theirs, name))
    assert len(calls) == (3 if name == "t5" else 1)
    if name != "vit":
        arguments, kept = MODELS[name][1] | PADDED, PADDED["attention_mask"].bool()
        assert is_close(ours(**arguments)[0][kept], theirs(**arguments)[0][kept])


@needs_transformers_5
@pytest.mark.parametrize("is_static", [False, True])
@torch.no_grad()
def test_a_prompt_in_pieces_gives_what_the_whole_gives(is_static):
    ours, _ = pair("untied")
    cache = transformers.StaticCache(ours.config, 20) if is_static else transformers.DynamicCache()
    pieces = [ours(piece, past_key_values=cache).logits for piece in IDS.split([7, 4, 1], dim=1)]
    assert torch.allclose(torch.cat(pieces, 1), ours(IDS).logits, atol=0.01)


@needs_transformers_5
@pytest.mark.parametrize("arguments", [{"input_ids": IDS}, PADDED])
@torch.no_grad()
def test_the_weights_come_from_pytorch(arguments, calls):
    ours, theirs = pair("untied")
    theirs.set_attn_implementation("eager")
    found, expected = (model(**arguments, output_attentions=True).attentions[0] for model in (ours, theirs))
    assert torch.equal(found, expected) and not calls


@needs_transformers_5
def test_skipped_layers_and_dropout_keep_pytorchs_attention(calls):
    ours, theirs = pair("untied", skip="self_attn")
    assert torch.equal(output(ours, "untied"), output(theirs, "untied"))
    output(pair("bert")[0].train(), "bert")
    assert not calls


@needs_transformers_5
def test_a_file_says_which_attention_it_has(tmp_path):
    ours, theirs = pair("t5")
    expected = {"ours": output(ours, "t5"), "theirs": output(theirs, "t5")}
    save(ours, tmp_path / "ours"), save(theirs, tmp_path / "theirs")
    assert torch.equal(output(load(theirs, tmp_path / "ours"), "t5"), expected["ours"])
    assert torch.equal(output(load(ours, tmp_path / "theirs"), "t5"), expected["theirs"])
    for name, model in ("ours", theirs), ("theirs", ours):
        model.save_pretrained(tmp_path / "folder")
        assert torch.equal(output(type(model).from_pretrained(tmp_path / "folder"), "t5"), expected[name])


@needs_transformers_5
def test_the_operator_compiles_is_profiled_and_gives_no_gradients():
    ours, _ = pair("gpt2")
    expected = output(ours, "gpt2")
    with torch.profiler.profile() as profile:
        logits = ours(IDS).logits
    assert torch.equal(logits, expected) and "acl_py::attention" in {event.key for event in profile.key_averages()}
    assert torch.allclose(output(torch.compile(ours, fullgraph=True, backend="eager"), "gpt2"), expected, atol=0.01)
    q = torch.ones(1, 1, 2, 8, requires_grad=True)
    with pytest.raises(RuntimeError, match="no gradients"):
        torch.ops.acl_py.attention(q, q, q, None, False, None).sum().backward()


def test_the_report_says_where_attention_stays_in_float():
    assert "only in models of transformers" in str(quantize_(mlp(), include="all"))
    model = build("bert")
    if TRANSFORMERS_5:
        model.set_attn_implementation("eager")
    model.config.output_attentions = True
    reason = "its config asks for the weights" if TRANSFORMERS_5 else "needs transformers 5"
    assert reason in str(quantize_(model, include="attention"))
