// range: 1 / 1
// arg: zeros(7, int16)
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
__kernel void test(__global short *out)
{
    volatile short halves[7];
    for (int i = 0; i < 7; i++)
        halves[i] = 0;
    vstorea_half3((double3)(1, 2, 3), 0, (__private half *)halves + 4);
    for (int i = 0; i < 7; i++) //? 0 halves[6] => 16896
        out[i] = halves[i];
}
