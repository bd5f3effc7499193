"""acl_py.topk against its own bare arithmetic, the memory's bandwidth and faiss. Needs acl_py[bench].

The BLAS inside faiss may not know a recent CPU: where there is AVX-512, set OPENBLAS_CORETYPE=SkylakeX.
"""

import argparse
import statistics
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import faiss
import numpy as np
from interleave import Run, interleave, median_ratio
from numpy.typing import NDArray
from threadpoolctl import threadpool_info

import acl_py
from acl_py._config import cpu_name
from acl_py._inspect import discard_product, read_memory

Array = NDArray[Any]
K, LARGE_K = 10, 100
SCANNED_QUERIES = 16  # faiss's 8-bit index scans the corpus once for each query, so more would only repeat this
_rng = np.random.default_rng(0)


def vectors(count: int, depth: int, values: str) -> Array:
    """Uniform bytes, or normal values that fill the range of each vector, as quantized embeddings do."""
    if values == "uniform":
        return np.frombuffer(_rng.bytes(count * depth), np.int8).reshape(count, depth).copy()
    parts = [min(count - first, 10_000) for first in range(0, count, 10_000)]
    return np.concatenate(
        [acl_py.quantize(_rng.standard_normal((rows, depth), np.float32), axis=0)[0] for rows in parts]
    )


def check(run: partial[Any]) -> None:
    """Scores the last query's hits, and a sample of the other vectors, in float64."""
    (queries, corpus, _), options = run.args, run.keywords
    scores, indices = (part[-1] for part in run())
    rows = np.concatenate([indices, np.setdiff1d(np.arange(0, len(corpus), 50), indices)])
    query, sample = queries[-1].astype(np.float64), corpus[rows].astype(np.float64)
    merits = sample @ query * (options["corpus_scale"][rows] if "corpus_scale" in options else 1)
    if options.get("metric") == "cosine":
        merits /= np.linalg.norm(query) * np.linalg.norm(sample, axis=1)
    elif options.get("metric") == "l2":
        merits, scores = -np.square(sample - query).sum(axis=1), -scores
    found, others = np.split(merits, [len(scores)])
    if not np.allclose(scores, found, rtol=2e-7, atol=0) or others.max() > found.min():
        sys.exit(f"wrong result with {list(options)}")


def our_runs(queries: Array, corpus: Array, threads: int) -> dict[str, partial[Any]]:
    search = partial(acl_py.topk, queries, corpus, K, threads=threads)
    return {
        "dot": search,
        "scaled dot": partial(search, corpus_scale=_rng.uniform(0.5, 1, len(corpus)).astype(np.float32)),
        "cosine": partial(search, metric="cosine"),
        "l2": partial(search, metric="l2"),
        f"dot, k = {LARGE_K}": partial(acl_py.topk, queries, corpus, LARGE_K, threads=threads),
    }


def faiss_indexes(corpus: Array) -> dict[str, Any]:
    """The 8-bit index stores the same bytes as the corpus, which is its fastest form."""
    depth, kind = corpus.shape[1], faiss.ScalarQuantizer.QT_8bit_direct_signed
    indexes: dict[str, Any] = {}
    for name, metric in ("dot", faiss.METRIC_INNER_PRODUCT), ("l2", faiss.METRIC_L2):
        indexes[f"faiss flat {name}"] = faiss.IndexFlat(depth, metric)
        indexes[f"faiss 8-bit {name}"] = faiss.IndexScalarQuantizer(depth, kind, metric)
    floats = corpus.astype(np.float32)
    for index in indexes.values():
        index.add(floats)
    return indexes


def fastest_read(corpus: Array, pool: ThreadPoolExecutor, threads: int) -> Run:
    def read(streams: int) -> object:
        parts = np.array_split(corpus.reshape(-1), threads)
        return list((pool.map if threads > 1 else map)(partial(read_memory, streams=streams), parts))

    runs = {f"{streams} streams": partial(read, streams) for streams in (1, 2, 4, 8, 16)}
    times = interleave(runs, 7, threads > 1)
    return runs[min(times, key=lambda name: statistics.median(times[name]))]


