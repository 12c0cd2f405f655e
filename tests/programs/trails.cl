// range: 16 / 4
// arg: zeros(16, int32)
// arg: zeros(4, int32)
// arg: zeros(64, float32)
#define K 3
typedef struct { int a; float2 v; } Thing;

__kernel void test(__global int *a, __global int *flags, __global float4 *out)
{
    int g = get_global_id(0);
    Thing x, y;
    x.a = K;
    x.v = (float2)(7.0f, 8.0f);
    y = x;
    float4 f = 0.0f;
    f.xz = y.v;
    f.w = x.a;
    out[g] = f;
#undef K
#define K 10
    atomic_cmpxchg(flags, 0, g + 1);
    if (g % 4 == 0)
        atomic_add(flags + 1, K);
    int n = 0;
    while (n < 3 || (g == 0 && flags[3]))
        n++;
    a[g] = n;
}
