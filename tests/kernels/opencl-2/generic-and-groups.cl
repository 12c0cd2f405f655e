// range: 16 / 8
// options: -cl-std=CL2.0
// arg: arange(16, dtype=int32)
// arg: zeros(1, int32)
// arg: arange(16, dtype=float16)
#pragma OPENCL EXTENSION cl_khr_fp16 : enable

int bump(int *anywhere, int by)
{
    return *anywhere += by; //? 9 #1 *anywhere => 9 //? 9 #2 *anywhere => 100 //? 9 #3 *anywhere => 7
}

int plain(int value)
{
    return value + 1;
}

__kernel void test(__global int *data, __global atomic_int *total, __global half *halves)
{
    __local int tile[8];
    int i = get_global_id(0), lid = get_local_id(0), own = 7;
    tile[lid] = 100;
    bump(data + i, 1);
    bump(tile + lid, 2);
    bump(&own, 3);
    int all = work_group_reduce_add(data[i]); //? 9 own => 10 //? 9 tile[1] => 102
    int before = work_group_scan_exclusive_add(1); //? 9 all => 100
    int some = sub_group_broadcast(own, 0); //? 9 before => 1
    half square = halves[i] * halves[i]; //? 9 some => 10
    atomic_fetch_add_explicit(total, 1, memory_order_relaxed); //? 9 square => 81.0
    int (^add)(int) = ^(int more) { return plain(own) + more; };
    int blocked = add(5);
    data[i] = blocked + before + square; //? 9 blocked => 16
}
