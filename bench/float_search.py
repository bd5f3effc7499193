"""acl_py.Index against faiss's flat index, on MiniLM's embeddings and mixtures of them. Needs acl_py[bench].

The BLAS inside faiss may not know a recent CPU: where there is AVX-512, set OPENBLAS_CORETYPE=SkylakeX.
"""

import argparse
import re
import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any, NamedTuple

import faiss
import numpy as np
from interleave import Run, interleave, median_ratio
from numpy.typing import NDArray
from threadpoolctl import threadpool_info

import acl_py
from acl_py._config import cpu_name

Array = NDArray[Any]
MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES, BATCH = 3000, 32
HITS_WITHIN = 20  # for a typical query
_rng = np.random.default_rng(0)


def embeddings(cache: Path | None) -> Array:
    """Of sentences from the language reference that comes with Python."""
    if cache and cache.exists():
        return np.asarray(np.load(cache))
    import torch
    import transformers

    pieces = (piece.split() for text in topics.values() for piece in re.split(r"(?<=[.:;])\s", text))
    sentences = list(dict.fromkeys(" ".join(words) for words in pieces if 4 <= len(words) <= 30))
    sentences = sorted(sentences[:SENTENCES], key=len)  # Batches of one length need little padding.
    tokenizer, model = transformers.AutoTokenizer.from_pretrained(MODEL), transformers.AutoModel.from_pretrained(MODEL)
    sums = []
    for first in range(0, len(sentences), BATCH):
        tokens = tokenizer(sentences[first : first + BATCH], padding=True, return_tensors="pt")
        with torch.no_grad():
            sums.append((model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]).sum(1))
    rows = torch.nn.functional.normalize(torch.cat(sums)).numpy()
    if cache:
        np.save(cache, rows)
    return rows


def mixtures(real: Array, count: int) -> Array:
    """Each is a real embedding with some of two others, at unit length."""
    rows = real[_rng.integers(len(real), size=count)]
    for _ in range(2):
        rows += real[_rng.integers(len(real), size=count)] * _rng.random((count, 1), np.float32)
    rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    return np.asarray(rows)


def with_a_huge_dimension(rows: Array) -> Array:
    return np.asarray(rows * np.where(np.arange(rows.shape[1]) == 7, 100, 1).astype(np.float32))


def in_clusters(rows: Array, clusters: int, noise: float) -> Array:
    return np.asarray(rows[_rng.integers(clusters, size=len(rows))] + noise * rows)


DATA: dict[str, Callable[[Array], Array]] = {
    "plain": lambda rows: rows,
    "offset": lambda rows: rows + 1,  # 20 times a vector's length
    "huge": with_a_huge_dimension,
    "near-duplicates": lambda rows: in_clusters(rows, len(rows) // 100, 0.01),
    "clusters": partial(in_clusters, clusters=4, noise=0.1),
    "copies": partial(in_clusters, clusters=4, noise=1e-4),
}


class Case(NamedTuple):
    data: str
    metric: Any
    size: int
    queries: int
    k: int  # or 0 for `within`

    @classmethod
    def parse(cls, text: str) -> "Case":
        data, metric, size, queries, k = text.split(",")
        return cls(data, metric, int(size), int(queries), 0 if k == "within" else int(k))


CASES = [f"plain,dot,300000,{rest}" for rest in ("1000,10", "1000,100", "1000,within", "1,10")]
CASES += ["offset,dot,300000,1000,10", "huge,l2,300000,1000,10"]
CASES += ["plain,dot,5000,1000,10", "plain,dot,5000,1000,100"]
CASES += [f"{data},l2,20000,1000,10" for data in ("near-duplicates", "clusters", "copies")]
CASES += ["clusters,l2,3000,1000,10", "clusters,l2,600,1000,10", "plain,l2,256,10000,1", "plain,l2,16,10000,1"]


def check(found: Array, query: Array, vectors: Array, metric: str) -> None:
    """The scores must be the best ones, by plain float64."""
    parts = [vectors[first : first + 2000].astype(np.float64) for first in range(0, len(vectors), 2000)]
    if metric == "l2":
        best = np.sort(np.concatenate([np.square(part - query).sum(axis=1) for part in parts]))
    else:
        best = -np.sort(-np.concatenate([part @ query.astype(np.float64) for part in parts]))
    if not np.allclose(found, best[: len(found)], rtol=2e-7, atol=0):
        sys.exit("wrong result")


def compare(case: Case, rows: Array, rounds: int, threads: int) -> str:
    rows = DATA[case.data](rows[: case.queries + case.size])
    queries, vectors = rows[: case.queries], rows[case.queries :]
    index = acl_py.Index(vectors, metric=case.metric)
    flat = faiss.IndexFlat(rows.shape[1], faiss.METRIC_L2 if case.metric == "l2" else faiss.METRIC_INNER_PRODUCT)
    flat.add(vectors)
    faiss.cvar.distance_compute_blas_threshold = 0 if case.queries > 1 else 1 << 30
    runs: dict[str, Run]
    if case.k:
        runs = {"ours": partial(index.search, queries, case.k), "faiss": partial(flat.search, queries, case.k)}
        found = index.search(queries, case.k)[0][-1]
    else:
        bound = float(np.median(index.search(queries[:50], HITS_WITHIN)[0][:, -1]))
        runs = {"ours": partial(index.within, queries, bound), "faiss": partial(flat.range_search, queries, bound)}
        starts, scores, _ = index.within(queries, bound)
        found = scores[starts[-2] :]
    check(found, queries[-1], vectors, case.metric)
    times = interleave(runs, rounds, threads > 1)
    build = interleave({"build": partial(acl_py.Index, vectors, metric=case.metric)}, 1, threads > 1)["build"][0]
    cells = [case.data, case.metric, f"{case.size:,}", f"{case.queries:,}", case.k or "`within`"]
    cells += [f"{1e3 * statistics.median(times['ours']):.1f}", f"{median_ratio(times['faiss'], times['ours']):.2f}"]
    return f"| {' | '.join(map(str, cells))} | {1e9 * build / vectors.nbytes:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", type=Case.parse, help=f"such as {CASES[0]}; the data may be {list(DATA)}")
    parser.add_argument("--embeddings", type=Path, help="a .npy file of embeddings, which is written if it is missing")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    cases = options.cases or [Case.parse(text) for text in CASES]
    rows = mixtures(embeddings(options.embeddings), max(case.size + case.queries for case in cases))
    faiss.omp_set_num_threads(options.threads)
    acl_py.set_num_threads(options.threads)
    blas = [pool.get("architecture") for pool in threadpool_info() if "faiss" in pool["filepath"]]
    print(f"{cpu_name()}, {acl_py.current_isa()}, {options.threads} threads")
    print(f"faiss {faiss.__version__} ({faiss.get_compile_options().strip()}), BLAS {[*filter(None, blas)]}\n")
    print("| data | metric | vectors | queries | k | ms | speed over faiss | s to build, for each GB |")
    print("| --- " * 8 + "|")
    for case in cases:
        print(compare(case, rows, options.rounds, options.threads), flush=True)


if __name__ == "__main__":
    main()
