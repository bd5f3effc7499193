/* AMX's instructions, on tiles that each thread has in memory. */
#include <string.h>

#include "trap.h"

enum { TILES = 8, MOST_ROWS = 16, MOST_BYTES = 64, CONFIG_SIZE = 64 };
enum { BYTES_AT = 16, ROWS_AT = 48 }; /* within a configuration */
enum { CONFIGURE_OR_ZERO = 0x49, MOVE = 0x4B, MULTIPLY = 0x5E };

typedef struct {
    int rows, bytes;
    uint8_t data[MOST_ROWS][MOST_BYTES];
} tile;

/* This model of thread-local storage never allocates, which a signal handler must not. */
static __thread __attribute__((tls_model("initial-exec"))) struct {
    uint8_t config[CONFIG_SIZE];
    tile tiles[TILES];
} unit;

static void load_config(const uint8_t *config)
{
    uint8_t understood[CONFIG_SIZE] = {1};
    memset(&unit, 0, sizeof unit);
    if (config[0] == 0)
        return;
    for (int i = 0; i < TILES; i++) {
        tile *const t = &unit.tiles[i];
        t->rows = understood[ROWS_AT + i] = config[ROWS_AT + i];
        t->bytes = understood[BYTES_AT + 2 * i] = config[BYTES_AT + 2 * i];
        if (t->rows > MOST_ROWS || t->bytes > MOST_BYTES || (t->rows == 0) != (t->bytes == 0))
            fault("a tile of an impossible shape");
    }
    if (memcmp(config, understood, CONFIG_SIZE))
        fault("a configuration with an unknown palette, or with reserved bytes set");
    memcpy(unit.config, config, CONFIG_SIZE);
}

static tile *usable_tile(int number)
{
    if (!may_use_tiles())
        fault("a tile is used without Linux's permission");
    if (number >= TILES || unit.tiles[number].rows == 0 || unit.tiles[number].bytes % 4)
        fault("a tile that is not configured in whole words");
    return &unit.tiles[number];
}

static void move(const instruction *op)
{
    tile *const t = usable_tile(op->reg);
    for (int row = 0; row < t->rows; row++)
        if (op->prefix == PREFIX_F3)
            memcpy(op->base + row * op->index, t->data[row], t->bytes);
        else
            memcpy(t->data[row], op->base + row * op->index, t->bytes);
}

/* The prefix says which operands are signed. */
static void multiply(const instruction *op)
{
    enum { COLS = MOST_BYTES / 4 };
    tile *const c = usable_tile(op->reg);
    const tile *const a = usable_tile(op->rm), *const b = usable_tile(op->vvvv);
    const int a_sign = op->prefix == PREFIX_F2 || op->prefix == PREFIX_F3 ? 128 : 0;
    const int b_sign = op->prefix == PREFIX_F2 || op->prefix == PREFIX_66 ? 128 : 0;
    if (a == b || a == c || b == c || c->rows != a->rows || c->bytes != b->bytes || a->bytes != 4 * b->rows)
        fault("tiles whose shapes do not make a product");
    int16_t columns[COLS][MOST_BYTES] = {{0}}, row[MOST_BYTES];
    for (int quad = 0; quad < b->rows; quad++)
        for (int col = 0; col < COLS; col++)
            for (int i = 0; i < 4; i++) columns[col][4 * quad + i] = (b->data[quad][4 * col + i] ^ b_sign) - b_sign;
    for (int r = 0; r < c->rows; r++) {
        for (int d = 0; d < MOST_BYTES; d++) row[d] = (a->data[r][d] ^ a_sign) - a_sign;
        for (int col = 0; col < c->bytes / 4; col++) {
            int32_t dot = 0;
            for (int d = 0; d < MOST_BYTES; d++) dot += row[d] * columns[col][d];
            ((uint32_t *)c->data[r])[col] += (uint32_t)dot;
        }
    }
}

int run_tile_instruction(const instruction *op)
{
    const int is_configuring = op->opcode == CONFIGURE_OR_ZERO && op->has_memory && op->reg == 0;
    if (op->is_256_bits || (op->opcode != MULTIPLY && op->vvvv))
        return 0;
    if (op->opcode == MULTIPLY && !op->has_memory)
        multiply(op);
    else if (op->opcode == MOVE && op->has_index_byte && op->prefix != PLAIN)
        move(op);
    else if (is_configuring && op->prefix == PLAIN)
        load_config((const uint8_t *)op->base + op->index);
    else if (is_configuring && op->prefix == PREFIX_66)
        memcpy(op->base + op->index, unit.config, CONFIG_SIZE);
    else if (op->opcode == CONFIGURE_OR_ZERO && !op->has_memory && op->prefix == PREFIX_F2 && op->rm == 0)
        memset(usable_tile(op->reg)->data, 0, MOST_ROWS * MOST_BYTES);
    else
        return 0;
    return 1;
}
