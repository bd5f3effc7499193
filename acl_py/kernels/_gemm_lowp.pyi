from acl_py.runtime._kernel import Kernel

class GemmLowpKernel(Kernel):
    @classmethod
    def validate(
        cls,
        a: object,
        b: object,
        c: object,
        alpha: int = 1,
        beta: int = 0,
        *,
        transpose_a: bool = False,
        transpose_b: bool = False,
        workspace: object = None,
    ) -> None: ...
    def configure(
        self,
        a: object,
        b: object,
        c: object,
        alpha: int = 1,
        beta: int = 0,
        *,
        transpose_a: bool = False,
        transpose_b: bool = False,
        workspace: object = None,
    ) -> None: ...
    def workspace_size(self, threads: int = 1) -> int: ...
    def set_workspace(self, workspace: object) -> None: ...
