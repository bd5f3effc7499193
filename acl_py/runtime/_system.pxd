# The operating system. system.h says what each of these does.
from libc.stdint cimport int32_t


cdef extern from "system.h" nogil:
    ctypedef struct Thread "acl_thread":
        pass
    ctypedef struct Cpus "acl_cpus":
        pass

    bint thread_start "acl_thread_start"(Thread*, void (*run)(void*) noexcept nogil, void* argument, size_t stack_size)
    void thread_join "acl_thread_join"(Thread*)
    void after_fork "acl_after_fork"(void (*in_child)() noexcept nogil)

    void sleep_on "acl_sleep_on"(int32_t* word, int32_t value, double seconds)
    void wake_all "acl_wake_all"(int32_t* word)
    void yield_cpu "acl_yield"()
    double now "acl_now"()

    void* aligned_alloc "acl_aligned_alloc"(size_t size, size_t alignment)
    void aligned_free "acl_aligned_free"(void*)
    void prefer_huge_pages "acl_prefer_huge_pages"(void*, size_t)

    int cpu_count "acl_cpu_count"()
    void join_processor_group "acl_join_processor_group"(int thread_id)
    void cpus_clear "acl_cpus_clear"(Cpus*)
    void cpus_add "acl_cpus_add"(Cpus*, int cpu)
    void cpus_of_this_thread "acl_cpus_of_this_thread"(Cpus*)
    void cpus_add_main_threads "acl_cpus_add_main_threads"(Cpus*)
    void run_on "acl_run_on"(const Cpus*)
