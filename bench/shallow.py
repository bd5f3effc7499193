"""`matmul` with a zero point, a bias and a `Requantize` for each column, beside XNNPACK and ONNX Runtime.

The shapes are those of the 1×1 layers of MobileNetV2 and ResNet-50 that have 16 to 256 inputs. In these the output
stage takes about as long as the product. A peer is exact if no byte is more than 1 from ours.
"""

import argparse
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean, median

import numpy as np
from conv import Shape, check, mobilenet_v2, problem_of, resnet_50
from interleave import Run, interleave, median_ratio
from peers import convolutions
from peers.convolutions import Problem
from peers.layers import Layer

import acl_py
from acl_py._config import cpu_name

PEERS: dict[str, Callable[[Problem, int], Layer]] = {
    "XNNPACK": convolutions.litert,
    "ONNX Runtime": convolutions.onnx_runtime,
    "ONNX Runtime, uint8 weights": partial(convolutions.onnx_runtime, unsigned_weights=True),
}


def shallow_layers() -> list[Shape]:
    layers = dict.fromkeys([*mobilenet_v2(), *resnet_50()])
    return [shape for shape in layers if shape.kernel == shape.stride == 1 and 16 <= shape.inputs <= 256]


def compare(shape: Shape, threads: int, rounds: int) -> tuple[float, float]:
    """Print a row. Return our speed over the fastest peer's, and over that of the fastest exact one."""
    problem = problem_of(shape)
    out = np.empty(problem.out_shape, np.uint8)
    ours = partial(
        acl_py.matmul,
        problem.x.reshape(-1, shape.inputs),
        acl_py.pack(problem.w.reshape(shape.outputs, -1).T),
        a_zero_point=problem.x_zero_point,
        bias=problem.bias,
        stage=acl_py.Requantize(problem.scale, problem.out_zero_point, np.uint8),
        out=out.reshape(-1, shape.outputs),
        threads=threads,
    )
    peers = {name: prepare(problem, threads) for name, prepare in PEERS.items()}
    runs: dict[str, Run] = {"ours": ours, **{name: peer.run for name, peer in peers.items()}}
    times = interleave(runs, rounds, threads > 1, burst=0.003)
    check(problem, out)
    speeds = {name: median_ratio(times[name], times["ours"]) for name in peers}
    exact = [name for name, peer in peers.items() if np.abs(peer.result() - out.astype(np.int16)).max() <= 1]
    cells = [f"{speed:.2f}{'' if name in exact else '*'}" for name, speed in speeds.items()]
    size = f"{shape.length**2}×{shape.outputs}×{shape.inputs}"
    print(f"| {size} | {1e6 * median(times['ours']):.0f} | {' | '.join(cells)} |", flush=True)
    return min(speeds.values()), min(speeds[name] for name in exact)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    print(f"{cpu_name()}, {acl_py.current_isa()}, {options.threads} threads")
    print("Each peer's column is our speed over its own; * marks wrong results.\n")
    print(f"| M×N×K | µs | {' | '.join(PEERS)} |\n{'| --- ' * (2 + len(PEERS))}|")
    rows = [compare(shape, options.threads, options.rounds) for shape in shallow_layers()]
    print()
    for peer, speeds in zip(["fastest peer", "fastest exact peer"], zip(*rows, strict=True), strict=True):
        print(f"over the {peer}: geometric mean {geometric_mean(speeds):.2f}, lowest {min(speeds):.2f}")


if __name__ == "__main__":
    main()
