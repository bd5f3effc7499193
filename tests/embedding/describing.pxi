# From what the tests pass to the API's structs.

cdef acl.Matrix* matrix(acl.Matrix* place, fields) except? NULL:
    if fields is None:
        return NULL
    place.data = <void*><size_t>fields.data
    place.dtype, place.rows, place.cols, place.row_stride, place.col_stride = fields[1:]
    return place


cdef acl.Integers integers(dict options, name) except *:
    data, count = options.get(name, (0, 0))
    return acl.Integers(<int32_t*><size_t>data, count)


cdef acl.Floats floats(dict options, name) except *:
    data, count = options.get(name, (0, 0))
    return acl.Floats(<float*><size_t>data, count)


cdef acl.MatmulOptions matmul_options(dict given) except *:
    cdef acl.MatmulOptions o = acl.matmul_options()
    o.size, o.threads, o.accumulate = given.get("size", o.size), given.get("threads", 0), given.get("accumulate", 0)
    o.a_zero_point, o.b_zero_point = integers(given, "a_zero_point"), integers(given, "b_zero_point")
    o.bias, o.multiplier, o.shift = integers(given, "bias"), integers(given, "multiplier"), integers(given, "shift")
    o.scale, o.float_bias = floats(given, "scale"), floats(given, "float_bias")
    o.a_scale, o.b_scale = floats(given, "a_scale"), floats(given, "b_scale")
    o.stage, o.zero_point = given.get("stage", o.stage), given.get("zero_point", o.zero_point)
    o.low, o.high = given.get("low", o.low), given.get("high", o.high)
    return o
