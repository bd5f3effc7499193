"""Times the OpenCL back end against PyTorch on the same NVIDIA GPU, and against the CPU back end.

    python bench/opencl.py [products] [whole-job] [host] [bandwidth] [search] [crossover]

Contestants take turns. A turn is a burst of calls and one wait, by the host's clock, so launch costs
count. Each figure is the median turn, and every result that is timed is first checked.
"""

import argparse
import itertools
import os
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.tools
import torch
from interleave import interleave
from numpy.typing import NDArray
from pyopencl.array import Array, empty, to_device

import acl_py
import acl_py.opencl

TURNS = 9
TURN_SECONDS = 0.01
RNG = np.random.default_rng(0)
QUEUE = acl_py.opencl.default_queue()

Contestants = dict[str, Callable[[], object]]


def finish() -> None:
    QUEUE.finish()
    torch.cuda.synchronize()


def race(contestants: Contestants) -> dict[str, float]:
    """Return each contestant's median seconds a call."""
    turns = interleave(contestants, TURNS, threaded=False, burst=TURN_SECONDS, finish=finish)
    return {name: statistics.median(seconds) for name, seconds in turns.items()}


def portably(call: Callable[[], Any]) -> Any:
    os.environ["ACL_PY_OPENCL_PORTABLE"] = "1"
    try:
        return call()
    finally:
        del os.environ["ACL_PY_OPENCL_PORTABLE"]


def both_paths(call: Callable[[], object], out: Array, expected: NDArray[Any]) -> Contestants:
    contestants: Contestants = {"acl_py": call, "portable": partial(portably, call)}
    for contestant in contestants.values():
        out.fill(1)
        contestant()
        np.testing.assert_array_equal(out.get(), expected)
    return contestants


def random_bytes(*shape: int) -> NDArray[np.int8]:
    return RNG.integers(-128, 128, shape, np.int8)


def in_torch(array: NDArray[Any]) -> torch.Tensor:
    return torch.from_numpy(array).cuda()


def column_major(b: NDArray[np.int8]) -> torch.Tensor:
    """The layout of B in which torch._int_mm is fastest."""
    return in_torch(b).t().contiguous().t()


def exact_product(a: NDArray[np.int8], b: NDArray[np.int8]) -> NDArray[np.int32]:
    return (in_torch(a).double() @ in_torch(b).double()).int().cpu().numpy()


def print_rates(label: str, operations: int, seconds: dict[str, float]) -> None:
    rates = [f"{name} {time * 1e6:.1f} us, {operations / time / 1e12:.0f} TOPS" for name, time in seconds.items()]
    print(f"{label}: {'; '.join(rates)}; acl_py/torch speed {seconds['torch'] / seconds['acl_py']:.2f}")


def time_products() -> None:
    for m, n, k in [(32, 4096, 4096), *((size,) * 3 for size in (1024, 2048, 4096, 8192)), (5000, 3000, 7000)]:
        a, b = random_bytes(m, k), random_bytes(k, n)
        expected = exact_product(a, b)
        out = empty(QUEUE, (m, n), np.int32)
        ours = partial(acl_py.opencl.matmul, to_device(QUEUE, a), acl_py.opencl.pack(b), out=out)
        peer = partial(torch._int_mm, in_torch(a), column_major(b), out=in_torch(np.ones_like(expected)))
        np.testing.assert_array_equal(peer().cpu().numpy(), expected)
        seconds = race({**both_paths(ours, out, expected), "torch": peer})
        print_rates(f"M, N, K = {m}, {n}, {k}", 2 * m * n * k, seconds)


