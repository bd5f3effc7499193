import numpy as np

import acl_py
from acl_py._inspect import explain


def plan_of(m, n=256, k=256, *, dtype=np.uint8, threads=1):
    return explain(acl_py.matmul, np.zeros((m, k), dtype), acl_py.pack(np.zeros((k, n), np.int8)), threads=threads)
