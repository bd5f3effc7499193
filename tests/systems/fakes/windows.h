/* The part of Windows that deals with processor groups, as its documentation describes it. The environment gives the
 * VERSION, the sizes of the GROUPS, the process's HOME group, and the mask that it is CONFINED to, if any. */
#include <stdlib.h>
#include <string.h>

typedef uint16_t WORD, USHORT;
typedef uint32_t DWORD;
typedef uint64_t DWORD_PTR, KAFFINITY;
typedef struct {
    KAFFINITY Mask;
    WORD Group, Reserved[3];
} GROUP_AFFINITY;
typedef struct {
    DWORD_PTR ProcessorMask;
    int Relationship;
    struct {
        int Level, Type;
        DWORD Size;
    } Cache;
} SYSTEM_LOGICAL_PROCESSOR_INFORMATION;
enum { ALL_PROCESSOR_GROUPS = 0xFFFF, RelationProcessorCore = 0, RelationCache = 2 };
enum { CacheUnified, CacheInstruction, CacheData };

static int thread_group; /* of the thread that is being played; -1 if it may run on any */
static int has_left_home;

static uint64_t setting(const char *name) { return getenv(name) ? strtoull(getenv(name), NULL, 0) : 0; }
static int spans_groups(void) { return setting("VERSION") >= 11 && !setting("CONFINED"); }
static void start_thread(void) { thread_group = spans_groups() ? -1 : (int)setting("HOME_GROUP"); }

static void *GetCurrentProcess(void) { return NULL; }
static void *GetCurrentThread(void) { return NULL; }
static void *GetModuleHandleA(const char *name) { return NULL; }
static const void *GetProcAddress(void *module, const char *name) { return setting("VERSION") >= 11 ? name : NULL; }

static DWORD GetActiveProcessorCount(WORD group)
{
    DWORD total = 0;
    char *text = getenv("GROUPS");
    for (int i = 0; *text; i++) {
        const DWORD size = strtoul(text, &text, 10);
        total += group == i || group == ALL_PROCESSOR_GROUPS ? size : 0;
    }
    return total;
}

static WORD GetActiveProcessorGroupCount(void)
{
    WORD count = 0;
    while (GetActiveProcessorCount(count)) count++;
    return count;
}

static KAFFINITY mask_of(WORD group) { return ~0ull >> (64 - GetActiveProcessorCount(group)); }

static int GetProcessAffinityMask(void *process, DWORD_PTR *ours, DWORD_PTR *whole_group)
{
    *whole_group = has_left_home ? 0 : mask_of(setting("HOME_GROUP"));
    *ours = setting("CONFINED") ? setting("CONFINED") : *whole_group;
    return 1;
}

static int GetProcessGroupAffinity(void *process, USHORT *count, USHORT *groups)
{
    const USHORT room = *count;
    *count = spans_groups() ? GetActiveProcessorGroupCount() : 1 + has_left_home;
    if (*count > room)
        return 0;
    groups[0] = setting("HOME_GROUP");
    return 1;
}

static int GetThreadGroupAffinity(void *thread, GROUP_AFFINITY *affinity)
{
    *affinity = (GROUP_AFFINITY){mask_of(setting("HOME_GROUP")), setting("HOME_GROUP")};
    return 1;
}

static int SetThreadGroupAffinity(void *thread, const GROUP_AFFINITY *affinity, GROUP_AFFINITY *before)
{
    if (affinity->Mask != mask_of(affinity->Group))
        abort();
    thread_group = affinity->Group;
    has_left_home |= thread_group != (int)setting("HOME_GROUP");
    return 1;
}

static int GetLogicalProcessorInformation(SYSTEM_LOGICAL_PROCESSOR_INFORMATION *entries, DWORD *bytes)
{
    const SYSTEM_LOGICAL_PROCESSOR_INFORMATION all[] = {
        {0x3, RelationProcessorCore},
        {0x3, RelationCache, {1, CacheInstruction, 32 << 10}},
        {0x3, RelationCache, {1, CacheData, 48 << 10}},
        {0x3, RelationCache, {2, CacheUnified, 1 << 20}},
        {0xFFFF00000000, RelationCache, {3, CacheUnified, 32 << 20}},
    };
    const int fits = *bytes >= sizeof all;
    if (fits)
        memcpy(entries, all, sizeof all);
    *bytes = sizeof all;
    return fits;
}
