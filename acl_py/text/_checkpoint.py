"""A model's tensors by their names in transformers, and the layers that are made of them."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from acl_py import Linear
from acl_py._bind._values import Activation
from acl_py.functions._linear._inputs import row_slabs
from acl_py.text._layers import ROTATE, Ids, Layer, LookUp, PendingLinear, Table
from acl_py.text._math import Floats
from acl_py.text._settings import unsupported


class Unreadable(NamedTuple):
    """A tensor that is no array of floats. That matters only if the model needs it."""

    dtype: str


class Checkpoint:
    """It checks each shape, and notes which tensors were used."""

    def __init__(self, origin: object) -> None:
        self._origin = origin
        self._tensors: dict[str, Any] = {}
        self._files: dict[str, object] = {}
        self._used: set[str] = set()
        self.needs_sample = False  # whether any layer that was made is still pending

    def add(self, name: str, tensor: object, file: object) -> None:
        if name in self:
            raise ValueError(f"{file}: tensor {name} is also in {self._files[name]}")
        self._tensors[name] = tensor
        self._files[name] = file

    def __contains__(self, name: str) -> bool:
        return name in self._tensors

    def check_all_used(self, harmless: str) -> None:
        """A tensor that is left over belongs to some other model, unless the pattern `harmless` is in its name."""
        for name in self._tensors:
            if name not in self._used and not re.search(harmless, name):
                raise unsupported(self._files[name], f"it has the tensor {name}")

    def _take(self, name: str, shape: tuple[int, ...]) -> Any:
        if name not in self:
            raise ValueError(f"{self._origin} lacks the tensor {name}")
        tensor = self._tensors[name]
        if isinstance(tensor, Unreadable):
            raise unsupported(self._files[name], f"tensor {name} has the type {tensor.dtype}")
        if tensor.shape != shape:
            raise ValueError(
                f"{self._files[name]}: tensor {name} has shape {tensor.shape}, but the model's settings need {shape}"
            )
        self._used.add(name)
        return tensor

    @contextmanager
    def _blaming(self, *names: str) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise ValueError(f"{self._files[names[0]]}: tensor {' or '.join(names)} is damaged: {error}") from error

    def floats(self, name: str, *shape: int) -> Floats:
        """A small tensor, which stays in float32."""
        values = np.array(self._take(name, shape), np.float32)
        with self._blaming(name):
            if not np.isfinite(values).all():
                raise ValueError("it holds NaN or infinity")
        return values

    def are_equal(self, modules: tuple[str, str], *shape: int) -> bool:
        one, other = (self._take(f"{module}.weight", shape) for module in modules)
        return all(np.array_equal(one[rows], other[rows]) for rows in row_slabs(*shape))

    def _bias(self, outputs: Mapping[str, int]) -> Floats:
        return np.concatenate([self.floats(f"{module}.bias", count) for module, count in outputs.items()])

    def linear(
        self, outputs: Mapping[str, int], inputs: int, *, bias: bool, activation: Activation = None, bits: int = 8
    ) -> Layer:
        """One layer for modules that share an input. `outputs` gives the name of each, and how many outputs it has."""
        weights = {f"{module}.weight": self._take(f"{module}.weight", (n, inputs)) for module, n in outputs.items()}
        biases = self._bias(outputs) if bias else None

        def build(float_columns: Ids) -> Linear:
            first, *others = weights.values()
            # They are joined in the file's own type, which often takes half the memory of float32.
            dtype = first.dtype if all(other.dtype == first.dtype for other in others) else np.float32
            weight = np.concatenate([first, *others], dtype=dtype) if others else first
            with self._blaming(*weights):
                return Linear(
                    weight, biases, activation=activation, rotate=ROTATE, float_columns=float_columns, bits=bits
                )

        self.needs_sample = True
        return PendingLinear(build)

    def small_linear(self, module: str, outputs: int, inputs: int, *, bias: bool = True) -> Linear:
        """For a layer that gets one row for a whole text. Blocks are slower, but are accurate with no sample."""
        weight = self.floats(f"{module}.weight", outputs, inputs)
        return Linear(weight, self._bias({module: outputs}) if bias else None, rotate=ROTATE, block_size=32)

    def table(self, module: str, rows: int, width: int) -> LookUp:
        weight = self._take(f"{module}.weight", (rows, width))
        with self._blaming(f"{module}.weight"):
            return Table(weight)

    def rows(self, module: str, rows: int, width: int, indices: Ids) -> Floats:
        """Some rows of a table, as the file has them."""
        return np.array(self._take(f"{module}.weight", (rows, width))[indices], np.float32)
