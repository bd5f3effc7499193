/* Prints, as JSON, what the header of one operating system finds out from that system's stand-in in fakes/. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#if defined(MACOS)
#include "macos_cpus.h"
#elif defined(WINDOWS)
#include "windows_cpus.h"
#else
/* The cache's folder, such as index0, is looked for in the working directory. */
#define fopen(path, mode) fopen(strstr(path, "index"), mode)
#include "linux_caches.h"
#endif

int main(void)
{
    printf("{\"caches\": [");
    for (int level = 1; level <= 3; level++)
        printf("%s[%zu, %d]", level > 1 ? ", " : "", acl_cache_size(level) >> 10, acl_cache_sharers(level));
    printf("]");
#ifndef LINUX
    const int cpus = acl_cpu_count();
    printf(", \"cpus\": %d", cpus);
#endif
#ifdef WINDOWS
    printf(", \"groups\": [");
    for (int thread_id = 0; thread_id < cpus; thread_id++) {
        start_thread();
        acl_join_processor_group(thread_id);
        printf("%s%d", thread_id ? ", " : "", thread_group);
    }
    printf("], \"cpus afterwards\": %d", acl_cpu_count());
#endif
    printf("}\n");
}
