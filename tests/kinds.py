"""Each test file is of one kind, which marks its tests. CI picks by these markers, as in `pytest -m core`.

A new file is of the kind "core" unless a pattern here claims it, and so joins every platform and sanitizer by itself.
"""

from fnmatch import fnmatch

# For each kind: what its tests are, and the patterns of its files under tests/. The first match counts.
KINDS = {
    "host": ("of threads, processes and other libraries on Linux", ["host/*", "systems/*", "proof/test_scarcity.py"]),
    "memory": ("that watch for stray reads and writes; these also run under the sanitizers", ["layouts/*", "proof/*"]),
    "extras": (
        "that need a large optional package, a model or a compiler",
        ["embedding/*", "isa/*", "opencl/*", "pytorch/*", "text/*", "*gguf*", "*_n_bits.py", "*sklearn*", "*_peers.py"],
    ),
    "interface": (
        "of the command, the manual and others' arrays; these also run on the oldest NumPy",
        [f"test_{name}.py" for name in ("cli", "dask", "docs", "foreign_arrays", "habits", "recipes", "structure")]
        + ["test_onnx_*"],
    ),
    "core": ("that need only NumPy; these also run on Windows, under the sanitizers and on the oldest NumPy", ["*"]),
}


def kind_of(path):
    """`path` is relative to tests/."""
    return next(kind for kind, (_, patterns) in KINDS.items() if any(fnmatch(path.as_posix(), p) for p in patterns))


def kinds_selected_by(expression):
    """Those whose files must be imported for `-m expression`. Some of the others cannot be, on Windows."""
    first, _, rest = expression.partition(" and ")
    named = set(first.strip("()").split(" or "))
    return named if named <= KINDS.keys() and " or " not in rest else set(KINDS)
