"""`include="conv"`, against PyTorch's float convolutions."""

import copy
import io
import json
import pickle

import pytest
from small_models import needs_transformers_5, nn, torch, transformers
from support import TESTS

from acl_py.torch import Config, load, quantize_, save

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning", "ignore:Using padding")
LAYERS = {
    "plain": lambda: nn.Conv2d(16, 24, 3),
    "uneven": lambda: nn.Conv2d(16, 8, (3, 2), stride=(2, 1), padding=(0, 2), dilation=(1, 3), bias=False),
    "same": lambda: nn.Conv2d(16, 8, (4, 3), padding="same", groups=2),
    "pointwise": lambda: nn.Conv2d(16, 40, 1, padding="valid"),
    "strided pointwise": lambda: nn.Conv2d(16, 8, 1, stride=(2, 3), bias=False),
    "padded pointwise": lambda: nn.Conv1d(16, 8, 1, padding=1),
    "depthwise": lambda: nn.Conv2d(16, 16, 3, stride=2, padding=1, groups=16),
    "one axis": lambda: nn.Conv1d(16, 5, 4, stride=3, padding=2),
    "weight norm": lambda: nn.utils.parametrizations.weight_norm(nn.Conv1d(16, 6, 3)),
}


def model_and_input(name, seed=0):
    torch.manual_seed(seed)
    layer = LAYERS[name]()
    return nn.Sequential(layer).eval(), torch.randn(2, 16, *[11, 9][: len(layer.kernel_size)])


def is_close(found, expected):
    return found.shape == expected.shape and 0 < (found - expected).norm() < 0.03 * expected.norm()


@pytest.mark.parametrize("name", LAYERS)
@torch.no_grad()
def test_a_convolution_is_close_and_keeps_its_layout(name, tmp_path):
    model, x = model_and_input(name)
    expected, weight = model(x), model[0].weight.clone()
    assert quantize_(copy.deepcopy(model)) == ()
    [row] = quantize_(model, x, include="conv", bits=4)
    assert (row.bits, row.shape) == (8, weight.shape) and is_close(model[0].weight, weight)
    found = model(x)
    assert is_close(found, expected) and found.is_contiguous()
    assert torch.equal(model(x[1]), found[1]) and model(x.bfloat16()).dtype == torch.bfloat16
    if x.ndim == 4:
        last = model(x.contiguous(memory_format=torch.channels_last))
        assert torch.equal(last, found) and last.is_contiguous(memory_format=torch.channels_last)
    save(model, tmp_path / "model")
    other, _ = model_and_input(name, seed=1)
    quantize_(other, include="conv")
    other.load_state_dict(model.state_dict())
    for same in other, pickle.loads(pickle.dumps(model)), load(model_and_input(name, 2)[0], tmp_path / "model"):
        assert torch.equal(same(x), found)


@pytest.mark.parametrize("name", ["uneven", "strided pointwise", "one axis"])
def test_a_convolution_compiles_and_exports(name):
    model, x = model_and_input(name)
    quantize_(model, include="conv")
    file = io.BytesIO()
    torch.export.save(torch.export.export(model, (x,)), file)
    exported = torch.export.load(io.BytesIO(file.getvalue())).module()
    for graph in exported, torch.compile(model, fullgraph=True, backend="aot_eager"):
        assert torch.equal(graph(x), model(x))


def test_what_cannot_be_replaced_stays_and_bad_input_is_named(tmp_path):
    class Shifted(nn.Conv1d):
        def forward(self, x):
            return super().forward(x) + 1

    others = nn.Sequential(nn.Conv2d(2, 2, 3, padding=1, padding_mode="reflect"), Shifted(2, 2, 1), nn.LazyConv1d(2, 1))
    notes = [row.note for row in quantize_(others, include="all")]
    assert notes == ["its padding is reflect", "it has a forward of its own", "it has no weights"]
    model, x = model_and_input("plain")
    quantize_(model, include="conv")
    save(model, tmp_path / "model")
    with pytest.raises(ValueError, match=r"0\.weight does not fit.*stride"):
        load(nn.Sequential(nn.Conv2d(16, 24, 3, stride=2)), tmp_path / "model")
    strided = nn.Sequential(nn.Conv2d(16, 24, 3, stride=2))
    quantize_(strided, include="conv")
    with pytest.raises(RuntimeError, match="stride"):
        strided.load_state_dict(model.state_dict())
    with pytest.raises(ValueError, match="kernel of weight is 3 long"):
        model(x[..., :1])
    with pytest.raises(ValueError, match="must have 16 channels"):
        model(x[:, :3])
    with pytest.raises(RuntimeError, match="no gradients"):
        nn.Sequential(nn.PReLU(), model)(x).sum().backward()
    x[1, 2, 3, 4] = torch.nan
    with pytest.raises(ValueError, match=r"NaN.*layer 0, row \[1\]"):
        model(x)


