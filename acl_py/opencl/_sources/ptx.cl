// The NVIDIA instructions that OpenCL C has no words for. They need compute capability 8.0.

#if A_SIGNED
#define A_PTX ".s8"
#define A_WORD_PTX ".s32"
#else
#define A_PTX ".u8"
#define A_WORD_PTX ".u32"
#endif

#if B_SIGNED
#define B_PTX ".s8"
#define B_WORD_PTX ".s32"
#else
#define B_PTX ".u8"
#define B_WORD_PTX ".u32"
#endif

INLINE int add_dot4(int sum, uint a_word, uint b_word)
{
    __asm__("dp4a" A_WORD_PTX B_WORD_PTX " %0, %1, %2, %0;" : "+r"(sum) : "r"(a_word), "r"(b_word));
    return sum;
}

// Across a warp, adds (16 columns of B, transposed) x (8 rows of A, transposed), 32 deep.
INLINE void add_warp_product(int *sums, uint2 left_column, uint2 right_column, uint2 row)
{
    __asm__("mma.sync.aligned.m16n8k32.row.col.s32" B_PTX A_PTX ".s32"
            " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
            : "r"(left_column.x), "r"(right_column.x), "r"(left_column.y), "r"(right_column.y), "r"(row.x), "r"(row.y));
}

#define LOCAL_ADDRESS(pointer) ((uint)(size_t)(pointer))

// Where `wanted` is false this writes zeros and reads nothing.
INLINE void start_copy(__local uint4 *destination, __global const uchar *source, bool wanted)
{
    __asm__ volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                     :
                     : "r"(LOCAL_ADDRESS(destination)), "l"(source), "r"(wanted ? 16 : 0)
                     : "memory");
}

INLINE void wait_for_copies(void) { __asm__ volatile("cp.async.wait_all;" ::: "memory"); }

// A warp barrier costs next to nothing, and the assembler moves no load past it.
INLINE void hold_loads_in_place(void) { __asm__ volatile("bar.warp.sync -1;" ::: "memory"); }

// A warp's load takes 64 bytes from each of 8 columns, if B lies in rows. Memory is a third faster in whole lines.
#if B_IN_ROWS
#define FETCH_SIZE ".L2::128B"
#else
#define FETCH_SIZE ""
#endif

// Each work group reads B once, so it should not displace anything from L1. A read-only (.nc) load would
// let the assembler move it past a barrier, too near its use to hide the latency.
INLINE uint4 load_once(__global const uint4 *source)
{
    uint x, y, z, w;
    __asm__ volatile("ld.global.L1::no_allocate" FETCH_SIZE ".v4.u32 {%0, %1, %2, %3}, [%4];"
                     : "=r"(x), "=r"(y), "=r"(z), "=r"(w)
                     : "l"(source)
                     : "memory");
    return (uint4)(x, y, z, w);
}
