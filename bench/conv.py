"""`conv` beside XNNPACK, ONNX Runtime and oneDNN on each distinct layer of three networks, and `Conv` beside `conv`.

All go from bytes to bytes with channels last, on one image, with packed bell-shaped weights and a scale for each
output. Our result is checked against NumPy at sampled pixels. A peer is exact on a layer if no byte is more than 1 from
ours, which allows for its own rounding.
"""

import argparse
import math
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from statistics import geometric_mean, median
from typing import NamedTuple

import numpy as np
from interleave import Run, interleave, median_ratio
from peers import convolutions
from peers.convolutions import Problem
from peers.layers import Array, Layer

import acl_py
from acl_py._config import cpu_name

rng = np.random.default_rng(0)
PEERS: dict[str, Callable[[Problem, int], Layer]] = {
    "XNNPACK": convolutions.litert,
    "ONNX Runtime": convolutions.onnx_runtime,
    "ONNX Runtime, uint8 weights": partial(convolutions.onnx_runtime, unsigned_weights=True),
    "oneDNN": convolutions.onednn,
}


class Shape(NamedTuple):
    length: int  # of each axis of the input
    inputs: int
    outputs: int
    kernel: int = 1
    stride: int = 1
    is_depthwise: bool = False
    axes: int = 2

    def __str__(self) -> str:
        channels = f"{self.inputs} depthwise" if self.is_depthwise else f"{self.inputs} → {self.outputs}"
        square = "²" if self.axes == 2 else ""
        return f"{self.length}{square}, {channels}, {self.kernel}{square}, {self.stride}"


def resnet_50() -> Iterator[Shape]:
    yield Shape(224, 3, 64, 7, 2)
    length, channels = 56, 64
    for width, blocks, first_stride in (64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2):
        yield Shape(length, channels, 4 * width, 1, first_stride)
        for stride in [first_stride] + [1] * (blocks - 1):
            yield Shape(length, channels, width)
            yield Shape(length, width, width, 3, stride)
            length, channels = length // stride, 4 * width
            yield Shape(length, width, channels)


