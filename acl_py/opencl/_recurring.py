"""Recognises a call of `matmul` that has come before, with the same bias or another, and remembers those that recur."""

from collections.abc import Hashable
from typing import Any

from numpy.typing import NDArray

from acl_py._bind._arrays import read_array

from ._call import Call
from ._dispatcher import Dispatcher

# A call with larger zero points or biases is planned afresh each time, which is quicker than comparing them.
_MOST_COMPARED = 2**17


class Bias:
    """`kind` is what the checks and the plan depend on. `snapshot` tells whether the values have changed."""

    __slots__ = ("kind", "snapshot", "values")

    def __init__(self, values: int | NDArray[Any], kind: Hashable, snapshot: int | bytes) -> None:
        self.values = values
        self.kind = kind
        self.snapshot = snapshot


def identify(name: str, value: object, contents: list[bytes]) -> Hashable:
    """Return a key for a zero point. An array may have changed, so add its bytes to `contents`."""
    array = read_array(name, value)
    if array.size > _MOST_COMPARED:
        return object()
    contents.append(array.tobytes())
    return array.shape, array.dtype, _sample(contents[-1])


def _sample(data: bytes) -> bytes:
    return data[:: 1 | len(data) // 32]


def read_bias(bias: object) -> Bias:
    if type(bias) is int:
        return Bias(bias, int, bias)
    array = read_array("bias", bias)
    if array.size > _MOST_COMPARED:
        return Bias(array, object(), b"")
    return Bias(array, (array.shape, array.dtype), array.tobytes())


def _with_values(key: Hashable, contents: list[bytes], bias: Bias) -> tuple[Hashable, list[bytes]]:
    """Return the key and contents of a call with this very bias."""
    if isinstance(bias.snapshot, int):
        return (key, bias.snapshot), contents
    return (key, _sample(bias.snapshot)), [*contents, bias.snapshot]


def recall(dispatcher: Dispatcher, key: Hashable, contents: list[bytes], bias: Bias | None) -> Call | None:
    """Find the same call, or else give the bias to one that differed only in that."""
    exact = (key, contents) if bias is None else _with_values(key, contents, bias)
    call: Call | None = dispatcher.calls.recall(*exact)
    if call is not None or bias is None:
        return call
    similar: Call | None = dispatcher.calls.recall(key, contents)
    call = None if similar is None else similar.with_bias(dispatcher, bias.values)
    if call is not None:
        _keep_if_recurring(dispatcher, *exact, call)
    return call


def remember(dispatcher: Dispatcher, key: Hashable, contents: list[bytes], bias: Bias | None, call: Call) -> None:
    _keep_if_recurring(dispatcher, key, contents, call)
    if bias is not None:
        _keep_if_recurring(dispatcher, *_with_values(key, contents, bias), call)


def _keep_if_recurring(dispatcher: Dispatcher, key: Hashable, contents: list[bytes], call: Call) -> None:
    if dispatcher.calls.recurs(key, contents):
        dispatcher.calls.keep(key, contents, call, call.nbytes)
