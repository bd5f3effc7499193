// The product on Hopper. A work group stays on its compute unit and takes tile after tile.
// Build options: TILE_ROWS, TILE_COLUMNS (128 or 256), STAGES.
//
// The last team has the copy engine fill a ring of stages in local memory, each 128 deep. Every other team
// multiplies 128 of the tile's columns, a panel to a warp, and writes them while the ring fills for the next tile.

#define TEAMS (TILE_COLUMNS / TEAM_ITEMS)
#define TILE_PANELS (TILE_COLUMNS / PANEL_COLUMNS)
#define BLOCK_BYTES (16 * BLOCK_VECTORS)
#define STAGE_BLOCKS 2
#define STAGE_DEPTH (STAGE_BLOCKS * BLOCK_DEPTH)

typedef struct {
    uchar a[TILE_ROWS][STAGE_DEPTH], b[STAGE_BLOCKS][TILE_PANELS][BLOCK_BYTES];
} Stage;

typedef struct {
    Stage stages[STAGES];
    TensorMap drafts[2];
    Barrier filled[STAGES], emptied[STAGES];
    RowTerms row_terms[TEAMS][TILE_ROWS];
} Ring;

#define FOR_EACH_TILE(number, product)                                                                     \
    for (uint number = get_group_id(0);                                                                    \
         number < (product)->batches * (product)->splits * divide_up((product)->m, TILE_ROWS)              \
                      * divide_up((product)->n, TILE_COLUMNS);                                             \
         number += get_num_groups(0))

// For a whole warp.
INLINE void fill_ring(__local Ring *ring, const Product *product, __global const uchar *a, __global const uint4 *b,
                      __global const long *tables, __global TensorMap *maps)
{
    // Batches of A need not be evenly spaced, so its third axis steps by 16 bytes, and reaches any of them.
    draft_tensor_map(ring->drafts, a + product->a_start, (uint3)(product->k, product->m, INT_MAX),
                     (long2)(product->a_row_step, 16), (uint3)(STAGE_DEPTH, TILE_ROWS, 1), true);
    const long panels = divide_up(product->n, PANEL_COLUMNS), blocks = divide_up(product->k, BLOCK_DEPTH);
    draft_tensor_map(ring->drafts + 1, b, (uint3)(BLOCK_BYTES / 8, product->b_matrices * panels, blocks),
                     (long2)(blocks * BLOCK_BYTES, BLOCK_BYTES), (uint3)(BLOCK_BYTES / 8, TILE_PANELS, STAGE_BLOCKS),
                     false);
    publish_tensor_map(maps, ring->drafts);
    publish_tensor_map(maps + 1, ring->drafts + 1);
    if (get_local_id(0) % LANES != 0) return;

    uint slot = 0, lap = 0;
    FOR_EACH_TILE(number, product) {
        const Tile tile = locate_tile(product, tables, number, TILE_ROWS, TILE_COLUMNS, product->splits);
        const int panel = tile.batch.b_matrix * panels + tile.column / PANEL_COLUMNS;
        for (int block = tile.first_block; block < tile.first_block + tile.blocks; block += STAGE_BLOCKS) {
            __local Stage *stage = ring->stages + slot;
            wait_for_phase(ring->emptied + slot, lap - 1);
            arrive_expecting(ring->filled + slot, sizeof(Stage));
            start_box_copy(stage->a[0], maps, (int3)(block * BLOCK_DEPTH, tile.row, tile.batch.a_offset / 16),
                           ring->filled + slot);
            start_box_copy(stage->b[0][0], maps + 1, (int3)(0, panel, block), ring->filled + slot);
            if (++slot == STAGES) slot = 0, lap++;
        }
    }
}

INLINE void multiply_stage(int sums[2][TILE_ROWS / 2], __local const Stage *stage, int team)
{
    const ulong rows = describe_operand(stage->a[0], STAGE_DEPTH);
    const ulong columns = describe_operand(stage->b[0][4 * team], BLOCK_DEPTH);
    begin_products();
    // Descriptions count in uint4. Every other piece of the team's 4 panels makes one operand.
#pragma unroll
    for (int depth = 0; depth < STAGE_DEPTH; depth += 32) {
        const int first = depth / BLOCK_DEPTH * TILE_PANELS * BLOCK_VECTORS + depth % BLOCK_DEPTH / 16;
        start_team_product(sums[0], columns + first, rows + depth / 16);
        start_team_product(sums[1], columns + first + LANES, rows + depth / 16);
    }
    end_products();
}

INLINE int sum_row(__local const Stage *stage, int row)
{
    __local const uint4 *vectors = (__local const uint4 *)stage->a[row];
    int sum = 0;
    // Neighbouring rows start in different banks.
#pragma unroll
    for (int index = 0; index < STAGE_DEPTH / 16; index++) sum = add_dot16(sum, vectors[index ^ row % 8], ONES);
    return sum;
}

KERNEL hopper_gemm(__global TensorMap *maps, PRODUCT_ARGUMENTS)
{
    __local Ring ring __attribute__((aligned(1024)));
    const int team = get_local_id(0) / TEAM_ITEMS, item = get_local_id(0) % TEAM_ITEMS, lane = item % LANES;
    if (get_local_id(0) < STAGES) {
        init_barrier(ring.filled + item, 1);
        init_barrier(ring.emptied + item, 4 * TEAMS);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    // Two teams that multiply need more than an even share of the registers, and one that copies needs few.
    if (team == TEAMS) {
        if (TEAMS == 2) __asm__ volatile(HOPPER("setmaxnreg.dec.sync.aligned.u32 40;") ::: "memory");
        if (item < LANES) fill_ring(&ring, &product, a, b, tables, maps + 2 * get_group_id(0));
        return;
    }
    if (TEAMS == 2) __asm__ volatile(HOPPER("setmaxnreg.inc.sync.aligned.u32 232;") ::: "memory");

    uint slot = 0, lap = 0;
    FOR_EACH_TILE(number, &product) {
        const Tile tile = locate_tile(&product, tables, number, TILE_ROWS, TILE_COLUMNS, product.splits);
        RowTerms own_row = read_row_terms(&product, &tile, tables, row_sums, item);
        const int column = get_local_id(0) / LANES * PANEL_COLUMNS + lane_column(lane);
        const ColumnTerms columns = read_column_terms(&product, &tile, tables, column_sums, out, column);
        int sums[2][TILE_ROWS / 2];
#pragma unroll
        for (int index = 0; index < TILE_ROWS / 2; index++) sums[0][index] = sums[1][index] = 0;

        uint last_slot = 0;
#pragma unroll 1
        for (int block = 0; block < tile.blocks; block += STAGE_BLOCKS) {
            wait_for_phase(ring.filled + slot, lap);
            multiply_stage(sums, ring.stages + slot, team);
            if (TEAMS == 1 && product.sums_rows && item < TILE_ROWS) own_row.sum += sum_row(ring.stages + slot, item);
            if (block > 0 && lane == 0) arrive(ring.emptied + last_slot);
            last_slot = slot;
            if (++slot == STAGES) slot = 0, lap++;
        }
        wait_for_products(sums);
        if (lane == 0) arrive(ring.emptied + last_slot);

        if (item < TILE_ROWS) ring.row_terms[team][item] = own_row;
        team_barrier(team);
        if (columns.count > 0) EMIT_LANE_SUMS(sums, lane, ring.row_terms[team], columns)
        team_barrier(team);
    }
}
