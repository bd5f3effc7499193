# OpenMP's functions, or stand-ins for them where the compiler has none. Only _team.pyx is linked to them.

cdef extern from * nogil:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #define ACL_HAS_OPENMP 1
    #else
    #define ACL_HAS_OPENMP 0
    #define omp_get_num_threads() 1
    #define omp_get_max_threads() 1
    #define omp_get_thread_limit() 1
    #define omp_get_num_procs() 1
    #define omp_get_level() 0
    #define omp_set_dynamic(on) ((void)0)
    #define omp_get_proc_bind() 0
    #define omp_get_num_places() 0
    #define omp_get_place_num_procs(place) 0
    #define omp_get_place_proc_ids(place, ids) ((void)0)
    #endif
    """
    bint ACL_HAS_OPENMP
    int omp_get_num_threads()
    int omp_get_max_threads()
    int omp_get_thread_limit()
    int omp_get_num_procs()
    int omp_get_level()
    void omp_set_dynamic(bint)
    bint omp_get_proc_bind()
    int omp_get_num_places()
    int omp_get_place_num_procs(int place)
    void omp_get_place_proc_ids(int place, int* ids)
