"""One run of a case: its random choices, its arrays and its calls."""

import inspect

import numpy as np
from oracle import bell_shaped, full_range

from acl_py._inspect import traced
from layouts.placing import Placed


class Trial:
    def __init__(self, seed, is_tiny):
        self.rng = np.random.default_rng(seed)
        self.is_tiny = is_tiny
        self.placed = []
        self.plans = []  # of every product that the calls computed
        self.routes = set()  # that have no plan, as the case has noted them
        self.laid_out = set()  # (a function's qualified name, an argument that got an array)

    def one_of(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, probability=0.5):
        return self.rng.random() < probability

    def between(self, low, high):
        return int(self.rng.integers(low, high, endpoint=True))

    def sizes(self, *limits):
        """A length for each limit, from 1 up to it. Those of a tiny trial end within or just beyond one vector."""
        if self.is_tiny:
            limits = [min(limit, self.one_of(1, 4, 9, 18, 34)) for limit in limits]
        return [self.between(1, limit) for limit in limits]

    def threads(self):
        return self.one_of(1, 2, 3)

    def bytes(self, *shape, dtype=None):
        """int8 or uint8. Some are bell-shaped, since packing picks other kernels for those."""
        dtype = dtype or self.one_of(np.int8, np.uint8)
        if self.chance(0.2):
            return bell_shaped(self.rng, shape, self.one_of(20, 36), dtype)
        return full_range(self.rng, shape, dtype)

    def floats(self, *shape):
        return np.asarray(self.rng.standard_normal(shape, np.float32))

    def whole_floats(self, *shape):
        """Small whole numbers, whose products add up exactly in any order."""
        return self.rng.integers(-9, 10, shape).astype(np.float32)

    def input(self, values, **options):
        """`values` in a random layout. `call` does this by itself; the options are those of `Placed`."""
        return self._place(values, is_output=False, **options)

    def output(self, values, **options):
        """`values` in a random layout, for a call to write."""
        return self._place(values, is_output=True, **options)

    def _place(self, values, **options):
        self.placed.append(Placed(self.rng, np.asarray(values), **options))
        return self.placed[-1].array

    def _is_placed(self, array):
        return any(np.may_share_memory(array, placed.array) or array is placed.array for placed in self.placed)

    def _lay_out(self, value, function, name):
        if isinstance(value, dict):
            return {key: self._lay_out(item, function, name) for key, item in value.items()}
        if type(value) in (tuple, list):
            return type(value)(self._lay_out(item, function, name) for item in value)
        if isinstance(value, np.ndarray) and not self._is_placed(value):
            value = self.input(value)
        if hasattr(value, "__dlpack__"):
            self.laid_out.add((function.__qualname__, name))
        return value

    def call(self, function, /, *arguments, **keywords):
        """Call a function, class or bound method, with each array among the arguments in a random layout."""
        bound = inspect.signature(function).bind(*arguments, **keywords)
        for name, value in bound.arguments.items():
            bound.arguments[name] = self._lay_out(value, function, name)
        result, plans, _ = traced(function, *bound.args, **bound.kwargs)
        self.plans += plans
        return result
