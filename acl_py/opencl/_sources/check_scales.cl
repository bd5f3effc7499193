// Notes in a search's status whether any of its `n` scales is NaN or infinite.

KERNEL check_scales(__global const float *restrict scales, __global int *restrict status, const Search search, long n)
{
    bool are_finite = true;
    for (long index = get_global_id(0); index < n; index += get_global_size(0))
        are_finite &= isfinite(scales[search.scale_start + index * search.scale_step]);
    if (!are_finite) atomic_or(status, SCALE_NOT_FINITE);
}
