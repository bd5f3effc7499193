from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal, Protocol, type_check_only

from typing_extensions import disjoint_base

from acl_py.runtime._window import Window

@type_check_only
class _Runnable(Protocol):
    @property
    def window(self) -> Window: ...
    def run(self, window: Window, thread_id: int, /) -> object: ...

@disjoint_base
class Scheduler:
    def __init__(self, num_threads: int | None = None) -> None: ...
    @property
    def num_threads(self) -> int: ...
    def schedule(
        self,
        kernel: _Runnable,
        split_dimension: int | None = None,
        *,
        strategy: Literal["static", "dynamic", "2d"] = "static",
        window: Window | None = None,
        tensors: Mapping[str, object] | Sequence[object] | None = None,
    ) -> None: ...
    def run_workloads(self, workloads: Iterable[Callable[[int], object]]) -> None: ...
