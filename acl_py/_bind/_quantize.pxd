cimport numpy as cnp


cdef int quantize_rows(cnp.ndarray x, cnp.ndarray values, cnp.ndarray scale, cnp.ndarray zero, int threads) except -1
