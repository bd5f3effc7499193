from acl_py._bind._values import Activation
from acl_py.runtime._kernel import Kernel

class GemvPretransposedKernel(Kernel):
    @classmethod
    def validate(
        cls,
        a: object,
        b: object,
        c: object,
        *,
        bias: object = None,
        activation: Activation = None,
        inner_block_size: int | None = None,
        outer_block_size: int | None = None,
    ) -> None: ...
    def configure(
        self,
        a: object,
        b: object,
        c: object,
        *,
        bias: object = None,
        activation: Activation = None,
        inner_block_size: int | None = None,
        outer_block_size: int | None = None,
    ) -> None: ...
    @property
    def pretransposed_size(self) -> int: ...
    def pretranspose_b(self, buffer: object, b: object) -> None: ...
    def set_pretransposed_b(self, buffer: object) -> None: ...