def time_whole_job(size: int = 4096) -> None:
    a, b = random_bytes(size, size), random_bytes(size, size)
    a_zero_point, b_zero_point, out_zero_point = 3, -5, 7
    bias = RNG.integers(-50_000, 50_000, size, np.int32)
    scale = RNG.uniform(5e-5, 2e-4, size).astype(np.float32)

    # What depends only on the weights is computed ahead, for PyTorch as for a packed matrix.
    torch_a, torch_b, torch_scale = in_torch(a), column_major(b), in_torch(scale)
    centred_sums = b.sum(axis=0, dtype=np.int32) - size * b_zero_point
    column_terms = in_torch(bias - a_zero_point * centred_sums)

    def peer() -> torch.Tensor:
        total = torch._int_mm(torch_a, torch_b).add_(column_terms)
        total.sub_(torch_a.sum(dim=1, keepdim=True, dtype=torch.int32), alpha=b_zero_point)
        return (total * torch_scale).round_().add_(out_zero_point).clamp_(-128, 127).to(torch.int8)

    out = empty(QUEUE, (size, size), np.int8)
    ours = partial(
        acl_py.opencl.matmul,
        to_device(QUEUE, a),
        acl_py.opencl.pack(b),
        a_zero_point=a_zero_point,
        b_zero_point=b_zero_point,
        bias=bias,
        stage=acl_py.Requantize(scale, out_zero_point),
        out=out,
    )
    seconds = race({**both_paths(ours, out, peer().cpu().numpy()), "torch": peer})
    print_rates(f"zero points, bias and requantization at {size}^3", 2 * size**3, seconds)


def time_host(size: int = 64) -> None:
    """The device needs less time for so small a product than the host does to enqueue it."""
    a, b = random_bytes(size, size), random_bytes(size, size)
    pool = pyopencl.tools.MemoryPool(pyopencl.tools.ImmediateAllocator(QUEUE))
    device_a, packed, out = to_device(QUEUE, a, pool), acl_py.opencl.pack(b), empty(QUEUE, (size, size), np.int32)
    product = partial(acl_py.opencl.matmul, device_a, packed)
    bias, new_biases = np.arange(size, dtype=np.int32), itertools.count(1)
    new_vectors = itertools.cycle(RNG.integers(-999, 999, (2**16, size), np.int32))
    ours: dict[str, Callable[[], Array]] = {
        "repeated": partial(product, out=out),
        "repeated, with zero points and bias": partial(product, a_zero_point=3, b_zero_point=-5, bias=bias, out=out),
        "new result from a pool": product,
        "new bias each time": lambda: product(bias=next(new_biases), out=out),
        "new vector of biases each time": lambda: product(bias=next(new_vectors), out=out),
    }
    np.testing.assert_array_equal(ours["repeated"]().get(), exact_product(a, b))
    for shift in range(4):
        for new_bias in shift, bias + shift:
            np.testing.assert_array_equal(product(bias=new_bias, out=out).get(), exact_product(a, b) + new_bias)
    nothing = cl.Kernel(cl.Program(QUEUE.context, "__kernel void nothing(void) {}").build(), "nothing")
    peers: Contestants = {
        "empty kernel": partial(cl.enqueue_nd_range_kernel, QUEUE, nothing, (32,), (32,)),
        "torch": partial(torch._int_mm, in_torch(a), column_major(b), out=in_torch(exact_product(a, b))),
    }
    for name, seconds in race({**ours, **peers}).items():
        print(f"host, {name}: {seconds * 1e6:.1f} us")


def print_bandwidths(label: str, nbytes: int, contestants: Contestants) -> None:
    """Race against a 1 GiB copy by each library, counting bytes read and written. The faster is 100%."""
    source, torch_source = to_device(QUEUE, random_bytes(2**30)), in_torch(random_bytes(2**30))
    copies: Contestants = {
        "OpenCL copy": partial(cl.enqueue_copy, QUEUE, empty(QUEUE, 2**30, np.int8).data, source.data),
        "torch copy": partial(torch.empty_like(torch_source).copy_, torch_source),
    }
    seconds = race({**contestants, **copies})
    ceiling = 2 * 2**30 / min(seconds[name] for name in copies)
    for name in contestants:
        rate = nbytes / seconds[name]
        print(
            f"{label}, {name}: {seconds[name] * 1e6:.0f} us, {rate / 1e9:.0f} GB/s, "
            f"{rate / ceiling:.0%} of a copy's {ceiling / 1e9:.0f}"
        )


