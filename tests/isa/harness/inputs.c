/* Random inputs, placed so that a stray access crashes. */
#include <sys/mman.h>

#include "harness.h"

enum { GUARD = 1 << 16, ROOM = 1 << 22, ARENAS = 28 };

static char *arenas[ARENAS];
static int used;

uint32_t random_bits(void)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(state >> 32);
}

int32_t random_between(int32_t low, int32_t high)
{
    return low + (int32_t)(random_bits() % (uint32_t)(high - low + 1));
}

static void *place(size_t size, int at_end)
{
    REQUIRE(used < ARENAS && size <= ROOM, "%zu bytes", size);
    if (!arenas[used]) {
        char *const mapped = mmap(NULL, ROOM + 2 * GUARD, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        REQUIRE(mapped != MAP_FAILED && mprotect(mapped + GUARD, ROOM, PROT_READ | PROT_WRITE) == 0, "mapping");
        arenas[used] = mapped + GUARD;
    }
    char *const array = arenas[used++] + (at_end ? ROOM - size : 0);
    size_t i = 0;
    for (; i + 4 <= size; i += 4) memcpy(array + i, &(uint32_t){random_bits()}, 4);
    for (; i < size; i++) array[i] = (char)random_bits();
    return array;
}

void *caller_array(size_t size) { return place(size, random_bits() & 1); }
void *scratch_array(size_t size) { return place((size + ACL_SLACK + 63) / 64 * 64, 1); }
void release_arrays(void) { used = 0; }

static char *address(const acl_source *m, ptrdiff_t line, ptrdiff_t depth)
{
    return (char *)m->data + line * m->line_stride + depth * m->depth_stride;
}

acl_source random_matrix(ptrdiff_t lines, ptrdiff_t depth, int item, matrix_layout layout)
{
    const ptrdiff_t near = layout == SCATTERED ? item + 1 : item;
    const ptrdiff_t far = near * (layout == LINES_ADJACENT ? lines : depth) + 3 * random_between(0, 1);
    acl_source m = {.lines = lines, .depth = depth, .flip = item == 1 && random_bits() & 1 ? 0x80 : 0};
    m.line_stride = layout == LINES_ADJACENT ? near : far;
    m.depth_stride = layout == LINES_ADJACENT ? far : near;
    m.data = caller_array((lines - 1) * m.line_stride + (depth - 1) * m.depth_stride + item);
    if (random_bits() % 4 == 0 && layout != LINES_ADJACENT)
        m.data = address(&m, lines - 1, 0), m.line_stride = -m.line_stride;
    if (random_bits() % 4 == 0 && layout != DEPTH_ADJACENT)
        m.data = address(&m, 0, depth - 1), m.depth_stride = -m.depth_stride;
    for (ptrdiff_t line = 0; item == 4 && line < lines; line++)
        for (ptrdiff_t d = 0; d < depth; d++) memcpy(address(&m, line, d), &(float){random_between(-99, 99)}, 4);
    return m;
}

void fill_matrix(const acl_source *m, uint8_t value_after_flip)
{
    for (ptrdiff_t line = 0; line < m->lines; line++)
        for (ptrdiff_t d = 0; d < m->depth; d++) *address(m, line, d) = (char)(value_after_flip ^ m->flip);
}

int32_t element(const acl_source *m, ptrdiff_t line, ptrdiff_t depth, int item, int is_signed)
{
    if (item == 4) {
        float value;
        memcpy(&value, address(m, line, depth), 4);
        return (int32_t)value;
    }
    const int byte = (uint8_t)*address(m, line, depth) ^ m->flip;
    return is_signed && byte > 127 ? byte - 256 : byte;
}

int32_t *elements(const acl_source *m, int item, int is_signed)
{
    int32_t *const values = malloc(4 * m->lines * m->depth);
    for (ptrdiff_t line = 0; line < m->lines; line++)
        for (ptrdiff_t d = 0; d < m->depth; d++) values[line * m->depth + d] = element(m, line, d, item, is_signed);
    return values;
}
