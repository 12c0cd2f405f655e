// range: 512,512 / 16,16
// arg: ones(512 * 512, float32)
// arg: ones(512 * 512, float32)
// arg: zeros(512 * 512, float32)
// arg: int32(512)
__kernel void test(__global const float *a, __global const float *b, __global float *c, int n)
{
    __local float left[16][16], right[16][16];
    int x = get_local_id(0), y = get_local_id(1), col = get_global_id(0), row = get_global_id(1);
    float sum = 0;
    for (int start = 0; start < n; start += 16) {
        left[y][x] = a[row * n + start + x];
        right[y][x] = b[(start + y) * n + col];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < 16; k++)
            sum += left[y][k] * right[k][x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    c[row * n + col] = sum;
}
