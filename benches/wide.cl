// range: 4096 / 4096
// arg: random.default_rng(1).random(1 << 20, float32)
// arg: random.default_rng(2).random(1 << 20, float32)
// arg: zeros(4096, float32)
// arg: int32(4096)
__kernel void test(__global const float *a, __global const float *b, __global float *c, int n)
{
    int col = get_global_id(0);
    float sum = 0.0f;
    for (int k = 0; k < n; k++)
        sum += a[k & 0xfffff] * b[(k * 4099 + col) & 0xfffff];
    c[col] = sum;
}
