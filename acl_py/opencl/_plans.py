"""A call's launches, worked out from layouts alone, so that they can be repeated on other buffers."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NewType

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ._dispatcher import Dispatcher, Events, Launch
from ._programs import CompiledKernel, KernelSource, compile_kernel

# A place in a run's list of arguments: None first, then those that the caller gives, then the plan's own.
Slot = NewType("Slot", int)
NO_BUFFER = Slot(0)
# A kernel's last arguments: integers, and structs as their bytes.
Constants = tuple[int | bytes, ...]


class _Step(NamedTuple):
    kernel: CompiledKernel
    size: int
    pick_buffers: Callable[[list[Any]], tuple[Any, ...]]
    constants: Constants


class Plan(NamedTuple):
    steps: list[_Step]
    # For each slot of its own, a table on the device, or the size of the scratch that each binding takes.
    own_buffers: list[cl.Buffer | int]

    @property
    def table_bytes(self) -> int:
        return sum(buffer.size for buffer in self.own_buffers if not isinstance(buffer, int))

    @property
    def scratch_bytes(self) -> int:
        return sum(buffer for buffer in self.own_buffers if isinstance(buffer, int))

    def bind(self, dispatcher: Dispatcher, given: Sequence[Any]) -> list[Launch]:
        buffers = [None, *given]
        for own in self.own_buffers:
            buffers.append(dispatcher.scratch(own) if isinstance(own, int) else own)
        launches = []
        for kernel, size, pick_buffers, constants in self.steps:
            launches.append((kernel, size, pick_buffers(buffers) + constants, object()))
        return launches

    def run(self, dispatcher: Dispatcher, given: Sequence[Any], events: Sequence[Events]) -> cl.Event:
        return dispatcher.enqueue(self.bind(dispatcher, given), events)


class Planner:
    """Makes a plan that is given arguments for the slots from 1 to `given`."""

    def __init__(self, dispatcher: Dispatcher, given: int) -> None:
        self.dispatcher = dispatcher
        self.given = [Slot(1 + index) for index in range(given)]
        self.plan = Plan([], [])

    def scratch(self, nbytes: int) -> Slot:
        return self.add(nbytes)

    def table(self, values: NDArray[np.int64]) -> Slot:
        return self.add(self.dispatcher.upload_table(values))

    def add(self, buffer: cl.Buffer | int) -> Slot:
        self.plan.own_buffers.append(buffer)
        return Slot(len(self.given) + len(self.plan.own_buffers))

    def compile(self, source: KernelSource) -> CompiledKernel:
        return compile_kernel(self.dispatcher.context, self.dispatcher.device, source)

    def launch(self, kernel: CompiledKernel, groups: int, slots: Sequence[Slot], constants: Constants) -> None:
        self.plan.steps.append(_Step(kernel, groups * kernel.items, operator.itemgetter(*slots), constants))
