from acl_py._engine._product cimport Packed, Product
from acl_py._ukernels._contract cimport acl_isa, acl_method
from acl_py.runtime._status cimport Status


cdef void packed_describe(Packed* packed, const Product* source, const acl_isa* isa,
                          const acl_method* method) noexcept nogil
cdef Py_ssize_t packed_size(const Packed* packed) noexcept nogil
cdef void packed_place(Packed* packed, char* memory) noexcept nogil
cdef Status packed_fill(Packed* packed, const Product* source, int threads, bint polls_signals) noexcept nogil
cdef Status packed_create(Packed* packed, const Product* source, int threads, bint polls_signals) noexcept nogil
cdef void packed_free(Packed* packed) noexcept nogil
cdef Py_ssize_t packed_outlier_count(const Packed* packed) noexcept nogil
cdef Py_ssize_t packed_nbytes(const Packed* packed) noexcept nogil
cdef Status packed_restore(const Packed* packed, char* plain) noexcept nogil
cdef void packed_restore_column(const Packed* packed, Py_ssize_t col, char* line) noexcept nogil
