"""The blocked GEMM as an object: configure, prepare, run."""

import numpy as np

cimport cython

from acl_py._bind._arguments cimport Arguments, new_arguments
from acl_py._bind._arrays cimport as_array, as_output
from acl_py._engine._plan cimport RING, Wishes
from acl_py._engine._product cimport FLOAT32
from acl_py._engine._run cimport Options, plain_options
from acl_py.kernels._product_job cimport checked_block_size
from acl_py.runtime._memory cimport MemoryManager
from acl_py.runtime._threads cimport checked_threads

from acl_py._bind._packed_matrix import PackedMatrix, pack
from acl_py.runtime._weights import WeightsManager


cdef Arguments _bind(a, b, c, alpha, beta, packed):
    """Read the arrays afresh, since they may have been resized in place. Returns them ready to run."""
    cdef Arguments arguments = new_arguments("c", True)
    a, c = <object>as_array("a", a), <object>as_output("c", c)
    b = <object>as_array("b", b) if packed is None else packed
    if not 2 <= a.ndim <= 4:
        raise ValueError(f"a must be (M, K), (batches, M, K) or (multis, batches, M, K), not shape {a.shape}")
    if b.ndim not in (2, 3):
        raise ValueError(f"b must be (K, N) or (multis, K, N), not shape {b.shape}")
    if b.ndim == 3 and (a.ndim == 2 or a.shape[0] != b.shape[0]):
        raise ValueError(f"b has {b.shape[0]} multis, so a must start with an axis of that length, unlike {a.shape}")
    if c.shape != a.shape[:-1] + b.shape[-1:]:
        raise ValueError(f"c must have shape {a.shape[:-1] + b.shape[-1:]}, not {c.shape}")
    arguments.b_skips_last_batch_axis = a.ndim == 4 and b.ndim == 3
    arguments.bind_matrices(a, b, c, True, True)
    arguments.bind_factors(alpha, beta)
    arguments.bind_result(np.dtype(np.float32 if arguments.product.a_element == FLOAT32 else np.int32))
    return arguments


cdef tuple _layouts(tuple arrays):
    return tuple([((<object>array).shape, array.dtype) for array in map(np.asarray, arrays)])


@cython.auto_pickle(False)
cdef class GemmInterleaved:
    """GemmInterleaved(memory_manager=None, weights_manager=None)

    `c = alpha * a @ b + beta * c`: 8-bit to int32 (wrapping), or float32. Functions that share a
    MemoryManager share scratch; those that share a WeightsManager hold one packed copy of the same `b`.
    """

    cdef MemoryManager _memory
    cdef object _weights
    cdef dict _configuration  # replaced whole, so that a run in another thread sees one or the other

    def __init__(self, memory_manager=None, weights_manager=None):
        if memory_manager is not None and not isinstance(memory_manager, MemoryManager):
            raise TypeError(f"memory_manager must be a MemoryManager or None, not {type(memory_manager).__name__}")
        if weights_manager is not None and not isinstance(weights_manager, WeightsManager):
            raise TypeError(f"weights_manager must be a WeightsManager or None, not {type(weights_manager).__name__}")
        self._memory, self._weights = memory_manager, weights_manager

    @classmethod
    def validate(cls, a, b, c, alpha=1, beta=0, *, pretranspose_b=False, inner_block_size=None, outer_block_size=None):
        """Raise what `configure` would."""
        cls().configure(a, b, c, alpha, beta, pretranspose_b=pretranspose_b, inner_block_size=inner_block_size,
                        outer_block_size=outer_block_size)

    def configure(self, a, b, c, alpha=1, beta=0, *, pretranspose_b=False, inner_block_size=None,
                  outer_block_size=None):
        """`b` is (K, N), shared by any leading axes of `a`; or (multis, K, N), with `a` (multis, [batches,] M, K).

        With `pretranspose_b`, `prepare` packs `b` once. Without, every run reads `b` anew, and its threads
        reshape it block by block through a buffer manager. Block sizes are along K (inner) and N (outer).
        """
        if isinstance(b, PackedMatrix):
            raise TypeError("b must be a plain array, not a PackedMatrix: pretranspose_b=True packs it once")
        _bind(a, b, c, alpha, beta, None)
        arrays = as_array("a", a), as_array("b", b), as_output("c", c)
        configuration = {
            "arrays": arrays, "layouts": _layouts(arrays), "factors": (alpha, beta), "given_b": b,
            "pretranspose_b": bool(pretranspose_b), "packed": None,
            "depth": checked_block_size("inner_block_size", inner_block_size),
            "cols": checked_block_size("outer_block_size", outer_block_size),
        }
        with cython.critical_section(self):
            self._configuration = configuration

    cdef dict _prepared(self):
        with cython.critical_section(self):
            configuration = self._configuration
        if configuration is None:
            raise RuntimeError("GemmInterleaved is not configured: call configure() first")
        for name, now, then in zip("abc", _layouts(configuration["arrays"]), configuration["layouts"]):
            if now != then:
                raise ValueError(f"{name} was configured as {then}, but is now {now}")
        if configuration["pretranspose_b"] and configuration["packed"] is None:
            b = configuration["given_b"]
            configuration["packed"] = pack(b) if self._weights is None else self._weights._packed(b, lambda: pack(b))
        return configuration

    def prepare(self):
        """Do the one-off work, which is packing `b` if asked to. `run` calls this if need be."""
        self._prepared()

    def run(self, *, threads=None):
        """Compute `c` from the present contents of the configured arrays."""
        cdef Options options = plain_options(checked_threads("threads", threads), True)
        cdef MemoryManager memory = self._memory
        configuration = self._prepared()
        a, b, c = configuration["arrays"]
        alpha, beta = configuration["factors"]
        cdef Arguments arguments = _bind(a, b, c, alpha, beta, configuration["packed"])
        options.pool = &memory.pool if memory is not None else NULL
        options.wishes = Wishes(RING, configuration["depth"], configuration["cols"])
        arguments.run(&options)
