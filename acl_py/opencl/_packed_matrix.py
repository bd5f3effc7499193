"""A right-hand operand that is packed once and stays on the device."""

from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

import acl_py
from acl_py import _stored
from acl_py._bind._checks import checked_integer

from ._dispatcher import choose_dispatcher
from ._operands import Panels, pack_panels, unpack_panels
from ._views import AnyArray, as_operand, on_device, view_of

_STORED_KIND = "opencl.PackedMatrix"


class PackedMatrix:
    """An immutable int8 or uint8 matrix, or batch of them, on a device. `pack` makes one."""

    __slots__ = ("_nbytes", "_panels", "_queue", "_shape")

    def __init__(self, panels: Panels, shape: tuple[int, ...], queue: cl.CommandQueue) -> None:
        self._panels = panels
        self._shape = shape
        self._queue = queue
        self._nbytes = panels.buffer.size + panels.column_sums.size

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._panels.dtype

    @property
    def nbytes(self) -> int:
        """The device memory held."""
        return self._nbytes

    @property
    def queue(self) -> cl.CommandQueue:
        return self._queue

    @property
    def context(self) -> cl.Context:
        return self._queue.context

    def unpack(self) -> NDArray[Any]:
        """Return the plain matrix as a NumPy array."""
        return unpack_panels(choose_dispatcher(self._queue, {}), self._panels).reshape(self._shape)

    def __repr__(self) -> str:
        return f"PackedMatrix(shape={self.shape}, dtype={self.dtype}, device={self._queue.device.name!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        _, stored = _stored.reduce(_STORED_KIND, matrix=self.unpack())
        return _load, stored

    def __deepcopy__(self, memo: object) -> "PackedMatrix":
        return self


def _load(kind: str, format_number: int, fields: dict[str, object]) -> object:
    """Pickles name this function, so that loading one imports the module that registers its kind."""
    return _stored.load(kind, format_number, fields)


def plain_matrix(b: Any) -> AnyArray:
    return b.unpack() if isinstance(b, PackedMatrix | acl_py.PackedMatrix) else as_operand(b, "b")


def check_threads(threads: int | None) -> None:
    if threads is not None:
        checked_integer("threads", threads, 1, 2**31 - 1)


def pack(b: Any, *, threads: int | None = None, queue: cl.CommandQueue | None = None) -> PackedMatrix:
    """Pack `b` on the device, for use as the second argument of many calls to `matmul`.

    `b` is an int8 or uint8 NumPy or pyopencl array, or a matrix packed by `acl_py.pack`. `threads` is
    accepted so that one call suits both back ends, and has no effect.
    """
    check_threads(threads)
    if isinstance(b, PackedMatrix) and (queue is None or queue == b.queue):
        return b
    b = plain_matrix(b)
    if b.dtype not in (np.int8, np.uint8):
        raise TypeError(f"b must be int8 or uint8 to be packed on an OpenCL device, not {b.dtype}")
    if b.ndim == 0:
        raise ValueError("b must have at least one axis")
    dispatcher = choose_dispatcher(queue, on_device(b=b))
    with dispatcher.managing_memory():
        panels = pack_panels(dispatcher, view_of(dispatcher, b, "b"), dispatcher.allocate)
    # Another queue can wait only for work that has been submitted.
    dispatcher.queue.flush()
    return PackedMatrix(panels, b.shape, dispatcher.queue)


_stored.register(_STORED_KIND, lambda matrix: pack(matrix))
