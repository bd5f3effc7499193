"""What an `Index` keeps of its vectors, and its calls to the engine. The arguments have been checked."""

import numpy as np

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t, uint8_t
from libc.stdlib cimport calloc, free

from acl_py._engine._floats cimport BFLOAT, DOUBLE, HALF, SINGLE, Floats, float32_rows
from acl_py._engine._product cimport View
from acl_py._engine.search._bound cimport FIRST_HEAVY, MOST_HEAVY, Corpus, Frame, factor_count
from acl_py._engine.search._float_search cimport FloatSearch, Hits, run_float_search, store_hits, summarise_corpus
from acl_py._engine.search._scores cimport COSINE, DOT, L2
from acl_py._ukernels._contract cimport ACL_MERGE_OVERREAD
from acl_py._ukernels._float_mode cimport narrowed
from acl_py.runtime._status cimport INVALID_ARGUMENT, NOT_FINITE, Status, raise_for
from acl_py.runtime._threads cimport DEFAULT_THREADS, checked_threads

cnp.import_array()

MOST_HEAVY_DIMENSIONS = MOST_HEAVY


class NotFiniteError(ValueError):
    """The caller finds out which row it is."""


cdef Floats _floats_of(cnp.ndarray rows) noexcept:
    cdef Floats floats = float32_rows(rows.data, rows.shape[0], rows.strides[0], rows.strides[1])
    if cnp.PyArray_ITEMSIZE(rows) == 2:
        floats.type = HALF if cnp.PyArray_TYPE(rows) == cnp.NPY_FLOAT16 else BFLOAT
    else:
        floats.type = SINGLE if cnp.PyArray_ITEMSIZE(rows) == 4 else DOUBLE
    return floats


cdef int _raise_for(Status status) except -1:
    if status == NOT_FINITE:
        raise NotFiniteError
    if status == INVALID_ARGUMENT:
        raise ValueError("where was changed during the search")
    return raise_for(status)


@cython.final
@cython.auto_pickle(False)
cdef class Summary:
    cdef Corpus corpus
    cdef cnp.ndarray vectors
    cdef list arrays  # It owns these.

    def __cinit__(self, cnp.ndarray vectors, str metric, frame):
        cdef Corpus* corpus = &self.corpus
        cdef Py_ssize_t count = vectors.shape[0]
        cdef Status status
        self.vectors = vectors.view()  # Unlike the user's array, nobody can reshape it.
        self.arrays = []
        corpus.vectors = _floats_of(vectors)
        self._set_frame(metric, frame)
        corpus.factor_stride = count + ACL_MERGE_OVERREAD
        factors = np.zeros((factor_count(&corpus.frame), corpus.factor_stride), np.float32)
        corpus.factors = <float*>self._own(factors)
        corpus.codes = <uint8_t*>self._own(np.empty((count, corpus.frame.depth), np.uint8))
        corpus.norms = <double*>self._own(np.empty(count)) if metric == "cosine" else NULL
        with nogil:
            status = summarise_corpus(corpus, DEFAULT_THREADS)
        _raise_for(status)
        for i in range(corpus.frame.heavy_count):
            corpus.frame.reach[i] = max(factors[FIRST_HEAVY + i].max(), -factors[FIRST_HEAVY + i].min())

    cdef char* _own(self, cnp.ndarray array) except NULL:
        self.arrays.append(array)
        return array.data

    cdef int _set_frame(self, str metric, given) except -1:
        cdef Frame* frame = &self.corpus.frame
        frame.metric = L2 if metric == "l2" else COSINE if metric == "cosine" else DOT
        frame.depth = len(given.centre)
        frame.centre = <double*>self._own(given.centre)
        frame.centre_norm = given.centre_norm
        frame.direction = NULL if given.direction is None else <double*>self._own(given.direction)
        frame.heavy_count = len(given.heavy)
        for i, dimension in enumerate(given.heavy):
            frame.heavy[i] = dimension
        return 0

    @property
    def nbytes(self):
        return sum([array.nbytes for array in self.arrays])

    cdef int _run(self, FloatSearch* search, cnp.ndarray queries, cnp.ndarray where, int threads) except -1:
        cdef Status status
        search.corpus = &self.corpus
        search.queries = _floats_of(queries)
        search.mask = View(NULL, 0, 0) if where is None else View(where.data, 0, where.strides[0])
        with nogil:
            status = run_float_search(search, threads)
        return _raise_for(status)

    def search(self, cnp.ndarray queries, Py_ssize_t k, cnp.ndarray where, threads):
        """There must be `k` candidates or more."""
        cdef int thread_count = checked_threads("threads", threads)
        cdef cnp.ndarray scores = np.empty((len(queries), k), np.float32)
        cdef cnp.ndarray indices = np.empty((len(queries), k), np.int64)
        cdef FloatSearch search
        search.k = k
        search.bound = 0
        search.scores = <float*>scores.data
        search.indices = <int64_t*>indices.data
        if k:
            self._run(&search, queries, where, thread_count)
        return scores, indices

    def within(self, cnp.ndarray queries, double bound, cnp.ndarray where, threads):
        cdef int thread_count = checked_threads("threads", threads)
        cdef Py_ssize_t count = len(queries)
        cdef Py_ssize_t query
        cdef FloatSearch search
        search.k = 0
        search.bound = narrowed(bound)
        search.hits = <Hits*>calloc(count + 1, sizeof(Hits))
        if not search.hits:
            raise MemoryError
        try:
            if self.corpus.vectors.rows:
                self._run(&search, queries, where, thread_count)
            return self._joined(search.hits, count)
        finally:
            for query in range(count):
                free(search.hits[query].hits)
            free(search.hits)

    cdef tuple _joined(self, const Hits* hits, Py_ssize_t count):
        cdef cnp.ndarray starts = np.zeros(count + 1, np.int64)
        cdef int64_t* start = <int64_t*>starts.data
        cdef Py_ssize_t query
        for query in range(count):
            start[query + 1] = start[query] + hits[query].count
        cdef cnp.ndarray scores = np.empty(start[count], np.float32)
        cdef cnp.ndarray indices = np.empty(start[count], np.int64)
        for query in range(count):
            PyErr_CheckSignals()
            store_hits(self.corpus.frame.metric, hits[query], <float*>scores.data + start[query],
                       <int64_t*>indices.data + start[query])
        return starts, scores, indices
