"""Shapes and layouts that between them reach every way of running a product. Each call asserts its route."""

from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pytest

import acl_py
from acl_py._inspect import set_rates, traced
from acl_py._ukernels._fitted_rates import RATES


@contextmanager
def with_rates(**changes):
    """So that a choice which is close with the fitted rates comes out the same on any instruction set."""
    before = set_rates(RATES | changes)
    try:
        yield
    finally:
        set_rates(before)


class Route(NamedTuple):
    name: str | None
    m: int
    n: int
    k: int
    a_order: str = "C"
    b_order: str = "C"
    packed: bool = False
    threads: int = 1

    @property
    def shape(self):
        return self.m, self.n, self.k

    def lay_out(self, a, b):
        b = np.asarray(b, order=self.b_order)
        return np.asarray(a, order=self.a_order), acl_py.pack(b) if self.packed else b

    def _route_for(self, function, arguments, plan):
        """The routes for the smallest products do not take every call, and a ring needs to be granted threads."""
        given = {name for name, value in arguments.items() if type(value) is not int or value}
        if self.name == "tiny":
            return "tiny" if function is acl_py.matmul and given <= {"out"} else "grid"
        if self.name == "small":
            varies = any(np.size(arguments.get(name, 0)) > 1 for name in ("a_zero_point", "b_zero_point"))
            return "grid" if function is acl_py.gemm or varies or plan.is_wide else "small"
        return "grid" if self.name == "ring" and plan.threads == 1 else self.name

    def _run(self, function, a, b, arguments):
        with with_rates(**{"start_batch": 1e5} if self.name == "small" else {}):
            result, (plan,), _ = traced(function, *self.lay_out(a, b), threads=self.threads, **arguments)
        assert self.name is None or plan.route == self._route_for(function, arguments, plan)
        return result

    def matmul(self, a, b, **arguments):
        return self._run(acl_py.matmul, a, b, arguments)

    def gemm(self, a, b, **arguments):
        return self._run(acl_py.gemm, a, b, arguments)


ROUTES = {
    "tiny": Route("tiny", 19, 37, 43, packed=True),
    "small": Route("small", 3, 5, 7),
    "shallow": Route("small", 301, 19, 3),
    "shallow-packed": Route("small", 301, 19, 3, packed=True),
    "shallow-transposed": Route("small", 2, 301, 5, b_order="F"),
    "blocks": Route("grid", 37, 83, 69),
    "blocks-transposed": Route("grid", 37, 83, 69, "F", "F"),
    "blocks-packed": Route("grid", 37, 83, 69, packed=True),
    "deep": Route("grid", 18, 35, 6403),
    "deep-packed": Route("grid", 18, 35, 6403, packed=True),
    "row-in-place": Route("in place", 1, 149, 75),
    "row-in-place-transposed": Route("in place", 1, 149, 75, b_order="F"),
    "row-in-place-deep": Route("in place", 1, 37, 16411),
    "rows-in-place": Route("in place", 2, 149, 75),
    "row-packed": Route("grid", 1, 149, 75, packed=True),
    "column-in-place": Route("in place", 149, 1, 75),
    "column-in-place-transposed": Route("in place", 149, 1, 75, "F"),
    "column-in-place-deep": Route("in place", 37, 1, 16411),
    "column-in-place-packed": Route("in place", 149, 1, 75, packed=True),
    "columns-in-place": Route("in place", 149, 2, 75, "F"),
    "split-columns": Route("grid", 5, 1201, 403, threads=3),
    "split-columns-packed": Route("grid", 5, 1201, 403, packed=True, threads=3),
    "split-rows-packed": Route("grid", 301, 35, 259, packed=True, threads=3),
    "ring": Route("ring", 197, 275, 263, threads=2),
}
every_cache_size = pytest.mark.parametrize("caches", ["small", "large"], indirect=True)
every_route = pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
