from collections.abc import Callable
from typing import TypeVar, final

_Function = TypeVar("_Function", bound=Callable[..., object])

@final
class StandardFloats:
    def __enter__(self) -> None: ...
    def __exit__(self, kind: object, error: object, traceback: object, /) -> None: ...

def in_standard_floats(function: _Function) -> _Function: ...
