// range: 16 / 8
// arg: arange(64, dtype=uint8) * 7
// arg: zeros(8, int32)
// arg: zeros(16, int32)
__kernel void test(__global const uchar *pixels, __global int *totals, __global int *brightest)
{
    __local int bins[8];
    int l = get_local_id(0), g = get_global_id(0);
    int best = 0;
    for (int k = l; k < 8; k += 8)
        bins[k] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < 4; k++) {
        atomic_inc(&bins[pixels[4 * g + k] / 32]);
        if (pixels[4 * g + k] > best)
            best = pixels[4 * g + k];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_add(totals + l, bins[l]);
    brightest[g] = best;
}
