/* The CPUs and caches of Windows, which deals CPUs into "processor groups" of at most 64.
 *
 * From Windows 11 and Server 2022 on, a process runs on every group unless it was confined, but its affinity mask
 * shows only one of them. Before that, a thread stays in the group where it was started until it moves itself. */
#include <stdlib.h>
#include <windows.h>

static inline int acl_threads_roam_between_groups(void)
{
    /* This function came with that change. The version number depends on the program's manifest. */
    return GetProcAddress(GetModuleHandleA("kernel32.dll"), "SetThreadSelectedCpuSetMasks") != NULL;
}

/* Whether there are several groups, and nobody has confined the process to one of them or to a part of one. */
static inline int acl_may_use_other_groups(void)
{
    if (GetActiveProcessorGroupCount() < 2)
        return 0;
    USHORT group, count = 1;
    if (!GetProcessGroupAffinity(GetCurrentProcess(), &count, &group))
        return count > 1; /* It failed for want of room, and has said how many groups the process is in. */
    DWORD_PTR ours, whole_group;
    return !acl_threads_roam_between_groups() && GetProcessAffinityMask(GetCurrentProcess(), &ours, &whole_group) &&
           ours == whole_group;
}

static inline int acl_cpu_count(void)
{
    DWORD_PTR ours, whole_group;
    if (!acl_may_use_other_groups() && GetProcessAffinityMask(GetCurrentProcess(), &ours, &whole_group) && ours)
        return __builtin_popcountll(ours);
    return (int)GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
}

/* The group where the team began is filled first, since its memory is nearest to the caller's arrays. */
static inline void acl_join_processor_group(int thread_id)
{
    GROUP_AFFINITY start;
    if (acl_threads_roam_between_groups() || !acl_may_use_other_groups() ||
        !GetThreadGroupAffinity(GetCurrentThread(), &start))
        return;
    WORD group = start.Group;
    DWORD place = (DWORD)thread_id % GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
    while (place >= GetActiveProcessorCount(group)) {
        place -= GetActiveProcessorCount(group);
        group = (group + 1) % GetActiveProcessorGroupCount();
    }
    const GROUP_AFFINITY whole_group = {.Mask = ~(KAFFINITY)0 >> (64 - GetActiveProcessorCount(group)), .Group = group};
    if (group != start.Group)
        SetThreadGroupAffinity(GetCurrentThread(), &whole_group, NULL);
}

/* Gives an entry of zeros if the system does not say. */
static inline SYSTEM_LOGICAL_PROCESSOR_INFORMATION acl_data_cache(int level)
{
    SYSTEM_LOGICAL_PROCESSOR_INFORMATION found = {0};
    DWORD bytes = 0;
    GetLogicalProcessorInformation(NULL, &bytes);
    SYSTEM_LOGICAL_PROCESSOR_INFORMATION *entries = malloc(bytes);
    if (entries && GetLogicalProcessorInformation(entries, &bytes))
        for (size_t i = 0; i < bytes / sizeof *entries && !found.Cache.Size; i++)
            if (entries[i].Relationship == RelationCache && entries[i].Cache.Level == level &&
                entries[i].Cache.Type != CacheInstruction)
                found = entries[i];
    free(entries);
    return found;
}

static inline size_t acl_cache_size(int level) { return acl_data_cache(level).Cache.Size; }
static inline int acl_cache_sharers(int level) { return __builtin_popcountll(acl_data_cache(level).ProcessorMask); }
