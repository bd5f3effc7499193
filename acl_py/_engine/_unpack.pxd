from acl_py._engine._product cimport Packed
from acl_py.runtime._status cimport Status


cdef Status unpack_all(const Packed* packed, char* plain) noexcept nogil
cdef void unpack_column(const Packed* packed, Py_ssize_t col, char* line) noexcept nogil
