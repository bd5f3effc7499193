"""Search on a device: a product whose sink keeps only the sums that may be among the best."""

from ._topk import topk

__all__ = ["topk"]
