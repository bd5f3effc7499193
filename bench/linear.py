"""Linear beside XNNPACK, ONNX Runtime and NumPy, and what its options cost."""

import argparse
import statistics
from functools import partial
from typing import Any

import numpy as np
from interleave import interleave, median_ratio
from peers.layers import Array, Layer, onnx_runtime, xnnpack
from threadpoolctl import threadpool_limits

import acl_py
from acl_py._config import cpu_name

SHAPES = "1x768x768,1x4096x4096,16x768x768,128x384x384,128x768x768,128x3072x768,128x768x3072,1024x1024x1024,"
SHAPES += "784x128x1152,3136x64x576,4096x64x16"
# Outputs x inputs of all-MiniLM-L6-v2: queries, keys and values together; attention's output; and the two that follow.
MINILM_SHAPES = (1152, 384), (384, 384), (1536, 384), (384, 1536)
MINILM_ROWS = 1024
MOST_ERROR = 0.02
rng = np.random.default_rng(0)


def ours(x: Array, weight: Array, bias: Array, threads: int, **options: Any) -> Layer:
    out = np.empty((len(x), len(weight)), np.float32)
    return Layer(partial(acl_py.Linear(weight, bias, **options), x, out=out, threads=threads), lambda: out)


def numpy_float32(x: Array, weight: Array) -> Layer:
    """The bare product, with no bias."""
    out = np.empty((len(x), len(weight)), np.float32)
    return Layer(partial(np.matmul, x, np.ascontiguousarray(weight.T), out), lambda: out)


def problem(m: int, n: int, k: int) -> list[Array]:
    return [rng.standard_normal(shape, np.float32) for shape in ((m, k), (n, k), n)]


def error_of(layer: Layer, true: Array) -> float:
    layer.run()
    return float(np.linalg.norm(layer.result() - true) / np.linalg.norm(true))


def check(layer: Layer, true: Array) -> None:
    if not error_of(layer, true) < MOST_ERROR:
        raise SystemExit("a result of acl_py is wrong")


def compare(shape: str, threads: int, rounds: int) -> list[float]:
    """Print a row. Return our speed over the faster peer's, and over that of the faster one that was right."""
    x, weight, bias = problem(*map(int, shape.split("x")))
    values, scale, _ = acl_py.quantize(weight, axis=0)
    true = x @ weight.T + bias
    peers = {peer.__name__: peer(x, values, scale, bias, threads) for peer in (xnnpack, onnx_runtime)}
    layers = {"ours": ours(x, weight, bias, threads), **peers, "numpy": numpy_float32(x, weight)}
    check(layers["ours"], true)
    times = interleave({name: layer.run for name, layer in layers.items()}, rounds, threads > 1)
    speeds = {name: median_ratio(times[name], times["ours"]) for name in layers if name != "ours"}
    wrong = {name: error for name, peer in peers.items() if not (error := error_of(peer, true)) < MOST_ERROR}
    cells = [
        f"{speed:.2f}" + (f" (error {wrong[name]:.0%})" if name in wrong else "") for name, speed in speeds.items()
    ]
    print(f"| {shape.replace('x', '×')} | {1e6 * statistics.median(times['ours']):.0f} | {' | '.join(cells)} |")
    return [min(speeds[name] for name in peers), min((speeds[name] for name in peers.keys() - wrong), default=np.nan)]


def cost_options(threads: int, rounds: int) -> None:
    x, weight, bias = problem(128, 768, 768)
    make, true = partial(ours, x, weight, bias, threads), x @ weight.T + bias
    layers = {
        "plain": make(),
        "rotate=64 and 4 float columns": make(rotate=64, float_columns=[5, 100, 333, 700]),
        "GELU": make(activation="gelu"),
    }
    for name, layer in layers.items():
        check(layer, np.maximum(true, 0) if name == "GELU" else true)  # sums this large hardly see the bend
    times = interleave({name: layer.run for name, layer in layers.items()}, 3 * rounds, threads > 1)
    for name in list(layers)[1:]:
        print(f"{name} at 128×768×768: {median_ratio(times[name], times['plain']) - 1:+.1%} time")


def cost_over_bare_product(threads: int, rounds: int) -> None:
    """The bare product has the layer's own weights, and gives int32."""
    ratios = {}
    for n, k in MINILM_SHAPES:
        x, weight, bias = problem(MINILM_ROWS, n, k)
        out, sums = np.empty((len(x), n), np.float32), np.empty((len(x), n), np.int32)
        linear = acl_py.Linear(weight, bias, rotate=64, float_columns=[5, 100, 222, 333])
        layer = Layer(partial(linear, x, out=out, threads=threads), out.copy)
        check(layer, x @ weight.T + bias)
        operands = rng.integers(0, 256, x.shape, np.uint8), acl_py.pack(linear.to_arrays()["weight"].T)
        bare = partial(acl_py.matmul, *operands, out=sums, threads=threads)
        times = interleave({"layer": layer.run, "bare": bare}, rounds, threads > 1)
        ratios[f"{MINILM_ROWS}×{n}×{k}"] = median_ratio(times["layer"], times["bare"])
    each = ", ".join(f"{ratio:.2f} at {shape}" for shape, ratio in ratios.items())
    mean = statistics.geometric_mean(ratios.values())
    print(f"rotate=64 and 4 float columns over the bare product: {mean:.2f} times the time ({each})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", default=SHAPES, help="MxNxK, with commas between")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    print(f"{cpu_name()}, {acl_py.current_isa()}, {options.threads} threads: our speed over each peer's\n")
    print("| M×N×K | µs | XNNPACK | ONNX Runtime | NumPy float32 |\n| --- | --- | --- | --- | --- |")
    with threadpool_limits(options.threads, "blas"):
        rows = [compare(shape, options.threads, options.rounds) for shape in options.shapes.split(",")]
    print()
    for peer, speeds in zip(["faster peer", "faster peer that is right"], np.transpose(rows), strict=True):
        print(f"over the {peer}: geometric mean {np.exp(np.log(speeds).mean()):.2f}, lowest {speeds.min():.2f}")
    cost_options(options.threads, options.rounds)
    cost_over_bare_product(options.threads, options.rounds)


if __name__ == "__main__":
    main()
