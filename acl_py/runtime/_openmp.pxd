# OpenMP's functions, or stand-ins for them where the compiler has none. Only _team.pyx is linked to them.

cdef extern from * nogil:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #define ACL_HAS_OPENMP 1
    #else
    #define ACL_HAS_OPENMP 0
    static inline int omp_get_num_threads(void) { return 1; }
    static inline int omp_get_max_threads(void) { return 1; }
    static inline int omp_get_thread_limit(void) { return 1; }
    static inline int omp_get_num_procs(void) { return 1; }
    static inline int omp_get_level(void) { return 0; }
    static inline void omp_set_dynamic(int on) {}
    static inline int omp_get_proc_bind(void) { return 0; }
    static inline int omp_get_num_places(void) { return 0; }
    static inline int omp_get_place_num_procs(int place) { return 0; }
    static inline void omp_get_place_proc_ids(int place, int *ids) {}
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
