// range: 4 / 4
// arg: arange(4, dtype=int32)
// arg: zeros(4, int32)
// outcome: fault
__kernel void test(__global const int *in, __global int *out)
{
    __local int first[4], second[4];
    int i = get_global_id(0);
    first[i] = in[i + 1] + 40;
    barrier(CLK_LOCAL_MEM_FENCE);
    int near = first[(i + 1) % 4];
    second[i] = near; //? 2 near => null //? 1 near => 43
    barrier(CLK_LOCAL_MEM_FENCE);
    int far = second[(i + 1) % 4];
    out[i] = far; //? 1 far => null //? 0 far => 43
}
