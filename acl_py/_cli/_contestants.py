"""The jobs that `acl-py bench` times, and the ways to do each."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import acl_py

_BEST = 10
_HEADS = 8
_KERNEL = 3


class Shape(NamedTuple):
    m: int
    n: int
    k: int

    def __str__(self) -> str:
        return f"{self.m}x{self.n}x{self.k}"


class Contestant(NamedTuple):
    name: str
    run: Callable[..., Any]  # ours take `threads`
    expected: NDArray[Any]
    tolerance: Any = 0
    fetch: Callable[[Any], NDArray[Any]] = np.asarray  # the values, from what `run` returned
    truth: NDArray[Any] | None = None  # the unrounded result, if `expected` is that of rounded weights


class Contest(NamedTuple):
    ours: list[Contestant]
    numpy: Contestant


class Job(NamedTuple):
    summary: str
    shapes: str
    prepare: Callable[[Shape], Contest]
    in_numpy: str = "numpy.matmul"  # how NumPy does the job
    is_square: bool = False  # whether N must be M
    products: int = 1  # how many of M x N x K it amounts to


def _bytes(rows: int, cols: int, dtype: type[np.int8 | np.uint8]) -> NDArray[Any]:
    return np.random.default_rng(rows).integers(0, 256, (rows, cols), np.uint8).view(dtype)


def _exact(a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.float64]:
    """float64 holds every partial sum of 8-bit values."""
    return a.astype(np.float64) @ b.astype(np.float64)


def _in_numpy(run: Callable[[], NDArray[Any]], expected: NDArray[Any]) -> Contestant:
    return Contestant("NumPy float32", run, expected, 1e-3 * np.abs(expected).max())


def _product_in_numpy(a: NDArray[Any], b: NDArray[Any], expected: NDArray[Any]) -> Contestant:
    return _in_numpy(partial(np.matmul, a, b, out=np.zeros(expected.shape, np.float32)), expected)


def _our_product(name: str, a: NDArray[Any], b: object, exact: NDArray[Any]) -> Contestant:
    return Contestant(name, partial(acl_py.matmul, a, b, out=np.zeros(exact.shape, np.int32)), exact)


def _operands(shape: Shape) -> tuple[NDArray[Any], NDArray[Any]]:
    return _bytes(shape.m, shape.k, np.uint8), _bytes(shape.k, shape.n, np.int8)


def _matmul(shape: Shape) -> Contest:
    a, b = _operands(shape)
    exact = _exact(a, b)
    ours = [_our_product("acl_py, packed B", a, acl_py.pack(b), exact), _our_product("acl_py, plain B", a, b, exact)]
    return Contest(ours, _product_in_numpy(a.astype(np.float32), b.astype(np.float32), exact))


def matmul_on_opencl(shape: Shape, exact: NDArray[Any]) -> Contestant:
    from acl_py.opencl._report import prepare_product

    device, run, fetch = prepare_product(*_operands(shape))
    return Contestant(f"OpenCL, {device}", run, exact, fetch=lambda _: fetch())


def _symmetric(shape: Shape) -> Contest:
    x = _bytes(shape.m, shape.k, np.int8)
    exact, floats = _exact(x, x.T), x.astype(np.float32)
    return Contest([_our_product("acl_py", x, x.T, exact)], _product_in_numpy(floats, floats.T, exact))


def _layers(forms: dict[str, dict[str, Any]], shape: Shape) -> Contest:
    rng = np.random.default_rng(0)
    x, weight = (rng.standard_normal((rows, shape.k), np.float32) for rows in (shape.m, shape.n))
    truth = _exact(x, weight.T)
    ours = []
    for name, options in forms.items():
        layer = acl_py.Linear(weight, **options)
        kept = layer.dequantize()
        # Over ten standard deviations of what rounding x to 8 bits adds.
        tolerance = 0.03 * np.abs(x).max() * np.linalg.norm(kept, axis=1)
        run = partial(layer, x, out=np.zeros((shape.m, shape.n), np.float32))
        ours.append(Contestant(name, run, _exact(x, kept.T), tolerance, truth=truth))
    return Contest(ours, _product_in_numpy(x, weight.T, truth))


def _best_scores(queries: NDArray[Any], corpus: NDArray[Any], count: int) -> NDArray[Any]:
    scores = queries @ corpus.T
    best = np.take_along_axis(scores, np.argpartition(scores, -count)[:, -count:], axis=1)
    return np.sort(best)[:, ::-1]


def _topk(shape: Shape) -> Contest:
    queries, corpus = _bytes(shape.m, shape.k, np.int8), _bytes(shape.n, shape.k, np.int8)
    count = min(_BEST, shape.n)
    exact = _best_scores(queries.astype(np.float64), corpus.astype(np.float64), count)
    ours = Contestant("acl_py", partial(acl_py.topk, queries, corpus, count), exact, fetch=lambda found: found[0])
    in_numpy = partial(_best_scores, queries.astype(np.float32), corpus.astype(np.float32), count)
    return Contest([ours], _in_numpy(in_numpy, exact))


def _plain_attention(q: NDArray[Any], k: NDArray[Any], v: NDArray[Any]) -> NDArray[Any]:
    scores = q * q.shape[-1] ** -0.5 @ k.swapaxes(1, 2)
    scores -= scores.max(-1, keepdims=True)
    np.exp(scores, out=scores)
    return np.asarray(scores @ v / scores.sum(-1, keepdims=True))


def _attention(shape: Shape) -> Contest:
    rng = np.random.default_rng(0)
    q, k, v = (rng.standard_normal((_HEADS, tokens, shape.k), np.float32) for tokens in (shape.m, shape.n, shape.n))
    truth = _plain_attention(q.astype(np.float64), k.astype(np.float64), v.astype(np.float64))
    cache = acl_py.KVCache()
    acl_py.attention(q[:, :0], k, v, cache=cache)
    runs = {
        "acl_py": partial(acl_py.attention, q, k, v, out=np.zeros_like(q)),
        "acl_py, keys cached": partial(acl_py.attention, q, k[:, :0], v[:, :0], cache=cache, out=np.zeros_like(q)),
    }
    ours = [Contestant(name, run, truth, 0.1 * np.abs(truth).max()) for name, run in runs.items()]
    return Contest(ours, _in_numpy(partial(_plain_attention, q, k, v), truth))


def _unfolded_conv(x: NDArray[Any], w: NDArray[Any]) -> NDArray[Any]:
    padded = np.pad(x[0], [(_KERNEL // 2,) * 2] * 2 + [(0, 0)])
    patches = np.lib.stride_tricks.sliding_window_view(padded, w.shape[1:])
    return np.asarray(patches.reshape(-1, w[0].size) @ w.reshape(len(w), -1).T).reshape(*x.shape[:3], len(w))


def _conv(shape: Shape) -> Contest:
    """The image is as square as its number of pixels allows."""
    height = next(rows for rows in range(math.isqrt(shape.m), 0, -1) if shape.m % rows == 0)
    x = _bytes(shape.m, shape.k, np.uint8).reshape(1, height, -1, shape.k)
    w = _bytes(shape.n, _KERNEL**2 * shape.k, np.int8).reshape(shape.n, _KERNEL, _KERNEL, shape.k)
    exact = _unfolded_conv(x.astype(np.float64), w.astype(np.float64))
    run = partial(acl_py.conv, x, acl_py.pack_filters(w), padding="same", out=np.zeros(exact.shape, np.int32))
    in_numpy = partial(_unfolded_conv, x.astype(np.float32), w.astype(np.float32))
    return Contest([Contestant("acl_py, packed filters", run, exact)], _in_numpy(in_numpy, exact))


_LAYER_SHAPES = "1x4096x4096 16x4096x4096 128x768x768 512x3072x768"
JOBS = {
    "matmul": Job(
        "uint8 x int8 to int32 on uniform full-range data",
        "16x16x16 1x4096x4096 128x768x768 1024x1024x1024 2048x2048x2048",
        _matmul,
    ),
    "symmetric": Job(
        "int8 x @ x.T to int32, counted as a whole product", "512x512x4096 2048x2048x768", _symmetric, is_square=True
    ),
    "linear": Job(
        "Linear on M rows of K floats, with N outputs",
        _LAYER_SHAPES,
        partial(_layers, {"Linear": {}, "Linear, rotate=64": {"rotate": 64}}),
    ),
    "blocks": Job(
        "Linear with a scale for each 32 weights, on M rows of K floats, with N outputs",
        _LAYER_SHAPES,
        partial(_layers, {"Linear, 8 bits": {"block_size": 32}, "Linear, 4 bits": {"bits": 4}}),
    ),
    "topk": Job(
        f"the best {_BEST} of N int8 vectors of length K, for each of M queries",
        "1x100000x384 256x100000x384",
        _topk,
        in_numpy="numpy.matmul for all the scores, then argpartition and sort, which use one thread",
    ),
    "attention": Job(
        f"attention of M queries to N keys, in each of {_HEADS} heads of size K",
        "128x128x32 1500x1500x64 1x2000x64",
        _attention,
        in_numpy="numpy.matmul for both products, around a softmax that uses one thread",
        products=2 * _HEADS,
    ),
    "conv": Job(
        f"a {_KERNEL} x {_KERNEL} convolution of an image of M pixels, from K uint8 channels to N int32 ones",
        "3136x64x64 784x128x128 196x256x256 49x512x512",
        _conv,
        in_numpy="numpy.matmul of all the patches, which one thread copies first",
        products=_KERNEL**2,
    ),
}
