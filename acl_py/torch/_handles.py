"""How an operator, whose arguments must be tensors, finds a layer.

A handle is a tensor of bytes that starts with a random name. In a graph that may outlive the model or the process,
the layer's arrays follow, as a safetensors file. Saved graphs hold such handles, so this layout never changes.
"""

import os
import weakref
from collections.abc import Mapping
from typing import Any, TypeAlias

import safetensors.numpy
import torch

import acl_py

Layer: TypeAlias = acl_py.Linear | acl_py.Conv

_NAME_SIZE = 16
_layers: "weakref.WeakValueDictionary[bytes, Layer]" = weakref.WeakValueDictionary()
_whole_handles: "weakref.WeakValueDictionary[bytes, torch.Tensor]" = weakref.WeakValueDictionary()
# Where each layer is in its model, for error messages.
labels: "weakref.WeakKeyDictionary[Layer, str]" = weakref.WeakKeyDictionary()


def layer_from_arrays(arrays: Mapping[str, Any]) -> Layer:
    return acl_py.Conv.from_arrays(arrays) if "groups" in arrays else acl_py.Linear.from_arrays(arrays)


def _tensor_of(data: bytes) -> torch.Tensor:
    """A real tensor on the CPU, whatever is being traced and whichever device is the default."""
    return torch.frombuffer(bytearray(data), dtype=torch.uint8)


def register(layer: Layer) -> tuple[bytes, torch.Tensor]:
    """Return a name for `layer`, and a handle that serves for as long as it lives."""
    name = os.urandom(_NAME_SIZE)
    _layers[name] = layer
    return name, _tensor_of(name)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def whole_handle(name: bytes) -> torch.Tensor:
    handle = _whole_handles.get(name)
    if handle is None:
        _whole_handles[name] = handle = _tensor_of(name + safetensors.numpy.save(_layers[name].to_arrays()))
    return handle


def layer_of(handle: torch.Tensor) -> Any:
    data = handle.numpy()
    name = data[:_NAME_SIZE].tobytes()
    layer = _layers.get(name)
    if layer is None:
        if len(data) == _NAME_SIZE:
            raise RuntimeError("this graph's acl_py layer no longer exists: use torch.export for a graph that holds it")
        _layers[name] = layer = layer_from_arrays(safetensors.numpy.load(data[_NAME_SIZE:].tobytes()))
        handle.__dict__["layer"] = layer  # so that it lives as long as the graph
    return layer
