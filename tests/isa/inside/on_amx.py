"""AMX's race, its reading of A, and its manners towards other users of the tiles."""

import ctypes
import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from unit_plans import plan_of

import acl_py
from acl_py import cython_api
from acl_py._engine._matrix_unit import describe_unit, start_over

trap = ctypes.CDLL(os.environ["LD_PRELOAD"])
INT8, INT32 = 1, 4  # of the Cython API


@pytest.mark.parametrize(
    ("speedups", "fewest_rows"),
    [
        ([2, 2, 2, 2, 2, 2, 2, 2], 6),
        ([0.5, 0.7, 0.9, 1.3, 1.5, 2, 2, 2], 16),
        ([2, 2, 2, 2, 0.9, 2, 2, 2], 32),  # A win below a loss does not count,
        ([1, 1, 1, 1, 1, 1.05, 1.05, 1.2], 64),  # and nor does a narrow one.
    ],
)
def test_it_is_used_from_the_rows_at_which_it_won(speedups, fewest_rows):
    start_over(speedups=speedups)
    assert [plan_of(rows).method for rows in (fewest_rows - 1, fewest_rows, 500)] == ["avx512vnni", "amx", "amx"]
    outcome, figures = describe_unit()
    assert outcome == f"amx takes large products of {fewest_rows} rows or more"
    assert figures.endswith(f"64: {speedups[-1]:.2f}")


def test_a_loser_is_never_used():
    start_over(speedups=[2, 2, 2, 2, 2, 2, 2, 0.9])
    assert {plan_of(rows).method for rows in (6, 32, 64, 5000)} == {"avx512vnni"}
    assert describe_unit()[0] == "amx gives way to avx512vnni: it lost the race"


def test_threads_that_come_first_together_share_one_real_race(rng):
    a, b = rng.integers(-128, 128, (2, 70, 70), np.int8)
    requests, together = ctypes.c_int.in_dll(trap, "permission_requests"), threading.Barrier(4)
    before = requests.value
    start_over()

    def multiply(_):
        together.wait()
        return acl_py.matmul(a, b)

    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(result, a.astype(int) @ b) for result in pool.map(multiply, range(4)))
    assert requests.value == before + 1
    outcome, figures = describe_unit()
    assert len(re.findall(r"\d+: \d+\.\d\d", figures)) == 8
    assert (plan_of(64).method == "amx") == ("takes" in outcome)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_a_is_read_in_place_in_either_sign(dtype):
    plan = plan_of(100, dtype=dtype)
    assert (plan.method, plan.a_source, plan.destination) == ("amx", "in place", "into C")


def tile_config(rows):
    """With one tile of that many rows, or none at all."""
    config = bytearray(64)
    if rows:
        config[0], config[16], config[48] = 1, 8, rows
    return bytes(config)


def current_config():
    config = ctypes.create_string_buffer(64)
    trap.store_tile_config(config)
    return config.raw


@pytest.fixture(params=[3, 0], ids=["configured", "released"])
def callers_config(request):
    trap.load_tile_config(tile_config(request.param))
    yield tile_config(request.param)
    trap.load_tile_config(tile_config(0))


def test_the_callers_configuration_is_put_back(rng, callers_config):
    a, reals = rng.integers(-128, 128, (70, 70), np.int8), rng.standard_normal((1, 40, 32), np.float32)
    calls = [
        lambda: acl_py.matmul(a, a),
        lambda: acl_py.matmul(a[:9, :9], acl_py.pack(a[:9, :40])),
        lambda: acl_py.topk(a, a, 2),
        lambda: acl_py.attention(reals, reals, reals),
    ]
    start_over(is_forced=True)  # So the first call holds the trial too.
    for call in calls:
        call()
        assert current_config() == callers_config


class Matrix(ctypes.Structure):
    _fields_ = [("data", ctypes.c_void_p), ("dtype", ctypes.c_int), ("sizes_and_strides", ctypes.c_ssize_t * 4)]


def multiply_into_callback(a, b, callback):
    api, pointer, size = ctypes.pythonapi, ctypes.c_void_p, ctypes.c_ssize_t
    capsule = cython_api.__pyx_capi__["matmul_tiles"]
    name = ctypes.PYFUNCTYPE(pointer, ctypes.py_object)(("PyCapsule_GetName", api))(capsule)
    address = ctypes.PYFUNCTYPE(pointer, ctypes.py_object, pointer)(("PyCapsule_GetPointer", api))(capsule, name)
    takes_tile = ctypes.CFUNCTYPE(ctypes.c_int, pointer, ctypes.POINTER(Matrix), size, size, ctypes.c_int)
    matmul_tiles = ctypes.CFUNCTYPE(ctypes.c_int, pointer, pointer, ctypes.c_int, takes_tile, pointer, pointer)(address)
    left, right = (ctypes.byref(Matrix(x.ctypes.data, INT8, x.shape + x.strides)) for x in (a, b))
    assert matmul_tiles(left, right, INT32, takes_tile(callback), None, None) == 0


def test_a_callback_finds_its_own_configuration_and_may_change_it(rng, callers_config):
    a, b = rng.integers(-128, 128, (200, 70), np.int8), rng.integers(-128, 128, (70, 48), np.int8)
    result, found, left = np.zeros((200, 48), np.int32), [], [callers_config]

    def take_tile(context, tile, first_row, first_col, thread):
        rows, cols, row_stride, col_stride = tile[0].sizes_and_strides
        memory = ctypes.string_at(tile[0].data, (rows - 1) * row_stride + (cols - 1) * col_stride + 4)
        values = np.ndarray((rows, cols), np.int32, memory, strides=(row_stride, col_stride))
        result[first_row : first_row + rows, first_col : first_col + cols] = values
        found.append(current_config())
        left.append(tile_config(len(found) % 2 * 5))
        trap.load_tile_config(left[-1])
        return 0

    threads = acl_py.get_num_threads()
    acl_py.set_num_threads(1)
    multiply_into_callback(a, b, take_tile)
    acl_py.set_num_threads(threads)
    assert np.array_equal(result, a.astype(int) @ b)
    assert len(found) > 2
    assert [*found, current_config()] == left
