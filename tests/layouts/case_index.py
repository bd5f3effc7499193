"""`Index`, and the transformer that stands on it."""

import numpy as np
from index_oracle import METRICS, Ranking
from oracle import assert_same

import acl_py
from layouts.joining import joins, takes_no_arrays


@joins("acl_py.Index", "acl_py.Index.search", "acl_py.Index.within", not_arrays="metric k bound")
def index(trial):
    count, size, depth = trial.sizes(12, 900, 70)
    vectors, queries = (trial.floats(n, depth).astype(trial.one_of("f2", "f4", "f4", "f8")) for n in (size, count))
    where = trial.rng.random(size) < 0.7 if trial.chance() else None
    metric, k = trial.one_of(*METRICS), trial.between(1, 20)
    index, ranking = trial.call(acl_py.Index, vectors, metric=metric), Ranking(queries, vectors, metric, where)
    ranking.check_search(trial.call(index.search, queries, k, where=where, threads=trial.threads()), k)
    bound = np.median(ranking.scores[:, :k]) if ranking.scores.size else 0
    ranking.check_within(trial.call(index.within, queries, bound, where=where, threads=trial.threads()), bound)


TRANSFORMER = "acl_py.sklearn.KNeighborsTransformer"
takes_no_arrays(TRANSFORMER, f"{TRANSFORMER}.set_output")


@joins(f"{TRANSFORMER}.fit", f"{TRANSFORMER}.transform", not_arrays="y", trials=6, needs=["sklearn", "acl_py.sklearn"])
def neighbours_transformer(trial):
    count, size, depth = trial.sizes(12, 300, 40)
    samples, queries = trial.floats(size + 3, depth), trial.floats(count, depth)
    graph = trial.call(trial.call(acl_py.sklearn.KNeighborsTransformer(2).fit, samples).transform, queries)
    assert_same(graph.indices.reshape(count, 3), Ranking(queries, samples, "l2").indices[:, :3], graph.indices.dtype)
