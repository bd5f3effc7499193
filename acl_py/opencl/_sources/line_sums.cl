// The sum of each row or column ("line") of some matrices, times a scalar, wrapping.
// Build options: ELEMENT (char or uchar), BOOLEAN (1 if any byte but 0 counts as 1), SUM (uint or ulong), ALONG (0 or 1).
//
// Lines come in bundles, which describes the plain layouts (bundles of 1) and the reshaped ones alike.
// A work group sums GROUP_LINES lines. With ALONG their entries are consecutive, and neighbouring items
// share a line; without, neighbouring items take neighbouring lines.
// `offsets` holds, for each matrix, those of the source and of the sums. Starts and steps are in elements.

#define GROUP_LINES (ALONG ? ITEMS / 32 : 16)
#define SHARES (ITEMS / GROUP_LINES)
#define BYTES_AS(type, word) as_##type##4(word)
#define VALUE(entry) (BOOLEAN ? min(entry, (ELEMENT)1) : (entry))
#define BYTES(type, word) convert_int4(VALUE(BYTES_AS(type, word)))

long sum_share(__global const ELEMENT *line, long step, long k, int share)
{
    long sum = 0;
#if ALONG
    const long head = min(k, (long)(-(size_t)line % 16)), vectors = (k - head) / 16;
    __global const uint4 *body = (__global const uint4 *)(line + head);
#pragma unroll 4
    for (long index = share; index < vectors; index += SHARES) {
        const uint4 words = body[index];
        const int4 parts = BYTES(ELEMENT, words.x) + BYTES(ELEMENT, words.y) + BYTES(ELEMENT, words.z)
                           + BYTES(ELEMENT, words.w);
        sum += parts.x + parts.y + parts.z + parts.w;
    }
    for (long index = share; index < head; index += SHARES) sum += VALUE(line[index]);
    for (long index = head + 16 * vectors + share; index < k; index += SHARES) sum += VALUE(line[index]);
#else
#pragma unroll 8
    for (long index = share; index < k; index += SHARES) sum += VALUE(line[index * step]);
#endif
    return sum;
}

KERNEL line_sums(__global const ELEMENT *restrict source, __global SUM *restrict sums,
                 __global const long *restrict offsets,
                 long start, long bundle_lines, long bundle_step, long line_step, long entry_step,
                 long sums_start, long sums_step, long lines, long k, long scalar)
{
    __local long shares[SHARES][GROUP_LINES];
    const int item = get_local_id(0);
    const int share = ALONG ? item % SHARES : item / GROUP_LINES;
    const int own_line = ALONG ? item / SHARES : item % GROUP_LINES;
    const long groups = (lines + GROUP_LINES - 1) / GROUP_LINES;
    const long line = get_group_id(0) % groups * GROUP_LINES + own_line;
    const long2 offset = offsets ? vload2(get_group_id(0) / groups, offsets) : (long2)0;

    source += start + offset.x + line / bundle_lines * bundle_step + line % bundle_lines * line_step;
    shares[share][own_line] = line < lines ? sum_share(source, entry_step, k, share) : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (share == 0 && line < lines) {
        ulong total = 0;
        for (int other = 0; other < SHARES; other++) total += shares[other][own_line];
        sums[sums_start + offset.y + line * sums_step] = total * scalar;
    }
}
