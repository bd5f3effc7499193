"""`acl_py.torch` and `acl_py.gguf`."""

import numpy as np
import oracle
from oracle import assert_same

import acl_py
from layouts.joining import joins, takes_no_arrays

# These take files or models. A model's own forward pass is what reads a sample.
takes_no_arrays("acl_py.gguf.load", "acl_py.torch.load", "acl_py.torch.save", "acl_py.torch.quantize_")
takes_no_arrays("acl_py.torch.Linear", "acl_py.torch.Linear.extra_repr", "acl_py.torch.Config*")


@joins("acl_py.torch.Linear.forward", trials=20, needs=["acl_py.torch"])
def torch_linear(trial):
    import torch

    batches, rows, outputs, inputs = trial.sizes(3, 30, 70, 150)
    x, weight = trial.floats(batches, rows, inputs), trial.floats(outputs, inputs)
    module = acl_py.torch.Linear(acl_py.Linear(weight))
    y = trial.call(module.forward, torch.from_numpy(trial.input(x, as_tensor=True)))
    assert_same(y.numpy(), oracle.linear(x, weight), np.float32)
