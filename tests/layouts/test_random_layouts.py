"""Runs the cases of this folder. For a longer search: pytest tests/layouts --examples 5000."""

import fnmatch
import importlib
import inspect
import pkgutil
import signal
import zlib
from pathlib import Path

import numpy as np
import pytest
from support import MATRIX_ISAS, require_module, run_python

import acl_py
from acl_py.runtime._threads import has_openmp
from layouts.joining import CASES, EXCUSED
from layouts.placing import Placed
from layouts.trial import Trial

for path in sorted(Path(__file__).parent.glob("case_*.py")):
    importlib.import_module(f"layouts.{path.stem}")

USUAL_EXAMPLES = 150
SUBMODULES = [module.name for module in pkgutil.iter_modules(acl_py.__path__, "acl_py.") if "._" not in module.name]


def run_trial(case, number):
    trial = Trial([zlib.crc32(case.run.__name__.encode()), number], is_tiny=number % 2 == 0)
    try:
        case.run(trial)
        damaged = [placed for placed in trial.placed if not placed.is_intact()]
        assert not damaged, f"bytes changed in or around {damaged}"
    except Exception as error:
        arrays = "\n".join(map(repr, trial.placed))
        raise AssertionError(
            f"trial {number} failed, with the plans {trial.plans} and these arrays:\n{arrays}"
        ) from error
    return trial


def ways_of(plan):
    """Its route, each further pass that it has, and whether its kernel applies the stage."""
    passes = {"slices": plan.slices > 1, "shared rows": plan.shares_rows, "fused": plan.destination == "fused"}
    return [plan.route, *(name for name, is_used in passes.items() if is_used)]


def array_arguments(case):
    for name in case.names:
        function = pkgutil.resolve_name(name)
        for argument in inspect.signature(function).parameters.keys() - case.not_arrays:
            yield function.__qualname__, argument


@pytest.mark.timeout(0)  # --examples decides how long it takes
@pytest.mark.parametrize(
    "case",
    [pytest.param(case, marks=[pytest.mark.needs_extra] if case.needs else []) for case in CASES.values()],
    ids=CASES,
)
def test_layouts_change_no_result_and_no_other_byte(request, isa, case):
    for module in case.needs:
        require_module(module)
    laid_out, routes = set(), set()
    for number in range(max(case.trials * request.config.getoption("--examples") // USUAL_EXAMPLES, case.trials)):
        trial = run_trial(case, number)
        laid_out |= trial.laid_out
        routes |= trial.routes | {way for plan in trial.plans for way in ways_of(plan)}
    assert set(array_arguments(case)) - laid_out == set(), "pass these an array, or name them in not_arrays"
    out_of_reach = set() if has_openmp() else {"ring", "slices", "shared rows"}
    if acl_py.current_isa() in ("avx2", "portable", *MATRIX_ISAS):  # A unit that is forced takes every product.
        out_of_reach.add("fused")
    assert case.routes - routes <= out_of_reach, "no trial reached these routes"


def public_callables(module):
    """The dotted names of a module's functions and classes, and of the methods that acl_py gave those."""
    for name in getattr(module, "__all__", ()):
        thing = getattr(module, name)
        if callable(thing):
            yield f"{module.__name__}.{name}"
        for base in getattr(thing, "__mro__", ()):
            for member in vars(base) if base.__module__.startswith("acl_py") else ():
                if (member == "__call__" or member[0] != "_") and inspect.isroutine(getattr(thing, member)):
                    yield f"{module.__name__}.{name}.{member}"


@pytest.mark.needs_extra
@pytest.mark.parametrize("module", ["acl_py", *SUBMODULES])
def test_every_public_function_has_joined(module):
    known = [*EXCUSED, *(name for case in CASES.values() for name in case.names)]
    names = public_callables(require_module(module))
    absent = {name for name in names if not any(fnmatch.fnmatchcase(name, pattern) for pattern in known)}
    assert absent == set(), "tests/layouts/__init__.py says how to join"


def test_the_layouts_are_of_every_kind(rng):
    values = np.arange(24, dtype=np.int32).reshape(2, 3, 4)
    arrays = [Placed(rng, values, is_output=False).array for _ in range(200)]
    assert all(np.array_equal(array, values) for array in arrays)
    assert any(array.flags.c_contiguous for array in arrays)
    assert any(array.flags.f_contiguous for array in arrays)
    assert any(array.strides == (-48, 16, 4) for array in arrays)
    assert any(array.strides[2] == 8 for array in arrays)
    assert any(array.ctypes.data % 4 for array in arrays)
    assert any(array.strides[1] % 4 for array in arrays)


@pytest.mark.parametrize("is_output", [False, True])
def test_only_the_elements_of_an_output_may_change(rng, is_output):
    placed = Placed(rng, np.zeros((3, 5), np.int32), is_output=is_output)
    placed.array.flags.writeable = True
    placed.array[...] = 7
    assert placed.is_intact() == is_output
    placed.memory[np.flatnonzero(placed.memory == 0xA5)[0]] = 0
    assert not placed.is_intact()


@pytest.mark.parametrize("beyond", ["(x, (len(x) + 1,))", "(x, (2,), (-1,))"])
def test_the_fences_catch_one_byte(beyond):
    code = f"""
        import resource, numpy as np, acl_py
        from layouts.placing import fenced_bytes
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        x = fenced_bytes(9)
        x = np.lib.stride_tricks.as_strided{beyond}
        acl_py.matmul(x, x)
    """
    assert run_python(code, check=False, ASAN_OPTIONS="handle_segv=0").returncode in (-signal.SIGSEGV, -signal.SIGBUS)
