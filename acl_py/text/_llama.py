"""The decoder's forward pass. The new tokens of several sequences lie one after another in the rows of a matrix."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from acl_py.functions._transformer import KVCache, attend_packed, gate, rms_norm, rotary_table, rotate_positions
from acl_py.runtime._floats import in_standard_floats
from acl_py.runtime._threads import get_num_threads
from acl_py.text._checkpoint import Checkpoint
from acl_py.text._layers import Ids, LookUp, Module, buffers, diagonals
from acl_py.text._llama_config import LlamaConfig
from acl_py.text._math import Doubles, Floats

# Enough to repay reading the weights, and few enough to bound the memory of a pass.
ROWS_AT_ONCE = 512


class Block(Module):
    def __init__(self, config: LlamaConfig, checkpoint: Checkpoint, prefix: str, bits: int) -> None:
        width, inner, head_size = config.width, config.inner_width, config.head_size
        q_width, kv_width = config.heads * head_size, config.kv_heads * head_size

        def linear(inputs: int, bias: bool, outputs: dict[str, int]) -> Any:
            return checkpoint.linear({prefix + name: outputs[name] for name in outputs}, inputs, bias=bias, bits=bits)

        projections = {"self_attn.q_proj": q_width, "self_attn.k_proj": kv_width, "self_attn.v_proj": kv_width}
        self.attention_norm = checkpoint.floats(f"{prefix}input_layernorm.weight", width)
        self.qkv = linear(width, config.has_qkv_bias, projections)
        if config.has_head_norms:
            self.q_norm = checkpoint.floats(f"{prefix}self_attn.q_norm.weight", head_size)
            self.k_norm = checkpoint.floats(f"{prefix}self_attn.k_norm.weight", head_size)
        self.output = linear(q_width, config.has_output_bias, {"self_attn.o_proj": width})
        self.mlp_norm = checkpoint.floats(f"{prefix}post_attention_layernorm.weight", width)
        self.gate_and_up = linear(width, config.has_mlp_bias, {"mlp.gate_proj": inner, "mlp.up_proj": inner})
        self.down = linear(inner, config.has_mlp_bias, {"mlp.down_proj": width})


class Angles:
    """The rotary embedding's cosines and sines. They are kept, as working them out would show in a token's time."""

    def __init__(self, frequencies: Doubles) -> None:
        self._frequencies = frequencies
        self._table = rotary_table(frequencies, [])

    def at(self, positions: Ids, longest: int) -> Floats:
        """All the `positions` are below `longest`."""
        table = self._table  # Another thread may replace it meanwhile, even by a shorter one.
        if len(table) < longest:
            more = rotary_table(self._frequencies, np.arange(len(table), longest + ROWS_AT_ONCE))
            table = self._table = np.concatenate([table, more])
        return table[positions]


def _table_and_head(config: LlamaConfig, checkpoint: Checkpoint, prefix: str) -> tuple[str, str]:
    """Their names, which are one if they are tied. A file may then hold either, or both."""
    names = f"{prefix}embed_tokens", "lm_head"
    stored = [name for name in names if f"{name}.weight" in checkpoint]
    if not config.is_tied or not stored:
        return names
    if len(stored) == 2 and not checkpoint.are_equal(names, config.vocabulary, config.width):
        return names
    return stored[0], stored[0]


class Llama(Module):
    """`sample` holds the sequences of token ids that choose each layer's float columns."""

    words: LookUp

    def __init__(self, config: LlamaConfig, checkpoint: Checkpoint, sample: Sequence[Ids], bits: int = 8) -> None:
        self.config = config
        self.angles = Angles(config.frequencies)
        prefix = "" if "norm.weight" in checkpoint else "model."
        table, head = _table_and_head(config, checkpoint, prefix)
        self.blocks = [Block(config, checkpoint, f"{prefix}layers.{i}.", bits) for i in range(config.blocks)]
        self.last_norm = checkpoint.floats(f"{prefix}norm.weight", config.width)
        self.head = checkpoint.linear({head: config.vocabulary}, config.width, bias=False)
        if table != head:
            self.words = checkpoint.table(table, config.vocabulary, config.width)
        checkpoint.check_all_used(r"\.rotary_emb\.inv_freq$")
        if checkpoint.needs_sample:
            embedded = checkpoint.rows(table, config.vocabulary, config.width, np.concatenate(sample))
            lengths, caches = [len(ids) for ids in sample], [self.new_cache() for _ in sample]
            self.head(self._transform(embedded, lengths, caches, None, None))
        self.settle()
        if table == head:
            self.words = cast(LookUp, self.head)

    def new_cache(self) -> list[KVCache]:
        return [KVCache() for _ in self.blocks]

    @in_standard_floats
    def __call__(
        self,
        ids: Ids,
        lengths: Sequence[int],
        caches: Sequence[list[KVCache]],
        *,
        wanted: Ids | None = None,
        out: Floats | None = None,
        threads: int | None = None,
    ) -> Floats:
        """The logits after each token, or only after those whose rows are `wanted`. Each sequence has a cache."""
        threads = threads or get_num_threads()  # Otherwise each operator would ask the system.
        hidden = self._transform(self.words.dequantize(ids), lengths, caches, wanted, threads)
        return self.head(hidden, out=out, threads=threads)

    def _window_mask(self, longest: int) -> NDArray[np.bool_] | None:
        if self.config.window is None or longest <= self.config.window:
            return None
        return diagonals(np.arange(1 - longest, longest)[None] > -self.config.window)

    def _transform(
        self,
        embedded: Floats,
        lengths: Sequence[int],
        caches: Sequence[list[KVCache]],
        wanted: Ids | None,
        threads: int | None,
    ) -> Floats:
        config, rows = self.config, len(embedded)
        width, inner, heads, kv_heads, eps = config.width, config.inner_width, config.heads, config.kv_heads, config.eps
        q_width, kv_width = heads * config.head_size, kv_heads * config.head_size
        x, y, normed, mixed, qkv, both = buffers(rows, width, width, width, q_width, q_width + 2 * kv_width, 2 * inner)
        by_head = qkv.reshape(rows, -1, config.head_size)
        q, k, v = by_head[:, :heads], by_head[:, heads:-kv_heads], by_head[:, -kv_heads:]
        q_and_k = by_head[:, :-kv_heads]
        mixed_by_head = mixed.reshape(rows, heads, -1)
        gates, ups = both[:, :inner], both[:, inner:]

        spans = [(len(cache[0]), len(cache[0]) + length) for cache, length in zip(caches, lengths, strict=True)]
        longest = max(end for _, end in spans)
        angles = self.angles.at(np.concatenate([np.arange(*span) for span in spans]), longest)
        mask = self._window_mask(longest)

        # Each norm first adds y, the result of the step before, to the residual stream x.
        x[...] = 0
        y[...] = embedded
        for block, block_caches in zip(self.blocks, zip(*caches, strict=True), strict=True):
            rms_norm(y, block.attention_norm, eps=eps, residual=x, out=normed, threads=threads)
            block.qkv(normed, out=qkv, threads=threads)
            if config.has_head_norms:
                rms_norm(q, block.q_norm, eps=eps, out=q, threads=threads)
                rms_norm(k, block.k_norm, eps=eps, out=k, threads=threads)
            rotate_positions(q_and_k, angles, interleaved=config.is_interleaved, threads=threads)
            attend_packed(
                q, k, v, lengths, mask=mask, causal=True, caches=block_caches, out=mixed_by_head, threads=threads
            )
            if wanted is not None and block is self.blocks[-1]:
                # After the last attention no token affects another.
                x, mixed = x[wanted], mixed[wanted]
                y, normed, both, gates, ups = (each[: len(wanted)] for each in (y, normed, both, gates, ups))
            block.output(mixed, out=y, threads=threads)
            rms_norm(y, block.mlp_norm, eps=eps, residual=x, out=normed, threads=threads)
            block.gate_and_up(normed, out=both, threads=threads)
            gate(gates, ups, out=gates, threads=threads)
            block.down(gates, out=y, threads=threads)
        return rms_norm(y, self.last_norm, eps=eps, residual=x, out=normed, threads=threads)
