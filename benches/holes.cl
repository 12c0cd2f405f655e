// range: 512,512,73 / 16,16,1
// arg: where(arange(512 * 512 * 73) == 15_000_123, float32(nan), float32(0.5)).astype(float32)
// arg: zeros(512 * 512 * 73, float32)
__kernel void test(__global const float *in, __global float *out)
{
    size_t i = (get_global_id(2) * 512 + get_global_id(1)) * 512 + get_global_id(0);
    float v = in[i];
    if (v != v)
        v = 0.0f;
    out[i] = 2.0f * v + 1.0f;
}
