// range: 256 / 64
// arg: sin(arange(256 * 512)).astype(float32)
// arg: zeros(256, float32)
// arg: int32(512)
// options: -cl-fast-relaxed-math
// outcome: mismatch
__kernel void test(__global const float *in, __global float *out, int n)
{
    int i = get_global_id(0);
    float sum = 0.0f;
    for (int k = 0; k < n; k++)
        sum += in[i * n + k]; //? 0 #3 sum => 0.84147096
    out[i] = sum;
}
