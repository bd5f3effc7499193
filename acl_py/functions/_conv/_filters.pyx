"""A convolution's filters, packed once."""

import numpy as np

cimport cython
cimport numpy as cnp
from libc.stdint cimport INT64_MAX, int32_t

from acl_py._bind._arrays cimport as_operand, dtype_of, element_of
from acl_py._bind._packed_matrix cimport PackedMatrix
from acl_py._engine._product cimport Element
from acl_py._engine.conv._convolution cimport LARGEST_SETTING, patch_size
from acl_py._engine.conv._tap_weights cimport make_tap_weights, tap_weights_size
from acl_py._ukernels._depthwise cimport ACL_DEPTHWISE_TAPS
from acl_py._ukernels._isa cimport machine
from acl_py.runtime._integers cimport checked_integer
from acl_py.runtime._threads cimport checked_threads

from acl_py import _stored
from acl_py._bind import _slabs
from acl_py._bind._packed_matrix import pack
from acl_py._ukernels._aligned import aligned

cnp.import_array()


@cython.final
@cython.no_gc
cdef class PackedFilters:
    """Filters in the layout of this CPU's kernels, made by `pack_filters`. Immutable, so threads may share them."""

    def __init__(self):
        raise TypeError("make PackedFilters with acl_py.pack_filters(w)")

    def __repr__(self):
        return f"PackedFilters(shape={self.shape}, dtype={self.dtype}, groups={self.groups})"

    def __reduce__(self):
        return _stored.reduce("PackedFilters", 2, w=self.unpack(), groups=self.groups)

    @property
    def shape(self):
        return checked_packed(self, 1).plain_shape

    @property
    def dtype(self):
        return dtype_of(checked_packed(self, 1).filters.element)

    @property
    def groups(self):
        return checked_packed(self, 1).filters.groups

    @property
    def nbytes(self):
        """The memory that they hold."""
        return checked_packed(self, 1).values.nbytes + (0 if self.tap_weights is None else self.tap_weights.nbytes)

    def unpack(self):
        """Return the plain filters."""
        is_matrix = checked_packed(self, 1).filters.packed != NULL
        by_output = self.values.unpack().transpose(0, 2, 1) if is_matrix else self.values
        return _slabs.copied(by_output, self.dtype).reshape(self.shape)


def check_filter_shape(str name, tuple shape, groups):
    """Returns the number of groups."""
    if not 3 <= len(shape) <= 4:
        raise ValueError(f"{name} must have shape (out, *kernel, in // groups), with one or two axes in the kernel, "
                         f"not {shape}")
    if min(shape[1:-1]) < 1 or max(shape[1:-1]) > LARGEST_SETTING:
        raise ValueError(f"the kernel of {name} must be from 1 to {<int>LARGEST_SETTING} long, not {shape[1:-1]}")
    groups = checked_integer("groups", groups, 1, LARGEST_SETTING)
    if shape[0] % groups:
        raise ValueError(f"groups is {groups}, which does not divide the {shape[0]} output channels of {name}")
    if shape[len(shape) - 1] * groups > INT64_MAX:
        raise ValueError(f"{name} of shape {shape} has too many input channels in {groups} groups")
    return groups


cdef PackedFilters describe_filters(str name, w, groups):
    """Check an array of filters. The result has everything but their values."""
    cdef cnp.ndarray array = w
    cdef PackedFilters packed = PackedFilters.__new__(PackedFilters)
    cdef Filters* filters = &packed.filters
    filters.element = <Element>element_of(name, array, True, False)
    packed.plain_shape = w.shape
    filters.groups = check_filter_shape(name, packed.plain_shape, groups)
    filters.outputs = array.shape[0]
    filters.height = array.shape[1] if array.ndim == 4 else 1
    filters.width = array.shape[array.ndim - 2]
    filters.inputs = array.shape[array.ndim - 1]
    return packed


cdef int _fill_for_depthwise(PackedFilters packed, w) except -1:
    cdef Filters* filters = &packed.filters
    cdef int32_t zero_point = 0
    cdef cnp.ndarray plain = _slabs.copied(w, w.dtype)
    filters.loops = machine().isa.loops
    filters.plain = plain.data
    cdef cnp.ndarray memory = aligned(np.empty, (tap_weights_size(filters),), np.uint8)
    filters.taps = make_tap_weights(filters, <const char*>&zero_point, 0, memory.data)
    packed.values = plain
    packed.tap_weights = memory
    return 0


cdef int fill_filters(PackedFilters packed, w, threads) except -1:
    cdef Filters* filters = &packed.filters
    cdef Py_ssize_t size = patch_size(filters)
    if filters.groups > 1 and filters.inputs == 1 and size <= ACL_DEPTHWISE_TAPS:
        return _fill_for_depthwise(packed, w)
    by_group = _slabs.contiguous(w, w.dtype).reshape(filters.groups, filters.outputs // filters.groups, size)
    packed.values = pack(by_group.transpose(0, 2, 1), threads=threads)
    filters.packed = &(<PackedMatrix>packed.values).packed
    return 0


cdef PackedFilters checked_packed(PackedFilters packed, groups):
    """Packed filters know their groups, so the default of 1 goes with any."""
    if packed.values is None:
        raise ValueError("these PackedFilters were not made by acl_py.pack_filters(w)")
    if checked_integer("groups", groups, 1, LARGEST_SETTING) not in (1, packed.filters.groups):
        raise ValueError(f"groups is {groups}, but w was packed with groups={packed.filters.groups}")
    return packed


def pack_filters(w, *, groups=1, threads=None):
    """Pack int8 or uint8 filters of shape `(out, *kernel, in // groups)`, for use as `w` in many calls of `conv`."""
    checked_threads("threads", threads)
    if isinstance(w, PackedFilters):
        return checked_packed(w, groups)
    array = as_operand("w", w)
    cdef PackedFilters packed = describe_filters("w", array, groups)
    fill_filters(packed, array, threads)
    return packed


_stored.register("PackedFilters", lambda w, groups: pack_filters(w, groups=groups))
