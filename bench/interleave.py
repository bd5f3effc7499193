"""The timing harness. It lies in the package, because `acl-py bench` uses it too."""

from acl_py._timing import Run, interleave, median_ratio, seconds_per_call, settle

__all__ = ["Run", "interleave", "median_ratio", "seconds_per_call", "settle"]
