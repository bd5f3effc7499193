// The layout of a packed B, which every product kernel reads.
//
// B is cut into panels of 32 columns and each panel into blocks 64 deep, padded with zeros. A block is
// 4 pieces of 32 uint4, one uint4 a lane. Lane l owns 4 columns from 4 * (l / 4) and 16 depths from
// 16 * (l % 4). Counting from those, piece p holds
//
//     .x  column c,     depths d .. d + 3        where c = 2 * (p % 2)
//     .y  column c + 1, depths d .. d + 3              d = 8 * (p / 2)
//     .z  column c,     depths d + 4 .. d + 7
//     .w  column c + 1, depths d + 4 .. d + 7
//
// That is the register order of the first operand of NVIDIA's mma.m16n8k32, and on any device
// neighbouring work items read neighbouring addresses.

#define PANEL_COLUMNS 32
#define BLOCK_DEPTH 64
#define LANES 32
#define PIECES 4
#define BLOCK_VECTORS (PIECES * LANES)

long divide_up(long size, long unit) { return (size + unit - 1) / unit; }

int lane_column(int lane) { return 4 * (lane / 4); }

int lane_depth(int lane) { return 16 * (lane % 4); }

// Where a panel starts, in uint4.
long panel_start(long matrix, long panel, long n, long k)
{
    return (matrix * divide_up(n, PANEL_COLUMNS) + panel) * divide_up(k, BLOCK_DEPTH) * BLOCK_VECTORS;
}
