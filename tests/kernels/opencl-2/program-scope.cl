// range: 4 / 4
// options: -cl-std=CL2.0
// launches: 3
// arg: zeros(4, int32)
__global int counts[4] = {10, 20, 30, 40};

__kernel void test(__global int *out)
{
    int i = get_global_id(0);
    int before = counts[i]++; //? 1 counts[1] => 22
    out[i] = before; //? 1 before => 22 //? 1 counts[1] => 23
}
