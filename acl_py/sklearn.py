"""A scikit-learn transformer on `acl_py.Index`. Needs the extra `acl_py[sklearn]`."""

import numbers
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

try:
    from joblib import effective_n_jobs
    from scipy.sparse import csr_matrix
    from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError("acl_py.sklearn needs scikit-learn 1.6 or later: pip install 'acl_py[sklearn]'") from error

from acl_py.functions._index import Index

__all__ = ["KNeighborsTransformer"]

_FLOATS = [np.float64, np.float32, np.float16]  # Other types become the first.


class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turns samples into the sparse graph of their nearest neighbours, like scikit-learn's class of this name.

    `mode` is "distance" or "connectivity". In the first, each row has one neighbour more than `n_neighbors`, because a
    fitted sample counts as its own. `metric` is "euclidean" or "cosine". `n_jobs` is the number of threads: None is
    acl_py's default, and negative numbers count back from all the CPUs. The fitted samples must not change.
    """

    _CHOICES: ClassVar = {"mode": ("distance", "connectivity"), "metric": ("euclidean", "cosine")}

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        mode: Literal["distance", "connectivity"] = "distance",
        metric: Literal["euclidean", "cosine"] = "euclidean",
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.mode = mode
        self.metric = metric
        self.n_jobs = n_jobs

    def _check_parameters(self) -> None:
        if not _is_integer(self.n_neighbors) or self.n_neighbors < 1:
            raise ValueError(f"n_neighbors must be a positive integer, not {self.n_neighbors!r}")
        if self.n_jobs is not None and (not _is_integer(self.n_jobs) or self.n_jobs == 0):
            raise ValueError(f"n_jobs must be None or an integer other than 0, not {self.n_jobs!r}")
        for name, choices in self._CHOICES.items():
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} must be {choices[0]!r} or {choices[1]!r}, not {getattr(self, name)!r}")

    def fit(self, X: Any, y: object = None) -> "KNeighborsTransformer":
        """Index the samples `X`, of shape (n_samples, n_features). `y` is ignored."""
        self._check_parameters()
        samples = validate_data(self, X, dtype=_FLOATS)
        self.effective_metric_ = self.metric
        self.index_ = Index(_on_sphere(samples, -1) if self.metric == "cosine" else samples, metric="l2")
        self.n_samples_fit_ = self._n_features_out = len(samples)
        return self

    def transform(self, X: Any) -> Any:
        """Return a CSR matrix with a row for each sample of `X`, which holds its neighbours, nearest first."""
        check_is_fitted(self)
        self._check_parameters()
        samples = validate_data(self, X, dtype=_FLOATS, reset=False)
        k = self.n_neighbors + (self.mode == "distance")
        if k > self.n_samples_fit_:
            raise ValueError(
                f"n_neighbors={self.n_neighbors} with mode={self.mode!r} needs {k} fitted samples, "
                f"but n_samples_fit = {self.n_samples_fit_}"
            )
        threads = None if self.n_jobs is None else effective_n_jobs(self.n_jobs)
        is_cosine = self.effective_metric_ == "cosine"
        scores, indices = self.index_.search(_on_sphere(samples, -2) if is_cosine else samples, k, threads=threads)
        squares = scores.astype(np.float64)
        distances = squares / 2 if is_cosine else np.sqrt(squares)
        values = distances if self.mode == "distance" else np.ones(scores.shape)
        starts = np.arange(0, indices.size + 1, k)
        return csr_matrix((values.ravel(), indices.ravel(), starts), shape=(len(samples), self.n_samples_fit_))


def _on_sphere(samples: NDArray[Any], axis_for_zeros: int) -> NDArray[Any]:
    """Unit vectors, half of whose squared distance is the cosine distance. A float32 cosine could not tell near
    neighbours apart. Zero vectors go along one of two new axes, which puts them at 1 from all, as in scikit-learn."""
    norms = np.sqrt(np.einsum("ij,ij->i", samples, samples, dtype=np.float64))
    units = np.zeros((len(samples), samples.shape[1] + 2), np.result_type(samples.dtype, np.float32))
    np.divide(samples, np.where(norms, norms, 1)[:, None], out=units[:, :-2])
    units[:, axis_for_zeros] = norms == 0
    return units


def _is_integer(value: object) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)
