"""`attention` beside PyTorch's scaled_dot_product_attention in float32, and the norms beside PyTorch's.

A shape is batch x heads x tokens x head size. The arrays are views of one buffer with the tokens first, as in a model,
and PyTorch also gets contiguous copies; its faster way counts. In generation, each of 30 layers has a cache of its own,
so that the keys come from memory, and PyTorch's are already in place.
"""

import argparse
import copy
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import numpy as np
import torch
from interleave import Run, interleave, median_ratio
from numpy.typing import NDArray
from torch.nn import functional

import acl_py
from acl_py._config import cpu_name

MOST_ERROR = 0.02
LAYERS = 30
rng = np.random.default_rng(0)

# Our call, PyTorch's ways, and how many times each does the job.
Contest = tuple[Run, list[Run], int]


def normal(*shape: int) -> NDArray[np.float32]:
    return rng.standard_normal(shape, np.float32)


def projections(batch: int, heads: int, kv_heads: int, tokens: int, size: int) -> list[NDArray[np.float32]]:
    return np.split(normal(batch, tokens, heads + 2 * kv_heads, size).swapaxes(1, 2), [heads, heads + kv_heads], 1)


def prompt(batch: int, heads: int, kv_heads: int, tokens: int, size: int, causal: bool, threads: int) -> Contest:
    q, k, v = projections(batch, heads, kv_heads, tokens, size)
    out = normal(batch, tokens, heads, size).swapaxes(1, 2)
    views = [torch.from_numpy(each) for each in (q, k, v)]
    peer = partial(functional.scaled_dot_product_attention, is_causal=causal, enable_gqa=heads != kv_heads)
    peers: list[Run] = [partial(peer, *views), partial(peer, *(view.contiguous() for view in views))]
    return partial(acl_py.attention, q, k, v, causal=causal, out=out, threads=threads), peers, 1


def generation(heads: int, kv_heads: int, tokens: int, size: int, threads: int) -> Contest:
    q, k, v = projections(1, heads, kv_heads, tokens, size)
    first, out = acl_py.KVCache(), normal(1, heads, 1, size)
    acl_py.attention(q[:, :, :0], k, v, cache=first)
    caches, last = [copy.copy(first) for _ in range(LAYERS)], [each[:, :, -1:] for each in (q, k, v)]
    floats = [(torch.from_numpy(k.copy()), torch.from_numpy(v.copy())) for _ in range(LAYERS)]
    query = torch.from_numpy(last[0].copy())

    def ours() -> NDArray[np.float32]:
        for cache in caches:
            cache.truncate(tokens - 1)
            acl_py.attention(*last, cache=cache, out=out, threads=threads)
        return out

    def peer(rows: torch.Tensor) -> torch.Tensor:
        results = [functional.scaled_dot_product_attention(rows, *pair, enable_gqa=True) for pair in floats]
        return results[-1].view(out.shape)

    # As rows of one head, the queries that share keys read them once.
    return ours, [partial(peer, query), partial(peer, query.view(1, kv_heads, -1, size))], LAYERS


def norm(name: str, rows: int, width: int, threads: int) -> Contest:
    x, weight, out = normal(rows, width), normal(width), normal(rows, width)
    ours = partial(getattr(acl_py, name), x, weight, eps=1e-5, out=out, threads=threads)
    peer = partial(getattr(functional, name), torch.from_numpy(x), (width,), torch.from_numpy(weight), eps=1e-5)
    return ours, [peer], 1


CASES: dict[str, Callable[[int], Contest]] = {
    "1×12×16×32": partial(prompt, 1, 12, 12, 16, 32, False),
    "8×12×128×32": partial(prompt, 8, 12, 12, 128, 32, False),
    "1×6×1500×64": partial(prompt, 1, 6, 6, 1500, 64, False),
    "1×9×1000×64, causal, 3 heads of keys": partial(prompt, 1, 9, 3, 1000, 64, True),
    "one query on 128 tokens, the same heads": partial(generation, 9, 3, 128, 64),
    "one query on 2,000 tokens": partial(generation, 9, 3, 2000, 64),
    "`layer_norm`, 1024×384": partial(norm, "layer_norm", 1024, 384),
    "`rms_norm`, 1×576": partial(norm, "rms_norm", 1, 576),
}


def measure(contest: Contest, threads: int, rounds: int) -> list[str]:
    """The cells of our time, our speed over PyTorch's, and our error."""
    ours, peers, repeats = contest
    found, expected = np.asarray(ours()), np.asarray(peers[-1]())
    error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
    if not error < MOST_ERROR:
        raise SystemExit("a result of acl_py is wrong")
    runs: dict[Any, Run] = {"ours": ours, **dict(enumerate(peers))}
    times = interleave(runs, rounds, threads > 1)
    speed = min(median_ratio(times[index], times["ours"]) for index in range(len(peers)))
    return [f"{1e6 * median(times['ours']) / repeats:.1f}", f"{speed:.2f}", f"{error:.1%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    print(f"{cpu_name()}, {acl_py.current_isa()} kernels, PyTorch {torch.__version__}\n")
    print("| case | threads | µs | speed over PyTorch's | error |\n| --- | --- | --- | --- | --- |")
    for name, prepare in CASES.items():
        for threads in options.threads:
            torch.set_num_threads(threads)
            cells = measure(prepare(threads), threads, options.rounds)
            print("|", " | ".join([name, str(threads), *cells]), "|", flush=True)


if __name__ == "__main__":
    with torch.inference_mode():
        main()
