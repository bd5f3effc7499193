"""The encoder's forward pass. Sequences lie one after another in the rows of a matrix, so no padding is computed."""

from collections.abc import Sequence

import numpy as np

from acl_py.functions._transformer import attend_packed, layer_norm
from acl_py.runtime._floats import in_standard_floats
from acl_py.runtime._threads import get_num_threads
from acl_py.text._bert_config import RELATIVE_BUCKETS, BertConfig
from acl_py.text._checkpoint import Checkpoint
from acl_py.text._layers import Ids, Module, buffers, diagonals
from acl_py.text._math import Floats


class Norm(Module):
    def __init__(self, config: BertConfig, checkpoint: Checkpoint, module: str) -> None:
        self.weight = checkpoint.floats(f"{module}.weight", config.width)
        self.bias = checkpoint.floats(f"{module}.bias", config.width)
        self.eps = config.eps

    def add(self, x: Floats, addend: Floats, threads: int | None) -> None:
        """x = norm(x + addend)"""
        layer_norm(addend, self.weight, self.bias, eps=self.eps, residual=x, out=x, threads=threads)


class Block(Module):
    def __init__(self, config: BertConfig, checkpoint: Checkpoint, prefix: str) -> None:
        names, width, inner = config.architecture.names, config.width, config.inner_width
        projections = {prefix + name: width for name in (names.query, names.key, names.value)}
        self.qkv = checkpoint.linear(projections, width, bias=True)
        self.output = checkpoint.linear({prefix + names.output: width}, width, bias=True)
        self.attention_norm = Norm(config, checkpoint, prefix + names.attention_norm)
        self.up = checkpoint.linear({prefix + names.up: inner}, width, bias=True, activation=config.activation)
        self.down = checkpoint.linear({prefix + names.down: width}, inner, bias=True)
        self.output_norm = Norm(config, checkpoint, prefix + names.output_norm)


def relative_bucket(offset: int) -> int:
    """Which of MPNet's biases is for a key that lies `offset` places after its query."""
    distance, each_way = abs(offset), RELATIVE_BUCKETS // 2
    # From a distance of 8 there are two buckets for each doubling, which is one for each doubling of its square.
    bucket = distance if distance < 8 else min((distance * distance).bit_length() + 1, each_way - 1)
    return bucket + (each_way if offset > 0 else 0)


class Bert(Module):
    """`sample` holds the sequences of token ids that choose each layer's float columns."""

    def __init__(self, config: BertConfig, checkpoint: Checkpoint, sample: Sequence[Ids]) -> None:
        self.config = config
        architecture, width = config.architecture, config.width
        prefix = "" if "embeddings.word_embeddings.weight" in checkpoint else architecture.prefix
        self.words = checkpoint.table(f"{prefix}embeddings.word_embeddings", config.vocabulary, width)
        self.places = checkpoint.floats(f"{prefix}embeddings.position_embeddings.weight", config.positions, width)
        self.types: Floats | None = None
        if architecture.has_token_types:
            name = f"{prefix}embeddings.token_type_embeddings.weight"
            self.types = checkpoint.floats(name, config.token_types, width)
        self.first_norm = Norm(config, checkpoint, f"{prefix}embeddings.LayerNorm")
        self.blocks = [Block(config, checkpoint, f"{prefix}{architecture.blocks}.{i}.") for i in range(config.blocks)]
        self.bias_by_offset: Floats | None = None
        if architecture.has_relative_bias:
            name = f"{prefix}encoder.relative_attention_bias.weight"
            buckets = [relative_bucket(offset) for offset in range(1 - config.context, config.context)]
            self.bias_by_offset = checkpoint.floats(name, RELATIVE_BUCKETS, config.heads)[buckets].T.copy()
        # Heads for other tasks do not touch the hidden states.
        checkpoint.check_all_used(rf"^(?!{prefix}(embeddings|encoder|transformer)\.)|\.(position|token_type)_ids$")
        self(np.concatenate(sample), [len(ids) for ids in sample])
        self.settle()

    def _positions(self, ids: Ids, lengths: Sequence[int]) -> Ids:
        if not self.config.architecture.counts_from_padding:
            return np.concatenate([np.arange(length) for length in lengths])
        counted = ids != self.config.padding_id
        counts = np.concatenate([np.cumsum(part) for part in np.split(counted, np.cumsum(lengths))])
        positions: Ids = counts * counted + self.config.padding_id
        return positions

    @in_standard_floats
    def __call__(
        self,
        ids: Ids,
        lengths: Sequence[int],
        *,
        types: Ids | None = None,
        wanted: Ids | None = None,
        threads: int | None = None,
    ) -> Floats:
        """The hidden state of each token, or only of those whose rows are `wanted`."""
        threads = threads or get_num_threads()  # Otherwise each operator would ask the system.
        rows, width, heads = len(ids), self.config.width, self.config.heads
        x, y, mixed, qkv, inner = buffers(rows, width, width, width, 3 * width, self.config.inner_width)
        q, k, v = qkv.reshape(rows, 3, heads, -1).swapaxes(0, 1)
        mixed_by_head = mixed.reshape(rows, heads, -1)
        bias = None if self.bias_by_offset is None else diagonals(self.bias_by_offset)

        x[...] = self.places[self._positions(ids, lengths)]
        if self.types is not None:
            x += self.types[0 if types is None else types]
        self.first_norm.add(x, self.words.dequantize(ids), threads)
        for block in self.blocks:
            block.qkv(x, out=qkv, threads=threads)
            attend_packed(q, k, v, lengths, mask=bias, out=mixed_by_head, threads=threads)
            if wanted is not None and block is self.blocks[-1]:
                # After the last attention no token affects another.
                x, mixed, y, inner = x[wanted], mixed[wanted], y[: len(wanted)], inner[: len(wanted)]
            block.output(mixed, out=y, threads=threads)
            block.attention_norm.add(x, y, threads)
            block.up(x, out=inner, threads=threads)
            block.down(inner, out=y, threads=threads)
            block.output_norm.add(x, y, threads)
        return x
