"""The layers that come after an encoder, and get one row for each text."""

from collections.abc import Callable

import numpy as np

from acl_py import Linear
from acl_py.runtime._floats import in_standard_floats
from acl_py.text._bert_config import BertConfig
from acl_py.text._checkpoint import Checkpoint
from acl_py.text._layers import Module
from acl_py.text._math import Floats, normalized, tanh
from acl_py.text._settings import Settings

ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, np.float32(0)),
    "tanh": tanh,
}
Step = Linear | Callable[[Floats], Floats]


class Head(Module):
    """Layers and functions, one after another."""

    def __init__(self, width: int) -> None:
        self.steps: list[Step] = []
        self.width = width  # of its result

    def add_layer(self, checkpoint: Checkpoint, module: str, outputs: int, activation: str, bias: bool = True) -> None:
        self.steps += [checkpoint.small_linear(module, outputs, self.width, bias=bias), ACTIVATIONS[activation]]
        self.width = outputs

    def add_normalization(self) -> None:
        self.steps.append(normalized)

    def truncate(self, width: int) -> None:
        self.steps.append(lambda x: x[:, :width])
        self.width = min(width, self.width)

    @in_standard_floats
    def __call__(self, x: Floats, threads: int | None) -> Floats:
        for step in self.steps:
            x = step(x, threads=threads) if isinstance(step, Linear) else step(x)
        return x


def read_labels(config: Settings) -> list[str]:
    """What a model's logits for a whole text stand for. There are none unless it is a classifier."""
    if not any(str(name).endswith("ForSequenceClassification") for name in config.get("architectures", list, [])):
        return []
    if "id2label" not in config:
        return [f"LABEL_{index}" for index in range(config.count("num_labels", 2))]
    names = config.section("id2label")
    return [str(names.get(str(index), (str, int, float, bool))) for index in range(len(names.values))]


def classifier(config: BertConfig, checkpoint: Checkpoint, labels: int) -> Head:
    first, activation, second = config.architecture.classifier
    head = Head(config.width)
    head.add_layer(checkpoint, first, config.width, activation)
    head.add_layer(checkpoint, second, labels, "identity")
    return head
