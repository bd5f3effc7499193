from types import SimpleNamespace
from typing import final

PER_ROW: frozenset[str]

@final
class Arguments: ...

def describe_matmul(
    a: object,
    b: object,
    *,
    a_zero_point: object = 0,
    b_zero_point: object = 0,
    bias: object = None,
    stage: object = None,
    dtype: object = None,
    out: object = None,
    accumulate: object = False,
) -> SimpleNamespace: ...
