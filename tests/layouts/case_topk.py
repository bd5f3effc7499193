"""`topk`."""

import oracle
from oracle import assert_same

import acl_py
from layouts.joining import joins


def draw_search(trial):
    """The arguments of a search."""
    count, size, depth = trial.sizes(40, 1500, 150)
    queries = trial.bytes(*trial.one_of((count, depth), (count, depth), (depth,)))
    search = {
        "queries": queries,
        "corpus": trial.bytes(size, depth),
        "metric": trial.one_of("dot", "dot", "cosine", "l2"),
    }
    if search["metric"] == "dot" and trial.chance(0.7):
        search["corpus_scale"] = trial.floats(size)
    if trial.chance():
        search["where"] = trial.rng.random(size) < 0.7
        search["where"][trial.rng.integers(size)] = True
    candidates = search["where"].sum() if "where" in search else size
    return search | {"k": trial.between(1, min(candidates, 20))}


def check_search(found, search):
    for array, expected in zip(found, oracle.nearest(**search), strict=True):
        assert_same(array, expected, expected.dtype)


@joins("acl_py.topk", not_arrays="k metric", trials=100)
def topk(trial):
    search = draw_search(trial)
    corpus = trial.call(acl_py.pack, search["corpus"].T) if trial.chance(0.2) else search["corpus"]
    check_search(trial.call(acl_py.topk, **(search | {"corpus": corpus}), threads=trial.threads()), search)
