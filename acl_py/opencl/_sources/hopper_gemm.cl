// The product on Hopper. A work group stays on its compute unit and takes tile after tile.
// Build options: TILE_ROWS, TILE_COLUMNS (128 or 256), STAGES.
//
// The last team has the copy engine fill a ring of stages in local memory, each 128 deep. Every other team
// multiplies 128 of the tile's columns, and hands them to the sink while the ring fills for the next tile.

#define TEAMS (TILE_COLUMNS / TEAM_ITEMS)
#define TILE_PANELS (TILE_COLUMNS / PANEL_COLUMNS)
#define BLOCK_BYTES (16 * BLOCK_VECTORS)
#define STAGE_BLOCKS 2
#define STAGE_DEPTH (STAGE_BLOCKS * BLOCK_DEPTH)

typedef struct {
    uchar a[TILE_ROWS][STAGE_DEPTH], b[TILE_COLUMNS * STAGE_DEPTH];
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
                      * divide_up(columns_taken(product), TILE_COLUMNS);                                   \
         number += get_num_groups(0))

// The layout of B decides its tensor map, the box that a stage takes from it, and where wgmma finds its operands.
#if B_IN_ROWS

// A stage holds each column's 128 depths as a line. A team's first 64 columns are one operand, and the rest the other.
#define B_LINE_BYTES STAGE_DEPTH
#define B_TEAM_BYTES (TEAM_ITEMS * STAGE_DEPTH)

INLINE void draft_b_map(__local TensorMap *draft, const Product *product, __global const uint4 *b)
{
    draft_tensor_map(draft, b + product->b_start / 16, (uint3)(product->k, product->n, 1),
                     (long2)(product->b_row_step, 16), (uint3)(STAGE_DEPTH, TILE_COLUMNS, 1), true);
}

INLINE int3 b_corner(const Product *product, const Tile *tile, int block)
{
    return (int3)(block * BLOCK_DEPTH, tile->column, 0);
}

INLINE int b_operand_offset(int operand, int depth) { return (operand * 64 * STAGE_DEPTH + depth) / 16; }

INLINE int first_own_column(int team, int item) { return team * TEAM_ITEMS + item / LANES * 16 + item % LANES / 4; }

#define OWN_COLUMN_TERMS(first) READ_SPREAD_COLUMN_TERMS(first, (int4)(0, 64, 8, 72))

#else

// A stage holds [block][panel]. Every other piece of a team's 4 panels makes one operand.
#define B_LINE_BYTES BLOCK_DEPTH
#define B_TEAM_BYTES (4 * BLOCK_BYTES)

INLINE void draft_b_map(__local TensorMap *draft, const Product *product, __global const uint4 *b)
{
    const long panels = divide_up(product->n, PANEL_COLUMNS), blocks = divide_up(product->k, BLOCK_DEPTH);
    draft_tensor_map(draft, b, (uint3)(BLOCK_BYTES / 8, product->b_matrices * panels, blocks),
                     (long2)(blocks * BLOCK_BYTES, BLOCK_BYTES), (uint3)(BLOCK_BYTES / 8, TILE_PANELS, STAGE_BLOCKS),
                     false);
}

INLINE int3 b_corner(const Product *product, const Tile *tile, int block)
{
    return (int3)(0, tile->batch.b_matrix * divide_up(product->n, PANEL_COLUMNS) + tile->column / PANEL_COLUMNS, block);
}

INLINE int b_operand_offset(int operand, int depth)
{
    return depth / BLOCK_DEPTH * TILE_PANELS * BLOCK_VECTORS + depth % BLOCK_DEPTH / 16 + operand * LANES;
}

INLINE int first_own_column(int team, int item) { return team * TEAM_ITEMS + lane_column(item); }

#define OWN_COLUMN_TERMS(first) READ_COLUMN_TERMS(first)

#endif

// For a whole warp.
INLINE void fill_ring(__local Ring *ring, const Product *product, __global const uchar *a, __global const uint4 *b,
                      __global const long *tables, __global TensorMap *maps)
{
    // Batches of A need not be evenly spaced, so its third axis steps by 16 bytes, and reaches any of them.
    draft_tensor_map(ring->drafts, a + product->a_start, (uint3)(product->k, product->m, INT_MAX),
                     (long2)(product->a_row_step, 16), (uint3)(STAGE_DEPTH, TILE_ROWS, 1), true);
    draft_b_map(ring->drafts + 1, product, b);
    publish_tensor_map(maps, ring->drafts);
    publish_tensor_map(maps + 1, ring->drafts + 1);
    if (get_local_id(0) % LANES != 0) return;

    uint slot = 0, lap = 0;
    FOR_EACH_TILE(number, product) {
        const Tile tile = locate_tile(product, tables, number, TILE_ROWS, TILE_COLUMNS, product->splits);
        for (int block = tile.first_block; block < tile.first_block + tile.blocks; block += STAGE_BLOCKS) {
            __local Stage *stage = ring->stages + slot;
            wait_for_phase(ring->emptied + slot, lap - 1);
            arrive_expecting(ring->filled + slot, sizeof(Stage));
            start_box_copy(stage->a[0], maps, (int3)(block * BLOCK_DEPTH, tile.row, tile.batch.a_offset / 16),
                           ring->filled + slot);
            start_box_copy(stage->b, maps + 1, b_corner(product, &tile, block), ring->filled + slot);
            if (++slot == STAGES) slot = 0, lap++;
        }
    }
}

INLINE void multiply_stage(int sums[2][TILE_ROWS / 2], __local const Stage *stage, int team)
{
    const ulong rows = describe_operand(stage->a[0], STAGE_DEPTH);
    const ulong columns = describe_operand(stage->b + team * B_TEAM_BYTES, B_LINE_BYTES);
    begin_products();
    // Descriptions count in uint4.
#pragma unroll
    for (int depth = 0; depth < STAGE_DEPTH; depth += 32) {
        start_team_product(sums[0], columns + b_operand_offset(0, depth), rows + depth / 16);
        start_team_product(sums[1], columns + b_operand_offset(1, depth), rows + depth / 16);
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
        RowTerms own_row = READ_ROW_TERMS(item);
        const ColumnTerms columns = OWN_COLUMN_TERMS(first_own_column(team, item));
        int sums[2][TILE_ROWS / 2];
#pragma unroll
        for (int index = 0; index < TILE_ROWS / 2; index++) sums[0][index] = sums[1][index] = 0;

        uint last_slot = 0;
#pragma unroll 1
        for (int block = 0; block < tile.blocks; block += STAGE_BLOCKS) {
            wait_for_phase(ring.filled + slot, lap);
            multiply_stage(sums, ring.stages + slot, team);
            if (TEAMS == 1 && product.sums_rows && item < TILE_ROWS)
                add_to_row_sum(&own_row, sum_row(ring.stages + slot, item));
            if (block > 0 && lane == 0) arrive(ring.emptied + last_slot);
            last_slot = slot;
            if (++slot == STAGES) slot = 0, lap++;
        }
        wait_for_products(sums);
        if (lane == 0) arrive(ring.emptied + last_slot);

        if (item < TILE_ROWS) ring.row_terms[team][item] = own_row;
        team_barrier(team);
        if (has_any_column(&columns)) EMIT_LANE_SUMS(sums, lane, ring.row_terms[team], columns)
        team_barrier(team);
    }
}
