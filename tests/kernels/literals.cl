// range: 4 / 4
// arg: zeros(16, float32)
// arg: array([1, 2], int32).tobytes()
// arg: zeros(4, int32)
#define SPLAT(x) (float4)(x)
typedef struct { int a, b; } Pair;
__constant int table[3] = {4, 5, 6};
__constant int *__constant middle = &table[1];

float4 ones(void)
{
    return (float4)(1.0f);
}

__kernel void shared(__global int *out)
{
    __local int seen[4];
    seen[get_local_id(0)] = sizeof seen + get_local_id(0);
    barrier(CLK_LOCAL_MEM_FENCE);
    out[get_global_id(0)] = seen[3]; //? 1 seen => [16, 17, 18, 19]
}

__kernel void test(__global float4 *out, Pair pair, __global int *more)
{
    int i = get_global_id(0), from[2] = {7, 8}, to[2];
    float4 v;
    pair.b += 1; //? 3 pair => {"a": 1, "b": 2}
    v = (float4)(0.5f); //? 3 pair.b => 3
    v += ones() * SPLAT((float)(i + 3 * pair.a));
    __builtin_memcpy(to, from, sizeof to); //? 3 v => [6.5, 6.5, 6.5, 6.5]
    shared(more); //? 3 from => [7, 8]
#line 100
    int line = __LINE__ + to[i & 1] + *middle;
    out[i] = i ? v : (float4)(line); //? 0 line => 112 //? 0 table => [4, 5, 6]
}
