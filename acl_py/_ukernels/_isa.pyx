"""Chooses the instruction set. This is the one module that links the micro-kernels."""

import os

from acl_py._ukernels._caches import read_cache_sizes


cdef extern from "ukernel.h" nogil:
    ctypedef struct acl_registry_entry:
        const char* name
        const acl_isa* isa

    const acl_registry_entry acl_registry[]
    unsigned acl_cpu_features()


cdef Machine _machine
cdef unsigned _features = acl_cpu_features()


cdef const Machine* machine() noexcept nogil:
    return &_machine


def isa_states():
    """Map each ISA of this architecture, fastest first, to None or to why it cannot be used."""
    cdef const acl_registry_entry* entry = acl_registry
    states = {}
    while entry.name:
        if not entry.isa:
            reason = "the compiler that built acl_py does not support it"
        elif entry.isa.features & ~_features:
            reason = "this CPU or operating system does not support it"
        else:
            reason = None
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
    return _machine.l1_size, _machine.l2_size, _machine.l3_size


def select_isa(name):
    """Use `name` from now on. Matrices that are already packed keep the ISA that packed them."""
    states = isa_states()
    reason = states.get(name, "there is no such ISA for this architecture")
    if reason is not None:
        raise ValueError(f"cannot use ACL_PY_ISA={name!r}: {reason}. Available: {', '.join(available_isas())}")
    _machine.isa = acl_registry[<int>list(states).index(name)].isa


_machine.l1_size, _machine.l2_size, _machine.l3_size = read_cache_sizes()
select_isa(os.environ.get("ACL_PY_ISA") or available_isas()[0])