def mobilenet_v2() -> Iterator[Shape]:
    yield from (Shape(224, 3, 32, 3, 2), Shape(112, 32, 32, 3, is_depthwise=True), Shape(112, 32, 16))
    length, channels = 112, 16
    for outputs, blocks, first_stride in (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1):
        for stride in [first_stride] + [1] * (blocks - 1):
            yield Shape(length, channels, 6 * channels)
            yield Shape(length, 6 * channels, 6 * channels, 3, stride, is_depthwise=True)
            yield Shape(length // stride, 6 * channels, outputs)
            length, channels = length // stride, outputs
    yield Shape(length, channels, 1280)


def wav2vec2() -> Iterator[Shape]:
    """Its feature extractor, on one second of sound."""
    length, channels = 16_000, 1
    for kernel, stride in [(10, 5)] + [(3, 2)] * 4 + [(2, 2)] * 2:
        yield Shape(length, channels, 512, kernel, stride, axes=1)
        length, channels = (length - kernel) // stride + 1, 512


NETWORKS = {"resnet-50": resnet_50, "mobilenet-v2": mobilenet_v2, "wav2vec2": wav2vec2}


def problem_of(shape: Shape) -> Problem:
    height, kernel_height = (shape.length, shape.kernel) if shape.axes == 2 else (1, 1)
    x = rng.integers(0, 256, (1, height, shape.length, shape.inputs), np.uint8)
    w_shape = shape.outputs, kernel_height, shape.kernel, 1 if shape.is_depthwise else shape.inputs
    w = acl_py.quantize(rng.standard_normal(w_shape, np.float32), axis=0)[0]
    scale = (rng.uniform(0.5, 1, len(w)) / 100 / math.sqrt(w[0].size)).astype(np.float32)
    bias = rng.integers(-999, 999, len(w), np.int32)
    return Problem(x, w, bias, scale, shape.stride, "same" if shape.axes == 2 else "valid", 120, 128)


def check(problem: Problem, found: Array) -> None:
    x = np.pad(problem.x[0] - np.int64(problem.x_zero_point), [*problem.padding_pairs, (0, 0)])
    height, width = problem.w.shape[1:3]
    for row, col in [(0, 0), np.subtract(found.shape[1:3], 1), *rng.integers(0, found.shape[1:3], (3, 2))]:
        patch = x[row * problem.stride :, col * problem.stride :][:height, :width]
        products = problem.w * (patch if problem.groups == 1 else patch.transpose(2, 0, 1)[..., None])
        scaled = (products.sum((1, 2, 3)) + problem.bias).astype(np.float32) * problem.scale
        if not np.array_equal(found[0, row, col], np.clip(np.rint(scaled) + problem.out_zero_point, 0, 255)):
            raise SystemExit("a result of acl_py is wrong")


def exact_call(problem: Problem, threads: int) -> Callable[[], Array]:
    return partial(
        acl_py.conv,
        problem.x,
        acl_py.pack_filters(problem.w, groups=problem.groups),
        stride=problem.stride,
        padding=problem.padding,
        x_zero_point=problem.x_zero_point,
        bias=problem.bias,
        stage=acl_py.Requantize(problem.scale, problem.out_zero_point, np.uint8),
        out=np.empty(problem.out_shape, np.uint8),
        threads=threads,
    )


def layer_call(problem: Problem, threads: int, rotate: int | None) -> Callable[[], Array]:
    """The same layer on the floats that the bytes stand for."""
    weight, bias = problem.w * problem.scale.reshape(-1, 1, 1, 1), problem.bias * problem.scale
    layer = acl_py.Conv(
        weight, bias, stride=problem.stride, padding=problem.padding, groups=problem.groups, rotate=rotate
    )
    x = problem.x - np.float32(problem.x_zero_point)
    return partial(layer, x, out=np.empty(problem.out_shape, np.float32), threads=threads)


class Result(NamedTuple):
    seconds: dict[str, float]
    speeds: dict[str, float]  # ours over each peer's
    exact: list[str]

    @property
    def over_exact(self) -> float:
        return min(self.speeds[name] for name in self.exact)

    @property
    def over_all(self) -> float:
        return min(self.speeds.values())


def measure(problem: Problem, threads: int, rounds: int) -> Result:
    ours = exact_call(problem, threads)
    layers = {"Conv": layer_call(problem, threads, None), "rotated Conv": layer_call(problem, threads, 64)}
    peers = {name: prepare(problem, threads) for name, prepare in PEERS.items()}
    runs: dict[str, Run] = {"conv": ours, **layers, **{name: peer.run for name, peer in peers.items()}}
    times = interleave(runs, rounds, threads > 1, burst=0.003)

    found = ours().astype(np.int16)
    check(problem, found)
    for layer in layers.values():
        if np.abs(np.clip(layer() + problem.out_zero_point, 0, 255) - found).mean() > 1:
            raise SystemExit("a result of Conv is wrong")
    return Result(
        {name: median(each) for name, each in times.items()},
        {name: median_ratio(times[name], times["conv"]) for name in peers},
        [name for name, peer in peers.items() if np.abs(peer.result() - found).max() <= 1],
    )


def summary(name: str, results: list[Result]) -> str:
    over_exact, over_all = [each.over_exact for each in results], [each.over_all for each in results]
    return (
        f"{name}, {len(results)} layers: {geometric_mean(over_exact):.2f} of the fastest exact peer "
        f"({min(over_exact):.2f} at worst), {geometric_mean(over_all):.2f} of the fastest "
        f"({min(over_all):.2f} at worst)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--every", type=int, default=1, help="take only every so many layers")
    options = parser.parse_args()
    print(f"{cpu_name()}, {acl_py.current_isa()} kernels, {options.threads} threads")
    print("Each peer's column is our speed over its own; * marks wrong results.\n")
    print("| layer: size, channels, kernel, stride | µs | `Conv`, µs |", " | ".join(PEERS), "|")
    print("| --- " * (3 + len(PEERS)) + "|")
    results: dict[Shape, Result] = {}
    lines = []
    for network in options.networks:
        counts = dict(list(Counter(NETWORKS[network]()).items())[:: options.every])
        for shape in counts:
            result = results[shape] = measure(problem_of(shape), options.threads, options.rounds)
            cells = [f"{1e6 * result.seconds[name]:.0f}" for name in ("conv", "Conv")]
            cells += [f"{result.speeds[name]:.2f}{'' if name in result.exact else '*'}" for name in PEERS]
            print(f"| {shape} |", " | ".join(cells), "|", flush=True)
        exact, plain, rotated = (
            sum(count * results[shape].seconds[name] for shape, count in counts.items())
            for name in ("conv", "Conv", "rotated Conv")
        )
        lines.append(summary(network, [results[shape] for shape in counts]))
        lines.append(f"  {1e3 * exact:.1f} ms in all; Conv takes {plain / exact:.2f} times that")
        lines[-1] += f", or {rotated / exact:.2f} with rotate=64"
    if depthwise := [result for shape, result in results.items() if shape.is_depthwise]:
        lines.append(summary("depthwise", depthwise))
    print("", *lines, summary("all", list(results.values())), sep="\n")


if __name__ == "__main__":
    main()
