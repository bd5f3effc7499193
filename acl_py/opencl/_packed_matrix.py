"""A right-hand operand that is packed once and stays on the device."""

from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import DTypeLike, NDArray

import acl_py
from acl_py import _stored
from acl_py._bind import _habits
from acl_py._bind._advice import operand_error
from acl_py.runtime._threads import read_threads

from ._dispatcher import Dispatcher, choose_dispatcher
from ._operands import Panels, plan_packing, unpack_panels
from ._plans import Planner, Slot
from ._transfers import as_operand, events_of, input_buffer, on_device
from ._views import AnyArray, input_view

_STORED_KIND = "opencl.PackedMatrix"


class PackedMatrix:
    """An immutable int8 or uint8 matrix, or batch of them, on a device. `pack` makes one.

    `a @ packed` is `matmul(a, packed)`, and `numpy.asarray(packed)` is the plain matrix.
    """

    __slots__ = ("__weakref__", "_buffers", "_context", "_events", "_layout", "_panels", "_queue", "_shape", "_squares")

    def __init__(self, dispatcher: Dispatcher, b: AnyArray) -> None:
        self._queue, self._context, self._shape = dispatcher.queue, dispatcher.context, tuple(map(int, b.shape))
        self._buffers: list[cl.Buffer] = []
        planner = Planner(dispatcher, given=1)

        def allocate(nbytes: int) -> Slot:
            self._buffers.append(dispatcher.allocate(nbytes))
            return planner.add(self._buffers[-1])

        self._panels: Panels = plan_packing(planner, input_view(planner.given[0], b, "b"), allocate)
        self._layout = self._shape, self._panels.dtype
        # The sum of each column's squares, once a search has needed them.
        self._squares: cl.Buffer | None = None
        self._events: list[cl.Event] = []
        if planner.plan.steps:
            self._events.append(planner.plan.run(dispatcher, [input_buffer(dispatcher, b)], events_of(b)))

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
        return sum(buffer.size for buffer in (*self._buffers, self._squares) if buffer is not None)

    @property
    def queue(self) -> cl.CommandQueue:
        return self._queue

    @property
    def context(self) -> cl.Context:
        return self._context

    def unpack(self) -> NDArray[Any]:
        """Return the plain matrix as a NumPy array."""
        dispatcher = choose_dispatcher(self._queue, {})
        matrices = unpack_panels(self._panels, lambda stored: dispatcher.download(stored, self._buffers[0]))
        return matrices.reshape(self._shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return _habits.plain_array(self, dtype, copy)

    def __rmatmul__(self, a: object) -> Any:
        return acl_py.opencl.matmul(a, self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return _habits.apply_ufunc(PackedMatrix, acl_py.opencl.matmul, ufunc, method, inputs, options)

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


def pack(b: Any, *, threads: int | None = None, queue: cl.CommandQueue | None = None) -> PackedMatrix:
    """Pack `b` on the device, for use as the second argument of many calls to `matmul` or `topk`.

    `b` is an int8 or uint8 NumPy or pyopencl array, or a matrix packed by `acl_py.pack`. `threads` is
    accepted so that one call suits both back ends, and has no effect.
    """
    read_threads(threads)
    if isinstance(b, PackedMatrix) and (queue is None or queue == b.queue):
        return b
    b = plain_matrix(b)
    if b.dtype not in (np.int8, np.uint8, np.bool_):
        raise operand_error("b", b.dtype, integer=True, floating=False)
    if b.ndim == 0:
        raise ValueError("b must have at least one axis")
    dispatcher = choose_dispatcher(queue, on_device(b=b))
    with dispatcher:
        return PackedMatrix(dispatcher, b)


_stored.register(_STORED_KIND, lambda matrix: pack(matrix))
