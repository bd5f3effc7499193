// Hopper's own instructions: arrival barriers, the tensor copy engine and wgmma.
// Build options: TILE_ROWS (32, 64 or 128).
//
// NVIDIA's OpenCL compiles for sm_90, which lacks some of them. So they are written as comments, which
// _programs.py uncovers in the PTX before it builds that again for sm_90a.

#define HOPPER(text) "//HOPPER " text "\n"

// A barrier's phase ends when it has had its arrivals, and the bytes that they announced.
typedef ulong Barrier;

INLINE void init_barrier(__local Barrier *barrier, int arrivals)
{
    __asm__ volatile(HOPPER("mbarrier.init.shared::cta.b64 [%0], %1; fence.proxy.async;")
                     : : "r"(LOCAL_ADDRESS(barrier)), "r"(arrivals) : "memory");
}

INLINE void arrive(__local Barrier *barrier)
{
    __asm__ volatile(HOPPER("mbarrier.arrive.shared::cta.b64 _, [%0];") : : "r"(LOCAL_ADDRESS(barrier)) : "memory");
}

INLINE void arrive_expecting(__local Barrier *barrier, int bytes)
{
    __asm__ volatile(HOPPER("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;")
                     : : "r"(LOCAL_ADDRESS(barrier)), "r"(bytes) : "memory");
}

// The phase before the first counts as ended.
INLINE void wait_for_phase(__local Barrier *barrier, uint phase)
{
    __asm__ volatile(HOPPER("{ .reg .pred ended;"
                            "again: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1; @!ended bra again; }")
                     : : "r"(LOCAL_ADDRESS(barrier)), "r"(phase % 2) : "memory");
}

// A team is the 4 warps that run a wgmma together.
#define TEAM_ITEMS (4 * LANES)

INLINE void team_barrier(int team) { __asm__ volatile("bar.sync %0, 128;" : : "r"(1 + team) : "memory"); }

// A tensor map tells the copy engine the shape of an array of 3 axes, innermost first, and of the box to copy.
typedef struct {
    uint words[LANES];
} TensorMap;

#define SET_FIELD(field, bits, operands, value)                                                             \
    __asm__ volatile(HOPPER("tensormap.replace.tile." field ".shared::cta.b1024.b" #bits " [%0], " operands ";") \
                     : : "r"(LOCAL_ADDRESS(draft)), value : "memory")
#define SET_AXIS(axis, size, box)                         \
    SET_FIELD("global_dim", 32, #axis ", %1", "r"(size)); \
    SET_FIELD("box_dim", 32, #axis ", %1", "r"(box));     \
    SET_FIELD("element_stride", 32, #axis ", %1", "r"(1))

// For a whole warp. The elements are bytes, copied with the 128-byte swizzle, or else ulongs, copied as they lie.
INLINE void draft_tensor_map(__local TensorMap *draft, __global const void *start, uint3 sizes, long2 byte_steps,
                             uint3 box, bool is_bytes)
{
    const int lane = get_local_id(0) % LANES;
    draft->words[lane] = 0;
    hold_loads_in_place();
    if (lane == 0) {
        SET_FIELD("global_address", 64, "%1", "l"(start));
        SET_FIELD("rank", 32, "%1", "n"(2));
        SET_AXIS(0, sizes.x, box.x);
        SET_AXIS(1, sizes.y, box.y);
        SET_AXIS(2, sizes.z, box.z);
        SET_FIELD("global_stride", 64, "0, %1", "l"(byte_steps.x));
        SET_FIELD("global_stride", 64, "1, %1", "l"(byte_steps.y));
        if (is_bytes)
            SET_FIELD("swizzle_mode", 32, "%1", "n"(3));
        else
            SET_FIELD("elemtype", 32, "%1", "n"(4));
    }
    hold_loads_in_place();
}

// For a whole warp.
INLINE void publish_tensor_map(__global TensorMap *map, __local const TensorMap *draft)
{
    __asm__ volatile(HOPPER("tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned"
                            " [%0], [%1], 128; cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;"
                            "fence.proxy.tensormap::generic.acquire.gpu [%0], 128;")
                     : : "l"(map), "r"(LOCAL_ADDRESS(draft)) : "memory");
}

// What lies outside the array arrives as zeros.
INLINE void start_box_copy(__local uchar *destination, __global const TensorMap *map, int3 corner,
                           __local Barrier *barrier)
{
    __asm__ volatile(HOPPER("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
                            " [%0], [%1, {%2, %3, %4}], [%5];")
                     : : "r"(LOCAL_ADDRESS(destination)), "l"(map), "r"(corner.x), "r"(corner.y), "r"(corner.z),
                         "r"(LOCAL_ADDRESS(barrier)) : "memory");
}

// How wgmma is told of an operand: swizzled lines of `line_bytes` (64 or 128), with each 8 of them 1 KiB apart.
INLINE ulong describe_operand(__local const uchar *start, int line_bytes)
{
    return LOCAL_ADDRESS(start) / 16 | 1UL << 16 | 1024UL / 16 << 32 | 128UL / line_bytes << 62;
}

#define SUMS_4(sums) "+r"((sums)[0]), "+r"((sums)[1]), "+r"((sums)[2]), "+r"((sums)[3])
#define SUMS_16(sums) SUMS_4(sums), SUMS_4(sums + 4), SUMS_4(sums + 8), SUMS_4(sums + 12)
#define SUMS_32(sums) SUMS_16(sums), SUMS_16(sums + 16)
#define TEN(tens) ",%" #tens "0,%" #tens "1,%" #tens "2,%" #tens "3,%" #tens "4" \
                  ",%" #tens "5,%" #tens "6,%" #tens "7,%" #tens "8,%" #tens "9"
#define FIRST_TEN "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9"

#if TILE_ROWS == 32
#define SUMS SUMS_16
#define WGMMA_SHAPE "m64n32k32"
#define WGMMA_OPERANDS "{" FIRST_TEN ",%10,%11,%12,%13,%14,%15}, %16, %17"
#elif TILE_ROWS == 64
#define SUMS SUMS_32
#define WGMMA_SHAPE "m64n64k32"
#define WGMMA_OPERANDS "{" FIRST_TEN TEN(1) TEN(2) ",%30,%31}, %32, %33"
#else
#define SUMS(sums) SUMS_32(sums), SUMS_32(sums + 32)
#define WGMMA_SHAPE "m64n128k32"
#define WGMMA_OPERANDS "{" FIRST_TEN TEN(1) TEN(2) TEN(3) TEN(4) TEN(5) ",%60,%61,%62,%63}, %64, %65"
#endif

// Across a team, starts adding (64 columns of B, transposed) x (the tile's rows of A, transposed), 32 deep.
INLINE void start_team_product(int *sums, ulong columns, ulong rows)
{
    __asm__ volatile(HOPPER("wgmma.mma_async.sync.aligned." WGMMA_SHAPE ".s32" B_PTX A_PTX " " WGMMA_OPERANDS ", 1;")
                     : SUMS(sums) : "l"(columns), "l"(rows) : "memory");
}

INLINE void begin_products(void) { __asm__ volatile(HOPPER("wgmma.fence.sync.aligned;") ::: "memory"); }

// Ends a set of products, and waits for the set before it.
INLINE void end_products(void)
{
    __asm__ volatile(HOPPER("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1;") ::: "memory");
}

INLINE void wait_for_products(int sums[2][TILE_ROWS / 2])
{
    __asm__ volatile(HOPPER("wgmma.wait_group.sync.aligned 0;") : SUMS(sums[0]), SUMS(sums[1]) : : "memory");
}
