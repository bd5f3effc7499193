from acl_py._engine.attention._call cimport Attention
from acl_py.runtime._status cimport Status


cdef Status run_attention(const Attention* call, int threads, bint polls_signals) noexcept nogil
