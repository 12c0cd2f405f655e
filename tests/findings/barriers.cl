// range: 16 / 8
// arg: zeros(16, int32)
__kernel void test(__global int *out)
{
    __local int tile[8];
    int l = get_local_id(0), sum = 0;
    if (get_group_id(0) == 1)
        barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < 1 + l / 6; k++) {
        tile[l] = k;
        barrier(CLK_LOCAL_MEM_FENCE); //! barrier-divergence 4
        sum += tile[7 - l];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[get_global_id(0)] = sum;
}
