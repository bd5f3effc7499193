"""A model's settings, read so that every complaint names the file and the key."""

import math
from collections.abc import Collection, Mapping
from typing import Any

REQUIRED: Any = object()


def unsupported(origin: object, what: str) -> ValueError:
    """The error for a model that would give other results here than it was meant to."""
    return ValueError(
        f"{origin}: {what}, which acl_py.text does not implement; acl_py.torch can run other models in 8 bits"
    )


class Settings:
    """The keys of a JSON object or a GGUF file. One that is null counts as absent."""

    def __init__(self, values: object, origin: object) -> None:
        if not isinstance(values, Mapping):
            raise ValueError(f"{origin} is damaged: it holds {type(values).__name__} where settings should be")
        self.values = values
        self.origin = origin

    def __contains__(self, key: str) -> bool:
        return self.values.get(key) is not None

    def damaged(self, key: str, wanted: str) -> ValueError:
        return ValueError(f"{self.origin}: {key} must be {wanted}, not {self.values.get(key)!r:.80}")

    def get(self, key: str, kind: type | tuple[type, ...], default: Any = REQUIRED) -> Any:
        if key not in self:
            if default is REQUIRED:
                raise ValueError(f"{self.origin} lacks the setting {key}")
            return default
        kinds = kind if isinstance(kind, tuple) else (kind,)
        if type(self.values[key]) not in kinds:
            raise self.damaged(key, " or ".join(each.__name__ for each in kinds))
        return self.values[key]

    def count(self, key: str, default: Any = REQUIRED) -> int:
        value: int = self.get(key, int, default)
        if key in self and value < 1:
            raise self.damaged(key, "at least 1")
        return value

    def positive(self, key: str, default: Any = REQUIRED) -> float:
        value: float = self.get(key, (float, int), default)
        if not 0 < value < math.inf:
            raise self.damaged(key, "a positive number")
        return value

    def section(self, key: str) -> "Settings":
        return Settings(self.get(key, dict, {}), f"{self.origin}, {key}")

    def one_of(self, key: str, implemented: Collection[Any], default: Any = REQUIRED) -> Any:
        """A setting that changes the model's results, and so must have a value that is implemented."""
        value = self.get(key, type(self.values.get(key)), default)
        if key in self and value not in list(implemented):
            raise unsupported(self.origin, f"{key} is {value!r:.200}")
        return value

    def require(self, implemented: Mapping[str, Any]) -> None:
        """Each of these keys must be absent, or have the value that is given for it."""
        for key, value in implemented.items():
            self.one_of(key, [value], value)
