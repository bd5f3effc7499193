from typing import Self, final

from acl_py._ukernels._block_layout import Panels
from acl_py.functions._linear._call import LinearCall

@final
class BlockMatrix:
    def __new__(cls, panels: Panels, outputs: int, inputs: int) -> Self: ...
    def bind(self, call: LinearCall) -> None: ...
