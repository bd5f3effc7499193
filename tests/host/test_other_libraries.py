"""Living beside other libraries, and reading their arrays in place."""

import array
import importlib.util
import mmap
import tracemalloc

import numpy as np
import oracle
import pytest
from hosting import run_host
from support import OnlyDLPack, missing, require_module

import acl_py

pytestmark = pytest.mark.wheel

USES = {
    "torch": "import torch; assert (torch.ones(300, 300) @ torch.ones(300, 300)).sum() == 300**3",
    "sklearn": "from sklearn.cluster import KMeans; assert len(set(KMeans(2, n_init=1).fit(a).labels_)) == 2",
}


@pytest.mark.parametrize("first", ["pass", "check(2)"], ids=["before us", "after us"])
@pytest.mark.parametrize("library", USES)
def test_import_order(library, first):
    if not importlib.util.find_spec(library):
        missing(f"the module {library}")
    run_host(f"{first}\nfor _ in range(2):\n    {USES[library]}; check(2); check()\nin_child(lambda: check(2))")


def test_importing_starts_no_thread_and_loads_nothing_optional():
    run_host("""
        modules, threads = set(sys.modules), os.listdir("/proc/self/task")
        import acl_py
        packages = {name.partition(".")[0] for name in set(sys.modules) - modules} - sys.stdlib_module_names
        assert {name for name in packages if "cython" not in name} <= {"acl_py", "numpy"}, packages
        assert os.listdir("/proc/self/task") == threads
    """)


def as_mmap(values):
    memory = mmap.mmap(-1, values.size)
    memory.write(values.tobytes())
    return memoryview(memory).cast("b", values.shape)


WRAPPERS = {
    "torch": lambda values: require_module("torch").from_numpy(values.T.copy()).T,
    "dlpack": OnlyDLPack,
    "bytes": lambda values: memoryview(values.tobytes()).cast("b", values.shape),
    "array": lambda values: memoryview(array.array("b", values.tobytes())).cast("b", values.shape),
    "mmap": as_mmap,
}


@pytest.mark.parametrize("kind", WRAPPERS)
def test_operands_are_not_copied(rng, kind):
    a, b = oracle.full_range(rng, (8, 50_000), np.int8), oracle.full_range(rng, (50_000, 9), np.int8)
    left, right = WRAPPERS[kind](a), WRAPPERS[kind](b)
    tracemalloc.start()
    result = acl_py.matmul(left, right)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    oracle.assert_same(result, oracle.product(a, b))
    assert peak < a.nbytes / 10


def test_a_tensor_is_read_and_written_in_place(rng):
    torch = require_module("torch")
    a, b = oracle.full_range(rng, (8, 50), np.uint8), oracle.full_range(rng, (50, 9), np.int8)
    out = torch.zeros(9, 8, dtype=torch.int32).T
    assert acl_py.matmul(torch.from_numpy(a), torch.from_numpy(b), out=out) is out
    oracle.assert_same(out.numpy(), oracle.product(a, b))
