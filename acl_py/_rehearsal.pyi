from collections.abc import Callable
from typing import Any

def rehearse(call: Callable[[], Any], is_cold: bool) -> tuple[Any, list[dict[str, Any]], float]: ...
