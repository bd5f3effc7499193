"""Weights in blocks beside ggml, ONNX Runtime and XNNPACK, and how fast GGUF files load."""

import argparse
import contextlib
import itertools
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from interleave import interleave, median_ratio, seconds_per_call
from peers import block_layers
from peers.layers import Array, Layer, xnnpack

import acl_py.gguf
from acl_py._config import cpu_name
from acl_py._inspect import read_memory
from acl_py.gguf._types import BLOCK_TYPES

# Outputs x inputs, from SmolLM2-135M, Llama 3.2 1B and Llama 3.1 8B.
SHAPES = "1536x576,576x1536,2048x2048,4096x4096,14336x4096"
TYPES = {"Q4_0": 4, "Q4_K": 4, "Q8_0": 8}
BEYOND_CACHES = 200 << 20
CHECKED_OUTPUTS, MOST_ERROR = 48, 0.02
rng = np.random.default_rng(0)


class Weights:
    """Random ones of a GGUF type, in a file."""

    def __init__(self, kind: str, outputs: int, inputs: int, folder: Path) -> None:
        self.type, self.path = gguf.GGMLQuantizationType[kind], folder / f"{kind}.gguf"
        count, size = gguf.GGML_QUANT_SIZES[self.type]
        self.blocks = rng.integers(1, 256, (outputs, inputs // count * size), np.uint8)
        self.blocks[self.blocks == 128] = 0  # ggml's Q8_0 has no -128
        records = self.blocks.view(BLOCK_TYPES[kind].record)
        for name in {"scale", "offset"}.intersection(records.dtype.names or ()):
            records[name] = rng.uniform(0.005, 0.01, records.shape)
        writer = gguf.GGUFWriter(self.path, "llama")
        writer.add_tensor("weight", self.blocks, raw_dtype=self.type)
        for step in (
            writer.write_header_to_file,
            writer.write_kv_data_to_file,
            writer.write_tensors_to_file,
            writer.close,
        ):
            step()
        self.checked = gguf.quants.dequantize(self.blocks[-CHECKED_OUTPUTS:], self.type)

    def load(self) -> Any:
        return acl_py.gguf.load(self.path)["weight"]

    def ours(self, x: Array, threads: int) -> Layer:
        out = np.empty((len(x), len(self.blocks)), np.float32)
        return checked(Layer(partial(self.load(), x, out=out, threads=threads), lambda: out), x, self.checked)

    def ggml(self, library: block_layers.Ggml, x: Array, threads: int, cleanup: contextlib.ExitStack) -> Layer:
        layer, free = library.layer(x, self.blocks, int(self.type), threads)
        cleanup.callback(free)
        return checked(layer, x, self.checked)

    def integers(self) -> tuple[Array, Array]:
        """The signed values and the scales of Q4_0 or Q8_0."""
        kind = BLOCK_TYPES[self.type.name]
        parts = kind.parts_of(self.blocks)
        return (parts["values"] - np.uint8(kind.layout.zero_point)).view(np.int8), parts["scale"].astype(np.float32)


def checked(layer: Layer, x: Array, last_rows: Array) -> Layer:
    layer.run()
    true = x @ last_rows.T
    if not np.linalg.norm(layer.result()[:, -len(last_rows) :] - true) < MOST_ERROR * np.linalg.norm(true):
        raise SystemExit(f"a result is wrong: {layer.run}")
    return layer


def other_peers(weights: dict[str, Weights], x: Array, threads: int) -> dict[str, Layer]:
    """Neither has Q4_K, which meets their symmetric 4 bits."""
    peers = {}
    for kind in "Q8_0", "Q4_0":
        values, scale = weights[kind].integers()
        layer = block_layers.onnx_runtime(x, values, scale, TYPES[kind], threads)
        peers[f"onnx {TYPES[kind]}"] = checked(layer, x, weights[kind].checked)
    peers["blocks"] = checked(xnnpack(x, values, scale, None, threads, bits=4), x, weights["Q4_0"].checked)
    per_output = xnnpack(x, values, scale[:, 0].copy(), None, threads, bits=4)
    return peers | {"outputs": checked(per_output, x, (values * scale[:, :1])[-CHECKED_OUTPUTS:])}


def compare_rows(weights: dict[str, Weights], x: Array, options: argparse.Namespace) -> str:
    threads = options.threads
    with contextlib.ExitStack() as cleanup:
        layers = other_peers(weights, x, threads)
        for kind, each in weights.items():
            layers |= {kind: each.ours(x, threads), f"ggml {kind}": each.ggml(options.ggml, x, threads, cleanup)}
        times = interleave({name: layer.run for name, layer in layers.items()}, options.rounds, threads > 1)

    def over(kind: str, *peers: str) -> str:
        return " / ".join(f"{median_ratio(times[peer], times[kind]):.2f}" for peer in peers) if kind in times else ""

    gops = 2e-9 * x.size * len(weights["Q4_0"].blocks) / statistics.median(times["Q4_0"])
    cells = [over(kind, f"ggml {kind}", f"onnx {bits}") for kind, bits in TYPES.items()]
    return " | ".join([f"{gops:.0f}", *cells, over("Q4_0", "blocks", "outputs")])


def run_all(layers: list[Layer]) -> None:
    for layer in layers:
        layer.run()


def compare_one_row(weights: Weights, x: Array, options: argparse.Namespace) -> str:
    """Each contestant goes through more copies of the layer than any cache holds."""
    threads, size = options.threads, weights.load().nbytes
    copies = range(-(-BEYOND_CACHES // size))
    memory = np.ones((threads, len(copies) * size // threads), np.uint8)

    def read(streams: int) -> object:
        return list(pool.map(read_memory, memory, itertools.repeat(streams)))

    with contextlib.ExitStack() as cleanup, ThreadPoolExecutor(threads) as pool:
        reads = {f"{streams} streams": partial(read, streams) for streams in (1, 4, 8)}
        ours = partial(run_all, [weights.ours(x, threads) for _ in copies])
        ggml = partial(run_all, [weights.ggml(options.ggml, x, threads, cleanup) for _ in copies])
        times = interleave({"ours": ours, "ggml": ggml, **reads}, options.rounds, threads > 1)
    share = min(median_ratio(times[name], times["ours"]) for name in reads)
    rate = memory.nbytes / statistics.median(times["ours"])
    return f"{1e-9 * rate:.1f} GB/s, {share:.0%}, {median_ratio(times['ggml'], times['ours']):.2f}"


def time_loading(folder: Path) -> None:
    for kind in BLOCK_TYPES:
        weights = Weights(kind, 4096, 4096, folder)
        weights.ours(rng.standard_normal((1, 4096), np.float32), 1)
        rate = weights.blocks.nbytes / statistics.median(seconds_per_call(weights.load) for _ in range(5))
        print(f"| {kind} | {8 * weights.load().nbytes / 4096**2:.2f} bits a weight | {1e-6 * rate:.0f} MB/s |")


def main(folder: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ggml", type=Path, help="the folder of a native libggml-cpu; by default llama-cpp-python's")
    parser.add_argument("--shapes", default=SHAPES, help="NxK, with commas between")
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 4, 16, 64, 256])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--loading", action="store_true", help="time that instead")
    options = parser.parse_args()
    print(f"{cpu_name()}, {acl_py.current_isa()}, {options.threads} threads")
    if options.loading:
        return time_loading(folder)
    options.ggml = block_layers.Ggml(options.ggml)
    print("Our speed over that of ggml / ONNX Runtime, and of XNNPACK with a scale for each 32 / each output.")
    print("For one row: the rate of reading weights, its share of a bare read's, and our speed over ggml's.\n")
    print(f"| M×N×K | GOPS of Q4_0 | {' | '.join(TYPES)} | XNNPACK |")
    for outputs, inputs in (map(int, shape.split("x")) for shape in options.shapes.split(",")):
        weights = {
            kind: Weights(kind, outputs, inputs, folder) for kind in TYPES if kind != "Q4_K" or inputs % 256 == 0
        }
        for rows in options.rows:
            x = rng.standard_normal((rows, inputs), np.float32)
            if rows == 1:
                cells = [compare_one_row(weights[kind], x, options) if kind in weights else "" for kind in TYPES]
            found = f" | {' | '.join(cells)} |" if rows == 1 else compare_rows(weights, x, options)
            print(f"| {rows}×{outputs}×{inputs} | {found} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
