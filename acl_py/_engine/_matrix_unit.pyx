"""Decides which products the matrix unit takes, and keeps what its one trial found.

The trial waits for the first product that the unit could take, because asking for the unit changes the process: once
Linux has granted AMX, it refuses small signal stacks. An architecture has one kind of unit, so there is one verdict.
"""

import os

from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.stdint cimport int64_t

from acl_py._engine._unit_trial cimport HEIGHTS, Operands, fill_operands, race, raced_rows, unit_agrees
from acl_py._ukernels._isa cimport machine
from acl_py.runtime._atomics cimport load, replace, store
from acl_py.runtime._memory cimport allocate, deallocate
from acl_py.runtime._system cimport after_fork, yield_cpu


cdef enum:
    UNTRIED, ON_TRIAL, TRIED

cdef enum:
    THREADS_PER_UNIT = 2  # One packs and merges while the other multiplies. More would only queue for a shared unit.

# The race times the kernels alone, so a narrow win may be none in a whole product.
cdef double WINNING_SPEEDUP = 1.1

cdef struct Verdict:
    int64_t phase
    const char* obstacle    # NULL, or why the unit cannot be used
    Py_ssize_t fewest_rows
    bint has_speedups
    double[<int>HEIGHTS] speedups

cdef Verdict _verdict
cdef bint _is_forced  # It takes every shape.
cdef int _units       # of the whole machine, if cores share them


cdef Py_ssize_t _fewest_winning_rows() noexcept nogil:
    """It must have won at every greater height too."""
    cdef int height = HEIGHTS
    while height > 0 and _verdict.speedups[height - 1] >= WINNING_SPEEDUP:
        height -= 1
    return raced_rows(height) if height < HEIGHTS else PY_SSIZE_T_MAX


cdef const char* _check_and_race(const acl_matrix_isa* unit, Operands* operands) noexcept nogil:
    fill_operands(operands)
    if not unit_agrees(operands, unit):
        return "its results are wrong; please report this"
    if _is_forced or unit.is_opt_in:
        _verdict.fewest_rows = 0
        return NULL
    if not _verdict.has_speedups:
        race(operands, unit, _verdict.speedups)
        _verdict.has_speedups = True
    _verdict.fewest_rows = _fewest_winning_rows()
    return NULL


cdef const char* _find_obstacle(const acl_matrix_isa* unit) noexcept nogil:
    cdef const char* obstacle = unit.acquire()
    if obstacle:
        return obstacle
    cdef Operands* operands = <Operands*>allocate(sizeof(Operands))
    if not operands:
        return "there was no memory for its trial"
    obstacle = _check_and_race(unit, operands)
    deallocate(operands)
    return obstacle


cdef void _await_verdict(const acl_matrix_isa* unit) noexcept nogil:
    """Other threads wait for the first, since a shape must always get the same plan: a workspace is sized by it."""
    while load(&_verdict.phase) != TRIED:
        if replace(&_verdict.phase, UNTRIED, ON_TRIAL):
            _verdict.obstacle = _find_obstacle(unit)
            store(&_verdict.phase, TRIED)
        else:
            yield_cpu()


cdef void _abandon_trial() noexcept nogil:
    """A forked child lacks the thread that was at it."""
    replace(&_verdict.phase, ON_TRIAL, UNTRIED)


cdef bint _outruns_cores(const acl_matrix_isa* unit, int threads) noexcept nogil:
    """Enough cores, each with its own vectors, are faster than the few units that they share."""
    if not unit.is_shared:
        return True
    return min(_units, threads) * unit.for_int8.multiply_adds_per_ns >= threads * unit.isa.integer.multiply_adds_per_ns


cdef bint _is_large(const acl_matrix_isa* unit, const Demand* demand) noexcept nogil:
    return (demand.rows >= unit.fewest_rows and demand.depth >= unit.least_depth
            and demand.multiply_adds >= unit.fewest_multiply_adds)


cdef bint unit_serves(const acl_matrix_isa* unit, const Demand* demand) noexcept nogil:
    if not _is_forced and not (_is_large(unit, demand) and _outruns_cores(unit, demand.threads)):
        return False
    _await_verdict(unit)
    return not _verdict.obstacle and demand.rows >= _verdict.fewest_rows


cdef int threads_for_shared_unit(const acl_matrix_isa* unit, int threads) noexcept nogil:
    """Either a few threads use the units, or all of them use their vectors."""
    return min(threads, THREADS_PER_UNIT * _units) if _outruns_cores(unit, threads) else threads


cdef double threads_per_shared_unit(int threads) noexcept nogil:
    return max(<double>threads / _units, 1.0)


def count_units(int cpus, int l2_sharers, int l3_sharers):
    """A unit belongs to the cores that share a cache: L2 on Apple's processors, and L3 on Arm's own."""
    return max(cpus // (l2_sharers if l2_sharers > 1 else l3_sharers if l3_sharers > 1 else cpus), 1)


def try_unit():
    """Hold the trial now, if the ISA in use has a unit that has not had one."""
    cdef const acl_matrix_isa* unit = matrix_isa_of(machine().isa)
    if unit:
        with nogil:
            _await_verdict(unit)


cdef str _describe_use(const acl_matrix_isa* unit):
    vectors = unit.isa.integer.name.decode()
    if load(&_verdict.phase) != TRIED:
        return "has not been needed yet"
    if _verdict.obstacle:
        return f"gives way to {vectors}: {_verdict.obstacle.decode()}"
    if _is_forced:
        return "is forced for every shape"
    if _verdict.fewest_rows == PY_SSIZE_T_MAX:
        return f"gives way to {vectors}: it lost the race"
    sharing = f"; {machine().cpus} CPUs are taken to share {_units}" if unit.is_shared else ""
    return f"takes large products of {max(_verdict.fewest_rows, unit.fewest_rows)} rows or more{sharing}"


def describe_unit():
    """Return a few lines on what has become of the matrix unit, or none if the ISA in use has no unit."""
    cdef const acl_matrix_isa* unit = matrix_isa_of(machine().isa)
    cdef int height
    if not unit:
        return []
    lines = [f"{unit.isa.name.decode()} {_describe_use(unit)}"]
    if load(&_verdict.phase) == TRIED and _verdict.has_speedups:
        speedups = [f"{raced_rows(height)}: {_verdict.speedups[height]:.2f}" for height in range(<int>HEIGHTS)]
        lines.append(f"its speed over {unit.isa.integer.name.decode()}, by rows: {', '.join(speedups)}")
    return lines


def start_over(*, bint is_forced=False, speedups=None, int units=0):
    """Forget the verdict, while no product is running. Tests plant the race's `speedups`, and a number of `units`."""
    global _is_forced, _units
    _is_forced = is_forced
    _units = units or count_units(machine().cpus, machine().l2.sharers, machine().l3.sharers)
    _verdict.has_speedups = speedups is not None
    if speedups is not None:
        _verdict.speedups = speedups
    store(&_verdict.phase, UNTRIED)


cdef bint _is_named_to_force() except -1:
    """Naming an opt-in ISA is the only way to have it at all, so that forces nothing."""
    cdef const acl_matrix_isa* unit = matrix_isa_of(machine().isa)
    return unit != NULL and not unit.is_opt_in and os.environ.get("ACL_PY_ISA") == unit.isa.name.decode()


start_over(is_forced=_is_named_to_force())
after_fork(_abandon_trial)
