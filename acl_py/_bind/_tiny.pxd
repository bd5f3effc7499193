cdef object try_tiny_product(a, b, out)
