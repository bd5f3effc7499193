"""`Linear`, with its kinds of weights and its compiled call.

A pickle that refers to the class itself may name this package, so `Linear` stays importable from here.
"""

from acl_py.functions._linear._layer import Linear

__all__ = ["Linear"]
