/* macOS's sysctlbyname, which answers from environment variables of the same names. */
#include <stdlib.h>
#include <string.h>

static int sysctlbyname(const char *name, void *value, size_t *size, void *new_value, size_t new_size)
{
    char *text = getenv(name);
    if (!text)
        return -1;
    uint64_t numbers[10] = {0};
    const int is_text = strstr(name, ".name") != NULL, is_list = strcmp(name, "hw.cacheconfig") == 0;
    for (int i = 0; !is_text && *text; i++) numbers[i] = strtoull(text, &text, 10);
    const size_t length = is_text ? strlen(text) + 1 : is_list ? sizeof numbers : sizeof(uint32_t);
    if (length > *size)
        return -1;
    memcpy(value, is_text ? (void *)text : numbers, length);
    *size = length;
    return 0;
}
