// The layout of a packed B, which every product kernel reads.
//
// B is cut into panels of 32 columns and each panel into blocks 64 deep, padded with zeros. A block is
// 4 pieces of 32 uint4, and a uint4 is 16 depths of one column. Lane l owns 4 columns from 4 * (l / 4) and
// 16 depths from 16 * (l % 4). Piece p holds the p-th of those columns, at lane_vector(l).
//
// So neighbouring work items read neighbouring addresses, and a piece is what Hopper's tensor cores read
// from local memory as 8 lines with the 64-byte swizzle.

#define PANEL_COLUMNS 32
#define BLOCK_DEPTH 64
#define LANES 32
#define PIECES 4
#define BLOCK_VECTORS (PIECES * LANES)

long divide_up(long size, long unit) { return (size + unit - 1) / unit; }

int lane_column(int lane) { return 4 * (lane / 4); }

int lane_depth(int lane) { return 16 * (lane % 4); }

int lane_vector(int lane) { return lane ^ (lane / 8); }

// Where a panel starts, in uint4.
long panel_start(long matrix, long panel, long n, long k)
{
    return (matrix * divide_up(n, PANEL_COLUMNS) + panel) * divide_up(k, BLOCK_DEPTH) * BLOCK_VECTORS;
}