def time_bandwidth(gemv_size: int = 16384, offset_size: int = 8192) -> None:
    a, b = random_bytes(1, gemv_size), random_bytes(gemv_size, gemv_size)
    out = empty(QUEUE, (1, gemv_size), np.int32)
    gemv = partial(acl_py.opencl.matmul, to_device(QUEUE, a), acl_py.opencl.pack(b), out=out)
    print_bandwidths(f"M = 1 at {gemv_size}^2", b.nbytes, both_paths(gemv, out, exact_product(a, b)))

    raw = RNG.integers(-(2**30), 2**30, (offset_size, offset_size), np.int32)
    column_sums, row_sums = RNG.integers(-(2**20), 2**20, (2, offset_size), np.int32)
    result, k, a_offset, b_offset = to_device(QUEUE, raw), 512, -3, 5
    kernel = acl_py.opencl.OffsetContributionKernel()
    kernel.configure(result, to_device(QUEUE, column_sums), to_device(QUEUE, row_sums), k, a_offset, b_offset)
    kernel.run()
    expected = raw + a_offset * column_sums + b_offset * row_sums[:, np.newaxis] + a_offset * b_offset * k
    np.testing.assert_array_equal(result.get(), expected)
    print_bandwidths(f"offset contribution at {offset_size}^2", 2 * raw.nbytes, {"acl_py": kernel.run})


BARE_READ = """
__kernel void bare_read(__global const uint4 *words, __global uint *unlikely)
{
    uint4 total = 0;
    for (int step = 0; step < 8; step++) total += words[(8 * get_group_id(0) + step) * 256 + get_local_id(0)];
    if (total.x + total.y + total.z + total.w == 0x12345678) *unlikely = 1;
}
"""


def bare_reads(corpus: Array, torch_corpus: torch.Tensor) -> Contestants:
    """Each library's plainest way to read the corpus once. The faster gives the device's read bandwidth."""
    kernel = cl.Kernel(cl.Program(QUEUE.context, BARE_READ).build(), "bare_read")
    items = corpus.nbytes // (8 * 16)
    buffers: list[Any] = [corpus.data, empty(QUEUE, 1, np.int32).data]
    return {
        "OpenCL read": partial(kernel, QUEUE, (items,), (256,), *buffers),
        "torch read": torch_corpus.view(torch.float32).sum,
    }


def int8_scores(queries: torch.Tensor, corpus: torch.Tensor) -> torch.Tensor:
    """torch._int_mm takes no fewer than 17 rows."""
    padded = queries if len(queries) > 16 else queries[:1].expand(17, -1).contiguous()
    return torch._int_mm(padded, corpus.t())[: len(queries)]


def exact_hits(queries: torch.Tensor, corpus: torch.Tensor, options: dict[str, Any]) -> NDArray[np.int64]:
    """Return the indices that a stable sort would give."""
    squares = torch.cat([part.int().square().sum(1) for part in corpus.split(2**18)])
    k, found = options["k"], []
    for part in queries.split(32):
        scores = int8_scores(part, corpus).double()
        if options.get("metric") == "l2":
            scores = 2 * scores - squares
        elif options.get("metric") == "cosine":
            scores = (scores / (part.double().square().sum(1, keepdim=True) * squares).sqrt()).float()
        elif "corpus_scale" in options:
            scores = scores.float() * in_torch(options["corpus_scale"].get())
        # The 2k best, in order of their indices, hold all that tie with the k-th.
        near = scores.topk(2 * k).indices.sort().values
        found.append(near.gather(1, scores.gather(1, near).argsort(descending=True, stable=True)[:, :k]))
    return torch.cat(found).cpu().numpy()


def torch_searches(queries: torch.Tensor, corpus: torch.Tensor, half_corpus: torch.Tensor, k: int) -> Contestants:
    """Unlike ours, their queries are on the device already."""
    half_queries = queries.half() / 128
    return {
        "torch float16": lambda: [part.cpu() for part in (half_queries @ half_corpus.t()).topk(k)],
        "torch int8": lambda: [part.cpu() for part in int8_scores(queries, corpus).topk(k)],
    }


