"""Shapes and layouts that between them reach every way of running a product."""

from typing import NamedTuple

import numpy as np
import pytest

import acl_py


class Route(NamedTuple):
    m: int
    n: int
    k: int
    a_order: str = "C"
    b_order: str = "C"
    packed: bool = False
    threads: int = 1

    def lay_out(self, a, b):
        b = np.asarray(b, order=self.b_order)
        return np.asarray(a, order=self.a_order), acl_py.pack(b) if self.packed else b

    def matmul(self, a, b, **arguments):
        return acl_py.matmul(*self.lay_out(a, b), threads=self.threads, **arguments)

    def gemm(self, a, b, **arguments):
        return acl_py.gemm(*self.lay_out(a, b), threads=self.threads, **arguments)


ROUTES = {
    "tiny": Route(3, 5, 7),
    "tiny-packed": Route(19, 37, 23, packed=True),
    "blocks": Route(37, 83, 69),
    "blocks-transposed": Route(37, 83, 69, "F", "F"),
    "blocks-packed": Route(37, 83, 69, packed=True),
    "deep": Route(18, 35, 6403),
    "deep-packed": Route(18, 35, 6403, packed=True),
    "row-in-place": Route(1, 149, 75),
    "row-in-place-transposed": Route(1, 149, 75, b_order="F"),
    "row-in-place-deep": Route(1, 37, 16411),
    "row-packed": Route(1, 149, 75, packed=True),
    "column-in-place": Route(149, 1, 75),
    "column-in-place-transposed": Route(149, 1, 75, "F"),
    "column-in-place-deep": Route(37, 1, 16411),
    "split-columns": Route(5, 1201, 403, threads=3),
    "split-columns-packed": Route(5, 1201, 403, packed=True, threads=3),
    "split-rows-packed": Route(301, 35, 259, packed=True, threads=3),
    "ring": Route(131, 275, 67, threads=2),
}
every_route = pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
