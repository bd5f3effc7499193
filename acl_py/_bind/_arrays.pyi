from typing import Any

from numpy.typing import NDArray

def read_array(name: str, value: object) -> NDArray[Any]: ...
