/* The caches of Linux's first CPU. */
#include <stdio.h>

static inline FILE *acl_open_cache_file(int index, const char *name)
{
    char path[96];
    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu0/cache/index%d/%s", index, name);
    return fopen(path, "r");
}

static inline int acl_scan_cache_file(int index, const char *name, const char *format, void *value)
{
    FILE *file = acl_open_cache_file(index, name);
    if (!file)
        return 0;
    const int found = fscanf(file, format, value) == 1;
    fclose(file);
    return found;
}

/* Gives -1, which names no folder, if that level has no cache of data. */
static inline int acl_data_cache_index(int level)
{
    int its_level;
    char type;
    for (int index = 0; acl_scan_cache_file(index, "level", "%d", &its_level); index++)
        if (its_level == level && acl_scan_cache_file(index, "type", "%c", &type) && type != 'I' /* Instruction */)
            return index;
    return -1;
}

static inline size_t acl_cache_size(int level)
{
    int kibibytes;
    return acl_scan_cache_file(acl_data_cache_index(level), "size", "%dK", &kibibytes) ? (size_t)kibibytes << 10 : 0;
}

static inline int acl_cache_sharers(int level)
{
    /* A bit for each CPU, as hexadecimal words with commas between them. */
    FILE *file = acl_open_cache_file(acl_data_cache_index(level), "shared_cpu_map");
    if (!file)
        return 0;
    int count = 0;
    for (unsigned word; fscanf(file, "%x,", &word) == 1;) count += __builtin_popcount(word);
    fclose(file);
    return count;
}
