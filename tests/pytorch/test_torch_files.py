import json
import os
import re
import sys

import pytest
from small_models import MODELS, build, mlp, nn, output, torch
from support import TESTS, require_module

from acl_py.torch import load, quantize_, save

safetensors = require_module("safetensors")
require_module("safetensors.torch")
X = torch.linspace(-1, 2, 140).reshape(2, 70)


@pytest.fixture
def path(tmp_path):
    model = mlp()
    quantize_(model, X)
    save(model, tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


def rewrite(path, change):
    with safetensors.safe_open(path, "pt") as file:
        tensors, metadata = {key: file.get_tensor(key).clone() for key in file.offset_keys()}, file.metadata()
    change(tensors, metadata)
    safetensors.torch.save_file(tensors, path, metadata)


def assert_refused(path, message, model=None):
    model = model or mlp(seed=1)
    before = [*model.modules(), *model.parameters()]
    with pytest.raises(ValueError, match=message):
        load(model, path)
    assert list(map(id, [*model.modules(), *model.parameters()])) == list(map(id, before))


@pytest.mark.parametrize("name", MODELS)
def test_a_file_loads_into_a_float_a_quantized_and_a_meta_model(name, tmp_path):
    model, path = build(name), tmp_path / "model.safetensors"
    quantize_(model, MODELS[name][1])
    save(model, path)
    with torch.device("meta"):
        hollow = build(name).float().train()
    targets = [build(name, seed=1), build(name, seed=2), hollow]
    quantize_(targets[1])
    for target in targets:
        load(target, path)
    path.write_bytes(b"")
    for target in targets:
        assert torch.equal(output(target, name), output(model, name))
        assert list(target.state_dict()) == list(model.state_dict())
        assert len(list(target.parameters())) == len(list(model.parameters()))


def test_a_tied_weight_is_stored_once_in_float_too(tmp_path):
    for skip in (), "lm_head":
        model = build("gpt2")
        quantize_(model, skip=skip)
        save(model, tmp_path / "model")
        stored = safetensors.torch.load_file(tmp_path / "model")
        assert sum(tensor.shape == (99, 64) for tensor in stored.values()) == 1
        assert torch.equal(output(load(build("gpt2", seed=1), tmp_path / "model"), "gpt2"), output(model, "gpt2"))


def test_format_2_loads_in_every_release(tmp_path):
    """Never write this file again: users hold files like it."""
    stored = json.loads((TESTS / "stored_model_format_2.json").read_text())
    (tmp_path / "model").write_bytes(bytes.fromhex(stored["file"]))
    with torch.device("meta"):
        model = nn.Sequential(nn.Embedding(3, 10), nn.PReLU(), nn.Linear(10, 10), nn.Linear(10, 3, bias=False))
    assert load(model, tmp_path / "model")(torch.tensor([2, 0])).tolist() == stored["result"]


def test_a_cut_file_is_refused_with_the_tensor(path):
    whole = path.read_bytes()
    for length, message in (
        (0, "before its first"),
        (50, "before its first"),
        (len(whole) - 500, r"in \d\.layer\.weight"),
    ):
        path.write_bytes(whole[:length])
        assert_refused(path, f"cut short, {message}")
    path.write_bytes(b"some other kind of file")
    assert_refused(path, "not a sound safetensors file")
    path.write_bytes((2000).to_bytes(8, "little") + b"[" * 2000)
    assert_refused(path, "not a sound safetensors file")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tensors, metadata: metadata.update(acl_py_format="3"), "stored in format 3"),
        (lambda tensors, metadata: tensors["2.layer.format"].fill_(3), r"2\.layer.*stored in format 3"),
        (lambda tensors, metadata: metadata.pop("acl_py_format"), "not written by acl_py.torch.save"),
        (lambda tensors, metadata: metadata.update(acl_py_layers="[1]"), "metadata is damaged"),
        (lambda tensors, metadata: metadata.update(acl_py_layers="[" * 2000), "damaged, in acl_py_layers"),
        (lambda tensors, metadata: metadata.update(acl_py_format="[" * 2000), "damaged, in acl_py_format"),
        (lambda tensors, metadata: tensors.pop("2.layer.scale"), r"2\.layer.*scale"),
        (lambda tensors, metadata: tensors["2.layer.scale"].fill_(torch.nan), r"2\.layer.*scale.*NaN"),
        (lambda tensors, metadata: tensors.pop("1.bias"), r"lacks 1\.bias"),
        (lambda tensors, metadata: tensors.update({"1.bias": torch.ones(40).int()}), r"1\.bias has dtype"),
        (lambda tensors, metadata: tensors.update(surplus=torch.ones(1)), "holds surplus"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(path, change, message):
    rewrite(path, change)
    assert_refused(path, message)


def test_a_file_for_another_model_is_refused(path):
    assert_refused(path, r"0\.weight does not fit.*\(40, 70\).*\(41, 70\)", mlp(width=41))
    assert_refused(path, r"holds 2\.weight", mlp()[:2])
    assert_refused(path, r"lacks 3\.weight", mlp().append(nn.Linear(9, 9)))
    assert_refused(path, r"lacks 2\.bias", mlp()[:2].append(nn.Linear(40, 9)))
    with pytest.raises(FileNotFoundError):
        load(mlp(), path.with_name("absent"))


def test_save_does_not_pretend_to_write_gguf(tmp_path):
    with pytest.raises(ValueError, match="not GGUF"):
        save(mlp(), tmp_path / "model.gguf")


def test_an_interrupted_save_leaves_the_old_file(path, monkeypatch):
    def interrupt(file):
        raise KeyboardInterrupt

    whole = path.read_bytes()
    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        save(mlp(), path)
    assert path.read_bytes() == whole and list(path.parent.iterdir()) == [path]


def test_progress_shows_only_on_a_terminal(path, capsys, monkeypatch):
    quantize_(mlp()), load(mlp(), path)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    quantize_(mlp()), load(mlp(), path)
    shown = capsys.readouterr().err
    assert re.search("quantizing: .*0/2.*loading: .*0/2", shown, re.DOTALL)
