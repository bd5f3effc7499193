/* Stands in for registry.c: copies of the portable ISA, most with one wrong bit planted in one part. */
#include "blocks.h"
#include "transformer.h"

extern const acl_isa acl_isa_portable;

enum { INTEGER, THIN, FLOAT, MERGE, FUSED, COPY, GEMV, QUANTIZE, BLOCKS, TRANSFORMER, SOUND, COUNT };

static acl_isa isas[COUNT];
static acl_method methods[COUNT], thin;
static acl_loops loops[COUNT];
static acl_block_method blocks;
static acl_transformer_loops transformer;

const acl_registry_entry acl_registry[] = {
    {"bad-integer", &isas[INTEGER]}, {"bad-thin", &isas[THIN]}, {"bad-float", &isas[FLOAT]},
    {"bad-merge", &isas[MERGE]},     {"bad-fused", &isas[FUSED]}, {"bad-copy", &isas[COPY]}, {"bad-gemv", &isas[GEMV]},
    {"bad-quantize", &isas[QUANTIZE]}, {"bad-blocks", &isas[BLOCKS]}, {"bad-softmax", &isas[TRANSFORMER]},
    {"sound", &isas[SOUND]}, {"portable", &acl_isa_portable}, {NULL, NULL},
};

static void wrong_multiply(const acl_strip *strip)
{
    acl_isa_portable.integer->multiply(strip);
    ((int32_t *)strip->acc)[(strip->rows - 1) * strip->acc_stride + 100] ^= 1;
}

static void wrong_float_multiply(const acl_strip *strip)
{
    acl_isa_portable.floating->multiply(strip);
    *(int32_t *)strip->acc ^= 1;
}

static int wrong_merge(const acl_merge *merge)
{
    const int fits = acl_isa_portable.loops->merge(merge);
    merge->out[0] ^= merge->stage.kind == ACL_STAGE_RUY;
    return fits;
}

static void wrong_fused(const acl_strip *strip, const acl_merge *merge, const acl_loops *own_loops)
{
    acl_isa_portable.integer->multiply(strip);
    own_loops->merge(merge);
    merge->out[0] ^= merge->stage.kind == ACL_STAGE_DEQUANTIZE;
}

static void wrong_copy(const acl_source *source, char *to, ptrdiff_t line_stride, ptrdiff_t depth_stride, int size)
{
    acl_isa_portable.loops->copy(source, to, line_stride, depth_stride, size);
    to[0] ^= size == 8;
}

static void wrong_gemv(const acl_source *matrix, const int16_t *x, int32_t *sums)
{
    acl_isa_portable.loops->integer_gemv(matrix, x, sums);
    sums[matrix->lines - 1] ^= matrix->line_stride == 1;
}

static int wrong_quantize(const acl_stretch *run)
{
    const int finite = acl_isa_portable.loops->quantize(run);
    run->quantized[run->count - 1] ^= 1;
    return finite;
}

static void (*right_block_multiply)(const acl_strip *);

static void wrong_block_multiply(const acl_strip *strip)
{
    right_block_multiply(strip);
    *(int32_t *)strip->acc ^= 1;
}

static void complete_wrongly(acl_block_method *copy)
{
    ((const acl_block_method *)acl_isa_portable.blocks)->complete(copy);
    right_block_multiply = copy->method.multiply;
    copy->method.multiply = wrong_block_multiply;
}

static void wrong_weights(const acl_weighing *weighing, acl_softmax *page)
{
    acl_isa_portable.loops->transformer->weigh_page(weighing, page);
    weighing->weights[(weighing->rows - 1) * ACL_PAGE_KEYS] ^= 1;
}

__attribute__((constructor)) static void plant(void)
{
    for (int i = 0; i < COUNT; i++) {
        methods[i] = i == FLOAT ? *acl_isa_portable.floating : *acl_isa_portable.integer;
        loops[i] = *acl_isa_portable.loops;
        isas[i] = (acl_isa){
            .name = acl_registry[i].name, .loops = &loops[i],
            .blocks = i == BLOCKS ? &blocks.method : acl_isa_portable.blocks,
            .integer = i == FLOAT ? acl_isa_portable.integer : &methods[i],
            .floating = i == FLOAT ? &methods[i] : acl_isa_portable.floating,
        };
    }
    methods[INTEGER].multiply = wrong_multiply;
    thin = methods[INTEGER];
    methods[THIN].thin = &thin;
    methods[FLOAT].multiply = wrong_float_multiply;
    loops[MERGE].merge = wrong_merge;
    methods[FUSED].multiply_fused = wrong_fused;
    loops[COPY].copy = wrong_copy;
    loops[GEMV].integer_gemv = wrong_gemv;
    loops[QUANTIZE].quantize = wrong_quantize;
    blocks = *(const acl_block_method *)acl_isa_portable.blocks;
    blocks.complete = complete_wrongly;
    transformer = *acl_isa_portable.loops->transformer;
    transformer.weigh_page = wrong_weights;
    loops[TRANSFORMER].transformer = &transformer;
}
