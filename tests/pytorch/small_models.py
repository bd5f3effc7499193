"""Real architectures with few, random weights."""

import pytest
from support import require_module

torch, transformers = require_module("torch"), require_module("transformers")
nn = torch.nn
TRANSFORMERS_5 = int(transformers.__version__.partition(".")[0]) >= 5
needs_transformers_5 = pytest.mark.skipif(not TRANSFORMERS_5, reason="CI also runs these tests on transformers 4")

_DECODER = {"vocab_size": 99, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
_SIZES = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 1, "num_attention_heads": 2}
IDS = torch.arange(3, 27).reshape(2, 12)


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.stack = nn.TransformerEncoder(nn.TransformerEncoderLayer(64, 2, 96, batch_first=True), 2)

    def forward(self, x):
        return (self.stack(x),)


def _llama():
    config = transformers.LlamaConfig(**_DECODER, **_SIZES, tie_word_embeddings=True)
    option = "dtype" if TRANSFORMERS_5 else "torch_dtype"
    return transformers.AutoModelForCausalLM.from_config(config, **{option: torch.bfloat16})


def _untied():
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**_DECODER, **_SIZES, tie_word_embeddings=False))


def _gemma():
    config = transformers.Gemma3TextConfig(**_DECODER, **_SIZES, num_key_value_heads=1, head_dim=32)
    return transformers.Gemma3ForCausalLM(config)


def _t5():
    config = transformers.T5Config(
        vocab_size=99, d_model=64, d_kv=32, d_ff=96, num_layers=1, num_heads=2, decoder_start_token_id=0
    )
    return transformers.T5ForConditionalGeneration(config)


def _noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(1))


# How to build each, and arguments for it.
MODELS = {
    "gpt2": (
        lambda: transformers.GPT2LMHeadModel(transformers.GPT2Config(**_DECODER, n_embd=64, n_layer=1, n_head=2)),
        {"input_ids": IDS},
    ),
    "llama": (_llama, {"input_ids": IDS}),
    "untied": (_untied, {"input_ids": IDS}),
    "gemma": (_gemma, {"input_ids": IDS}),
    "t5": (_t5, {"input_ids": IDS, "decoder_input_ids": IDS, "use_cache": False}),
    "bert": (
        lambda: transformers.BertForMaskedLM(transformers.BertConfig(vocab_size=99, **_SIZES)),
        {"input_ids": IDS},
    ),
    "vit": (
        lambda: transformers.ViTModel(transformers.ViTConfig(**_SIZES, image_size=32)),
        {"pixel_values": _noise(2, 3, 32, 32)},
    ),
    "encoder": (Encoder, {"x": _noise(2, 12, 64)}),
}


def build(name, seed=0):
    torch.manual_seed(seed)
    return MODELS[name][0]().eval()


def output(model, name):
    with torch.no_grad():
        return model(**MODELS[name][1])[0]


def mlp(seed=0, width=40):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(70, width), nn.LayerNorm(width), nn.Linear(width, 9, bias=False)).eval()
