"""The encoder architectures, which differ only in names and switches."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from acl_py._bind._values import Activation
from acl_py.text._settings import Settings


class BlockNames(NamedTuple):
    query: str = "attention.self.query"
    key: str = "attention.self.key"
    value: str = "attention.self.value"
    output: str = "attention.output.dense"
    attention_norm: str = "attention.output.LayerNorm"
    up: str = "intermediate.dense"
    down: str = "output.dense"
    output_norm: str = "output.LayerNorm"


@dataclass(frozen=True)
class Architecture:
    """The defaults are BERT's."""

    prefix: str = "bert."  # of the encoder's tensors, in a model that has a head
    blocks: str = "encoder.layer"
    names: BlockNames = field(default_factory=BlockNames)
    renamed_settings: tuple[tuple[str, str], ...] = ()
    has_token_types: bool = True
    marks_second_text: bool = True  # whether the second text of a pair has token type 1
    counts_from_padding: bool = False  # whether positions start after the padding token's id, and skip that token
    has_relative_bias: bool = False
    # A classifier is a layer on the first token, an activation, and a layer that gives the logits.
    classifier: tuple[str, str, str] = ("bert.pooler.dense", "tanh", "classifier")


_ROBERTA = Architecture(
    prefix="roberta.",
    marks_second_text=False,
    counts_from_padding=True,
    classifier=("classifier.dense", "tanh", "classifier.out_proj"),
)
ARCHITECTURES = {
    "bert": Architecture(),
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA,
    "mpnet": replace(
        _ROBERTA,
        prefix="mpnet.",
        names=BlockNames(
            query="attention.attn.q",
            key="attention.attn.k",
            value="attention.attn.v",
            output="attention.attn.o",
            attention_norm="attention.LayerNorm",
        ),
        has_token_types=False,
        has_relative_bias=True,
    ),
    "distilbert": Architecture(
        prefix="distilbert.",
        blocks="transformer.layer",
        names=BlockNames(
            query="attention.q_lin",
            key="attention.k_lin",
            value="attention.v_lin",
            output="attention.out_lin",
            attention_norm="sa_layer_norm",
            up="ffn.lin1",
            down="ffn.lin2",
            output_norm="output_layer_norm",
        ),
        renamed_settings=(
            ("hidden_size", "dim"),
            ("intermediate_size", "hidden_dim"),
            ("num_attention_heads", "n_heads"),
            ("num_hidden_layers", "n_layers"),
            ("hidden_act", "activation"),
        ),
        has_token_types=False,
        marks_second_text=False,
        classifier=("pre_classifier", "relu", "classifier"),
    ),
}

RELATIVE_BUCKETS = 32
_ACTIVATIONS: dict[str, Activation] = {
    **dict.fromkeys(["gelu", "gelu_python"], "gelu"),
    **dict.fromkeys(["gelu_new", "gelu_fast", "gelu_pytorch_tanh"], "gelu_tanh"),
    **dict.fromkeys(["silu", "swish"], "silu"),
    "relu": "relu",
}
_IMPLEMENTED = {
    "position_embedding_type": "absolute",
    "is_decoder": False,
    "add_cross_attention": False,
    "pruned_heads": {},
    "relative_attention_num_buckets": RELATIVE_BUCKETS,
}


@dataclass(frozen=True)
class BertConfig:
    architecture: Architecture
    vocabulary: int
    width: int
    inner_width: int
    heads: int
    blocks: int
    positions: int
    token_types: int
    padding_id: int
    activation: Activation
    eps: float

    @classmethod
    def read(cls, config: Settings) -> "BertConfig":
        architecture = ARCHITECTURES[config.one_of("model_type", ARCHITECTURES)]
        config.require(_IMPLEMENTED)

        def key(name: str) -> str:
            return dict(architecture.renamed_settings).get(name, name)

        found = cls(
            architecture,
            vocabulary=config.count("vocab_size"),
            width=config.count(key("hidden_size")),
            inner_width=config.count(key("intermediate_size")),
            heads=config.count(key("num_attention_heads")),
            blocks=config.count(key("num_hidden_layers")),
            positions=config.count("max_position_embeddings"),
            token_types=config.count("type_vocab_size", 2) if architecture.has_token_types else 0,
            padding_id=config.get("pad_token_id", int, 1),
            activation=_ACTIVATIONS[config.one_of(key("hidden_act"), _ACTIVATIONS, "gelu")],
            eps=config.positive("layer_norm_eps", 1e-12),
        )
        if found.width % found.heads:
            raise config.damaged(key("num_attention_heads"), f"a divisor of the width, {found.width}")
        if not 2 <= found.context <= found.positions:
            raise config.damaged("max_position_embeddings", "at least 2, after those that pad_token_id sets aside")
        return found

    @property
    def context(self) -> int:
        """The most tokens in a sequence."""
        return self.positions - (self.padding_id + 1 if self.architecture.counts_from_padding else 0)