def time_searches_of(size: int, depth: int, k: int = 10) -> None:
    torch_corpus = torch.randint(-128, 128, (size, depth), dtype=torch.int8, device="cuda")
    half_corpus, corpus = torch_corpus.half().div_(128), to_device(QUEUE, torch_corpus.cpu().numpy())
    packed, scales = acl_py.opencl.pack(corpus.T), to_device(QUEUE, RNG.uniform(1, 2, size).astype(np.float32))
    reads = bare_reads(corpus, torch_corpus)
    variants: dict[str, dict[str, Any]] = {
        "acl_py": {},
        "k = 100": {"k": 100},
        "not packed": {"corpus": corpus},
        "not packed, k = 100": {"corpus": corpus, "k": 100},
        "scaled": {"corpus_scale": scales},
        "cosine": {"metric": "cosine"},
        "l2": {"metric": "l2"},
        "cosine, not packed": {"corpus": corpus, "metric": "cosine"},
    }
    for count in 1024, 32, 1:
        queries = random_bytes(count, depth)
        ours: dict[str, Callable[[], Any]] = {}
        for name, changes in variants.items():
            options: dict[str, Any] = {"corpus": packed, "k": k} | changes
            ours[name] = partial(acl_py.opencl.topk, queries, **options)
            expected = exact_hits(in_torch(queries), torch_corpus, options)
            np.testing.assert_array_equal(ours[name]()[1], expected)
        ours["portable"] = partial(portably, ours["acl_py"])
        np.testing.assert_array_equal(ours["portable"](), ours["acl_py"]())
        torch.cuda.empty_cache()

        peers = torch_searches(in_torch(queries), torch_corpus, half_corpus, k)
        seconds = race({**ours, **peers, **reads})
        peer, read = (min(seconds[name] for name in group) for group in (peers, reads))
        print(f"{count} queries, {size} x {depth}; read {read * 1e3:.3f} ms, {corpus.nbytes / read / 1e9:.0f} GB/s")
        for name in (*ours, *peers):
            print(
                f"  {name}: {seconds[name] * 1e3:.3f} ms, {peer / seconds[name]:.2f} times the faster torch, "
                f"{read / seconds[name]:.0%} of the read's speed"
            )
        torch.cuda.empty_cache()


def time_searches() -> None:
    """The corpus is on the device, and our queries and everyone's results are on the host."""
    time_searches_of(2**23, 384)
    time_searches_of(2**22, 1024)


def time_crossover() -> None:
    print(f"NumPy in and out; CPU: {acl_py.current_isa()}, {acl_py.get_num_threads()} threads")
    cubes = [(size,) * 3 for size in (256, 512, 768, 1024, 1536, 2048, 4096)]
    for m, n, k in [*cubes, *((1, size, size) for size in (2048, 4096, 8192, 16384))]:
        a, b = random_bytes(m, k), random_bytes(k, n)
        expected = exact_product(a, b)
        out = np.empty_like(expected)
        contestants: Contestants = {
            "CPU": partial(acl_py.matmul, a, b, out=out),
            "GPU": partial(acl_py.opencl.matmul, a, b, out=out),
            "CPU, B packed": partial(acl_py.matmul, a, acl_py.pack(b), out=out),
            "GPU, B packed": partial(acl_py.opencl.matmul, a, acl_py.opencl.pack(b), out=out),
        }
        for contestant in contestants.values():
            out.fill(1)
            contestant()
            np.testing.assert_array_equal(out, expected)
        times = [f"{name} {time * 1e6:.0f} us" for name, time in race(contestants).items()]
        print(f"M, N, K = {m}, {n}, {k}: {'; '.join(times)}")


def main() -> None:
    sections: dict[str, Callable[[], None]] = {
        "products": time_products,
        "whole-job": time_whole_job,
        "host": time_host,
        "bandwidth": time_bandwidth,
        "search": time_searches,
        "crossover": time_crossover,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", help="default: all")
    chosen = parser.parse_args().sections or list(sections)
    if unknown := set(chosen) - set(sections):
        parser.error(f"unknown sections {sorted(unknown)}")
    if not torch.cuda.is_available() or torch.cuda.get_device_name() != QUEUE.device.name:
        parser.error(f"PyTorch must use the same CUDA GPU as OpenCL, which has chosen {QUEUE.device.name!r}")
    print(f"{QUEUE.device.name}, driver {QUEUE.device.driver_version}, PyTorch {torch.__version__}")
    for name in chosen:
        sections[name]()


if __name__ == "__main__":
    main()
