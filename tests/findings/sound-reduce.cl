// range: 32 / 8
// arg: arange(30, dtype=float32)
// arg: zeros(4, float32)
// arg: int32(30)
// arg: local(32)
__kernel void test(__global const float *in, __global float *sums, int n, __local float *part)
{
    int l = get_local_id(0);
    float sum = 0;
    for (int i = get_global_id(0); i < n; i += get_global_size(0))
        sum += in[i];
    part[l] = sum;
    for (int stride = 4; stride > 0; stride /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (l < stride)
            part[l] += part[l + stride];
    }
    if (l < 1)
        sums[get_group_id(0)] = part[l];
}
