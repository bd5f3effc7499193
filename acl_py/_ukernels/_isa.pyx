"""Chooses the instruction set. This is the one module that links the micro-kernels."""

import os
import warnings

from libc.stdint cimport uint64_t

from acl_py._ukernels._float_mode cimport STANDARD_FLOATS, swap_float_mode
from acl_py._ukernels._matrix_unit cimport acl_matrix_isa, matrix_isa_of

from acl_py._ukernels._fitted_rates import RATES


cdef extern from "ukernel.h" nogil:
    ctypedef struct acl_registry_entry:
        const char* name
        const acl_isa* isa

    const acl_registry_entry acl_registry[]
    unsigned acl_cpu_features()

cdef extern from "self_check.h" nogil:
    const char* acl_self_check(const acl_isa* isa)

cdef extern from "system.h":
    size_t acl_cache_size(int level)
    int acl_cache_sharers(int level)


cdef Machine _machine
cdef unsigned _features = acl_cpu_features()
# For each ISA that has checked itself: None, or why it cannot be used.
cdef dict _verdicts = {}
cdef object _named_isa = os.environ.get("ACL_PY_ISA")


cdef const Machine* machine() noexcept nogil:
    return &_machine


cdef bint _waits_to_be_named(const acl_isa* isa) except -1:
    cdef const acl_matrix_isa* unit = matrix_isa_of(isa)
    return unit != NULL and unit.is_opt_in and _named_isa != isa.name.decode()


def isa_states():
    """Map each ISA of this architecture, fastest first, to None or to why it cannot be used."""
    cdef const acl_registry_entry* entry = acl_registry
    states = {}
    while entry.name:
        if not entry.isa:
            reason = "the compiler that built acl_py does not support it"
        elif entry.isa.features & ~_features:
            reason = "this CPU or operating system does not support it"
        elif _waits_to_be_named(entry.isa):
            reason = "this CPU has it, but it has never run on hardware, so only ACL_PY_ISA={} chooses it"
            reason = reason.format(entry.name.decode())
        else:
            reason = _verdicts.get(entry.name.decode())
        states[entry.name.decode()] = reason
        entry += 1
    return states


def available_isas():
    """Return the instruction sets that this build can run on this CPU, fastest first."""
    return [name for name, reason in isa_states().items() if reason is None]


def current_isa():
    """Return the instruction set in use. The environment variable ACL_PY_ISA forces one."""
    return _machine.isa.name.decode()


def cache_sizes():
    return _machine.l1.size, _machine.l2.size, _machine.l3.size


cdef bint passes_self_check(const acl_isa* isa) except -1:
    cdef const char* fault
    cdef uint64_t importers_mode
    name = isa.name.decode()
    if name not in _verdicts:
        importers_mode = swap_float_mode(STANDARD_FLOATS)
        fault = acl_self_check(isa)
        swap_float_mode(importers_mode)
        _verdicts[name] = f"its {fault.decode()} disagrees with the portable one" if fault else None
        if fault:
            warnings.warn(f"acl_py will not use {name}: {_verdicts[name]}. Please report this.", RuntimeWarning)
    return _verdicts.get(name) is None


def select_isa(name):
    """Use `name` from now on, or the next ISA if it fails its self-check.

    Matrices that are already packed keep the ISA that packed them.
    """
    cdef const acl_isa* isa
    states = isa_states()
    reason = states.get(name, "there is no such ISA for this architecture")
    if reason is not None:
        raise ValueError(f"cannot use ACL_PY_ISA={name!r}: {reason}. Available: {', '.join(available_isas())}")
    names = list(states)
    for index in range(names.index(name), len(names)):
        isa = acl_registry[<int>index].isa
        if states[names[index]] is None and passes_self_check(isa):
            _machine.isa = isa
            return


# Typical sizes where the system does not say.
_machine.l1 = Cache(acl_cache_size(1) or 32 << 10, acl_cache_sharers(1) or 1)
_machine.l2 = Cache(acl_cache_size(2) or 512 << 10, acl_cache_sharers(2) or 1)
_machine.l3 = Cache(acl_cache_size(3) or 8 << 20, acl_cache_sharers(3) or 1)
_machine.cpus = os.cpu_count() or 1
_machine.rates = RATES
select_isa(_named_isa or available_isas()[0])
