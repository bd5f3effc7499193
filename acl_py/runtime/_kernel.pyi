from collections.abc import Mapping, Sequence

from typing_extensions import disjoint_base

from acl_py.runtime._window import Window

@disjoint_base
class Job: ...

@disjoint_base
class Kernel:
    def __init__(self) -> None: ...
    @property
    def name(self) -> str: ...
    @property
    def window(self) -> Window: ...
    @property
    def is_parallelisable(self) -> bool: ...
    def run(
        self,
        window: Window | None = None,
        thread_id: int = 0,
        tensors: Mapping[str, object] | Sequence[object] | None = None,
    ) -> None: ...