def compare(queries: Array, corpus: Array, indexes: dict[str, Any], threads: int, rounds: int) -> Iterator[str]:
    ours, count = our_runs(queries, corpus, threads), len(queries)
    for run in ours.values():
        check(run)
    runs: dict[str, Run] = dict(ours)
    with ThreadPoolExecutor(threads) as pool:
        floor = "read" if count == 1 else "bare"
        if count == 1:
            runs["read"] = fastest_read(corpus, pool, threads)
        else:
            runs["bare"] = partial(discard_product, corpus, acl_py.pack(queries.T), threads)
        asked = {name: min(count, SCANNED_QUERIES) if "8-bit" in name else count for name in indexes}
        for name, index in indexes.items():
            runs[name] = partial(index.search, queries[: asked[name]].astype(np.float32), K)
        faiss.cvar.distance_compute_blas_threshold = 0 if count > 1 else 1 << 30
        times = interleave(runs, rounds, threads > 1)
    for name in indexes:
        times[name] = [seconds * count / asked[name] for seconds in times[name]]
    for name, seconds in times.items():
        row = f"| {name} | {1e3 * statistics.median(seconds):.1f} | {median_ratio(seconds, times[floor]):.2f} |"
        peers = [times[peer] for peer in indexes if peer.endswith("l2") == (name == "l2")]
        has_peers = peers and name in ("dot", "cosine", "l2")
        yield f"{row} {min(median_ratio(peer, seconds) for peer in peers):.1f} |" if has_peers else f"{row} |"


def compare_extremes(values: str, threads: int, rounds: int) -> Iterator[str]:
    """The least k, as in a step of k-means, and the greatest."""
    points, centres = vectors(30_000, 384, values), vectors(256, 384, values)
    runs: dict[str, Run] = {"bare": partial(discard_product, points, acl_py.pack(centres.T), threads)}
    for metric in "dot", "cosine", "l2":
        runs[metric] = run = partial(acl_py.topk, points, centres, 1, metric=metric, threads=threads)
        check(run)
    times = interleave(runs, rounds, threads > 1)
    for metric in "dot", "cosine", "l2":
        yield f"30000 × 256 × 384, {metric}, k = 1: {median_ratio(times[metric], times['bare']):.2f} of the product"

    for count, size in (30, 1000), (1, 30_000), (1, 1_000_000):
        queries, corpus = vectors(count, 64, values), vectors(size, 64, values)
        keys = -acl_py.matmul(queries, corpus.T)
        ours = partial(acl_py.topk, queries, corpus, size, threads=threads)
        numpys = partial(keys.argsort, kind="stable")
        if not np.array_equal(ours()[1], numpys()):
            sys.exit("wrong order")
        times = interleave({"ours": ours, "numpy": numpys}, rounds, threads > 1)
        yield f"{count} × {size} × 64, k = N: {median_ratio(times['ours'], times['numpy']):.2f} of NumPy's stable sort"


def compare_orders(values: str, threads: int, rounds: int) -> Iterator[str]:
    """The worst order of a corpus, in which each vector beats all those before it."""
    for depth in 384, 128:
        query, corpus = vectors(1, depth, values), vectors(30_000, depth, values)
        orders = {"random": corpus, "ascending": corpus[acl_py.topk(query[0], corpus, len(corpus))[1][::-1]]}
        for count in 1, 100:
            queries = query.repeat(count, axis=0)
            runs = {name: partial(acl_py.topk, queries, rows, K, threads=threads) for name, rows in orders.items()}
            check(runs["ascending"])
            times = interleave(runs, rounds, threads > 1)
            slowness = median_ratio(times["ascending"], times["random"])
            yield f"{count} × {len(corpus)} × {depth}, ascending: {slowness:.1f} of a random order"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", nargs="+", default=["300000x384", "1000000x128"], metavar="NxD")
    parser.add_argument("--queries", nargs="+", type=int, default=[1, 16, 1000])
    parser.add_argument("--values", choices=["normal", "uniform"], default="normal")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--no-faiss", action="store_true")
    parser.add_argument("--extremes", action="store_true", help="time k = 1, k = N and the worst order instead")
    options = parser.parse_args()
    faiss.omp_set_num_threads(options.threads)
    blas = [pool.get("architecture") for pool in threadpool_info() if "faiss" in pool["filepath"]]
    print(f"{cpu_name()}, {acl_py.current_isa()}, {options.threads} threads")
    print(f"faiss {faiss.__version__} ({faiss.get_compile_options().strip()}), BLAS {[*filter(None, blas)]}")
    if options.extremes:
        print(*compare_extremes(options.values, options.threads, options.rounds), sep="\n")
        print(*compare_orders(options.values, options.threads, options.rounds), sep="\n")
        return
    for shape in options.corpus:
        size, depth = map(int, shape.split("x"))
        corpus = vectors(size, depth, options.values)
        indexes = {} if options.no_faiss else faiss_indexes(corpus)
        for count in options.queries:
            floor = "reading the corpus" if count == 1 else "the bare product"
            print(f"\n| {count} × {size} × {depth} | ms | time over {floor} | speed over faiss's best |")
            print("| --- | --- | --- | --- |")
            queries = vectors(count, depth, options.values)
            print(*compare(queries, corpus, indexes, options.threads, options.rounds), sep="\n", flush=True)


if __name__ == "__main__":
    main()
