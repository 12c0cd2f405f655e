// range: 1024 / 64
// arg: sin(arange(1024)).astype(float32)
// arg: cos(arange(1024)).astype(float32)
__kernel void test(__global const float *x, __global float *y)
{
    int i = get_global_id(0);
    float sum = x[i] * y[i] + x[i ^ 1];
    sum -= x[i] * x[i];
    y[i] += sum * x[i]; //? 0 sum => 0.84147096
    y[i] -= -(x[i] * y[i]);
}
