from typing_extensions import disjoint_base

from acl_py.runtime import MemoryManager, WeightsManager

@disjoint_base
class GemmInterleaved:
    def __init__(
        self, memory_manager: MemoryManager | None = None, weights_manager: WeightsManager | None = None
    ) -> None: ...
    @classmethod
    def validate(
        cls,
        a: object,
        b: object,
        c: object,
        alpha: float = 1,
        beta: float = 0,
        *,
        pretranspose_b: bool = False,
        inner_block_size: int | None = None,
        outer_block_size: int | None = None,
    ) -> None: ...
    def configure(
        self,
        a: object,
        b: object,
        c: object,
        alpha: float = 1,
        beta: float = 0,
        *,
        pretranspose_b: bool = False,
        inner_block_size: int | None = None,
        outer_block_size: int | None = None,
    ) -> None: ...
    def prepare(self) -> None: ...
    def run(self, *, threads: int | None = None) -> None: ...
