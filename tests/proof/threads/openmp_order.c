/* Tells ThreadSanitizer of the order that a parallel region imposes, which it cannot see inside libgomp. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sanitizer/tsan_interface.h>

typedef struct {
    void (*body)(void *);
    void *argument;
} region;

static void take_part(void *given)
{
    region *const r = given;
    __tsan_acquire(&r->body);
    r->body(r->argument);
    __tsan_release(&r->argument);
}

void GOMP_parallel(void (*body)(void *), void *argument, unsigned threads, unsigned flags)
{
    region r = {body, argument};
    __tsan_release(&r.body);
    ((__typeof__(GOMP_parallel) *)dlsym(RTLD_NEXT, "GOMP_parallel"))(take_part, &r, threads, flags);
    __tsan_acquire(&r.argument);
}
