from collections.abc import Hashable

from pyopencl.array import Array

from ._call import Call
from ._dispatcher import Dispatcher, Launch
from ._packed_matrix import PackedMatrix
from ._recurring import Bias

def replay(
    a: object, b: object, out: object, queue: object, options: Hashable, contents: list[bytes], bias: Bias | None
) -> bool: ...
def record(
    a: Array,
    b: PackedMatrix,
    out: Array,
    queue: object,
    options: Hashable,
    contents: list[bytes],
    bias: Bias | None,
    dispatcher: Dispatcher,
    call: Call,
    launches: list[Launch],
) -> None: ...
