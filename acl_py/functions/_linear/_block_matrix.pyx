"""Panels of weights in blocks, as the engine's packed matrix."""

cimport cython
from libc.string cimport memset

from acl_py._engine._product cimport INT8, Packed
from acl_py._ukernels._contract cimport acl_isa, acl_method
from acl_py._ukernels._isa cimport machine
from acl_py.functions._linear._call cimport LinearCall


cdef extern from "blocks.h" nogil:
    ctypedef struct acl_block_layout:
        int bits, piece, group, float_size, zero_point, has_zeros, has_offsets, has_factors

    ctypedef struct acl_block_method:
        acl_method method

    acl_block_method acl_block_method_for(const acl_isa* isa, acl_block_layout layout)


@cython.final
@cython.auto_pickle(False)
cdef class BlockMatrix:
    cdef acl_block_method _method
    cdef Packed _packed
    cdef object _panels

    def __cinit__(self, panels, Py_ssize_t outputs, Py_ssize_t inputs):
        cdef Packed* packed = &self._packed
        memset(packed, 0, sizeof(Packed))
        self._panels, self._method = panels, acl_block_method_for(machine().isa, panels.layout._asdict())
        packed.isa, packed.method, packed.element = machine().isa, &self._method.method, INT8
        packed.count, packed.k, packed.n, packed.data = 1, inputs, outputs, <char*><size_t>panels.data.ctypes.data
        packed.panels, packed.panel_stride = panels.data.shape

    def bind(self, LinearCall call not None):
        call.bind_packed(&self._packed, self)
