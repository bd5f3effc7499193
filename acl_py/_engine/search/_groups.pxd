# What the searches of bytes and of floats share: queries go in groups, and the corpus streams past each group.
from acl_py._engine._pack cimport packed_create, packed_free
from acl_py._engine._product cimport B, Packed, Product, View
from acl_py._engine._routes cimport MOST_VECTORS
from acl_py._engine._run cimport Options, run_product
from acl_py.runtime._integers cimport ceil_div
from acl_py.runtime._status cimport OK, Status
from acl_py.runtime._threads cimport default_threads


cdef enum:
    BYTES_PER_THREAD = 6 << 20  # for a group. A single thread gets the room of two.
    # Packing ahead allows a guarded method, but the threads wait for it. It is repaid from this many vectors for each.
    VECTORS_THAT_REPAY_PACKING = 64


cdef inline double _room(int threads) noexcept nogil:
    return <double>max(threads or default_threads(), 2) * BYTES_PER_THREAD


cdef inline Py_ssize_t count_groups(Py_ssize_t queries, double query_size, Py_ssize_t fewest,
                                    int threads) noexcept nogil:
    """For queries that take that many bytes each. A group has room for `fewest`, however large they are."""
    if queries <= fewest:
        return queries > 0
    return ceil_div(queries, max(<Py_ssize_t>(_room(threads) / query_size), fewest))


cdef inline bint _packs_queries(const Product* product, int threads) noexcept nogil:
    if product.n <= MOST_VECTORS or <double>product.n * product.k > _room(threads):
        return False
    return product.m >= VECTORS_THAT_REPAY_PACKING * <Py_ssize_t>(threads or default_threads())


cdef inline Status stream_past_queries(Product* product, const Options* options) noexcept nogil:
    """Run a product whose A is the corpus, and whose B is plain queries."""
    cdef Packed packed
    if not _packs_queries(product, options.threads):
        return run_product(product, options)
    cdef Status status = packed_create(&packed, product, options.threads, options.polls_signals)
    if status == OK:
        product.packed = &packed
        product.views.of[<int>B] = View(packed.data, 0, 0)
        status = run_product(product, options)
        packed_free(&packed)
    return status
