from acl_py._engine.attention._call cimport Attention
from acl_py.runtime._memory cimport Pool
from acl_py.runtime._status cimport Status


cdef double attention_microseconds(const Attention* call) noexcept nogil
cdef Status run_attention(const Attention* call, int threads, bint polls_signals, Pool* pool) noexcept nogil