@torch.no_grad()
def test_a_pointwise_convolution_keeps_only_large_channels_in_float():
    model, x = model_and_input("pointwise")
    assert quantize_(copy.deepcopy(model), x, include="conv")[0].float_columns == ()
    x[:, [1, 4, 5, 12]] *= 100
    expected = model(x)
    [row] = quantize_(model, x, include="conv")
    assert row.float_columns == (1, 4, 5, 12) and row.error < 1e-3
    assert (model(x) - expected).norm() < 1e-3 * expected.norm()


def resnet(activation="relu"):
    config = transformers.ResNetConfig(hidden_sizes=[32, 64], depths=[1, 1], embedding_size=16, hidden_act=activation)
    model = transformers.ResNetModel(config)
    for norm in model.modules():
        if isinstance(norm, nn.BatchNorm2d):
            for tensor in norm.weight, norm.bias, norm.running_mean:
                tensor.data.normal_()
            norm.running_var.uniform_(0.5, 2)
    return model, torch.randn(2, 3, 32, 32)


@pytest.mark.parametrize("activation", ["relu", "gelu"])
@pytest.mark.parametrize("name", ["embedder.embedder", "encoder.stages.0.layers.0.shortcut"])
def test_a_folded_norm_acts_as_its_module_does(name, activation):
    model, _ = resnet(activation)
    quantize_(model.eval(), include="conv")
    block = model.get_submodule(name)
    x, in_turn = torch.randn(2, block.convolution.in_channels, 9, 9), nn.Sequential(*block.children())

    def agrees():
        return torch.allclose(block(x), in_turn(x), atol=1e-4)

    with torch.no_grad(), torch.profiler.profile() as profile:
        block(x)
    assert "aten::batch_norm" not in {event.key for event in profile.key_averages()} and agrees()
    with pytest.raises(RuntimeError, match="no gradients"):
        block(x).sum().backward()
    with torch.no_grad():
        block.normalization.bias.data[0] = 100
        assert agrees()
        block.normalization.train()
        assert agrees()
        block.normalization.eval().register_forward_hook(lambda module, arguments, result: -result)
        assert agrees()


@torch.no_grad()
def test_a_folded_norm_has_the_same_bits_in_a_graph():
    model, x = resnet()
    quantize_(model.eval(), include="conv")
    block = model.embedder.embedder
    for graph in torch.export.export(block, (x,)).module(), torch.compile(block, fullgraph=True, backend="aot_eager"):
        assert torch.equal(graph(x), block(x))


def wav2vec2():
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.Wav2Vec2Config(**sizes, conv_dim=[32] * 7, conv_bias=True)
    return transformers.Wav2Vec2Model(config), torch.randn(1, 4000)


@needs_transformers_5
@pytest.mark.parametrize("build", [resnet, wav2vec2])
@torch.no_grad()
def test_whole_models_go_through_transformers(build, tmp_path):
    torch.manual_seed(0)
    model, x = build()
    expected = model.eval()(x)[0]
    model.save_pretrained(tmp_path / "float")
    quantize_(model, include="all")
    assert (model(x)[0] - expected).norm() < 0.1 * expected.norm()
    assert not any(isinstance(each, nn.Conv1d | nn.Conv2d) for each in model.modules())
    model.save_pretrained(tmp_path / "quantized")
    for folder, options in ("float", {"quantization_config": Config(include="all")}), ("quantized", {}):
        loaded, found = type(model).from_pretrained(tmp_path / folder, output_loading_info=True, **options)
        assert not any(found.values()) and torch.equal(loaded(x)[0], model(x)[0])
    save(model, tmp_path / "model")
    for path in "model", "quantized":
        assert torch.equal(load(build()[0], tmp_path / path)(x)[0], model(x)[0])
        assert torch.equal(load(loaded, tmp_path / path)(x)[0], model(x)[0])


def stored_model():
    return nn.Sequential(nn.Conv2d(8, 4, (3, 2), padding=1), nn.Conv2d(4, 2, 1, stride=2), nn.Flatten(0))


def test_saved_convolutions_load_in_every_release(tmp_path):
    """Never write this file again: users hold files like it."""
    stored = json.loads((TESTS / "pytorch/stored_convolutions.json").read_text())
    (tmp_path / "model").write_bytes(bytes.fromhex(stored["file"]))
    x = torch.arange(48.0).reshape(1, 8, 3, 2) % 7 - 3
    assert load(stored_model(), tmp_path / "model")(x).tolist() == stored["result"]
