// range: 32 / 8
// arg: arange(32, dtype=int32)
// arg: zeros(32, int32)
// arg: zeros(1, float32)
// arg: zeros(8, int32)
// arg: zeros(32, float32)
// arg: zeros(64, int32)
void add(volatile __global float *total, float part)
{
    union { uint bits; float value; } old, sum;
    do {
        old.value = *total;
        sum.value = old.value + part;
    } while (atomic_cmpxchg((volatile __global uint *)total, old.bits, sum.bits) != old.bits);
}

__kernel void test(__global int *data, __global int *flags, __global float *total, __global int *bytes,
                   __global float4 *lanes, __global int *copied)
{
    __local int tile[8], found, staged[8];
    int g = get_global_id(0), l = get_local_id(0);

    // In place: any barrier orders the loads before it.
    tile[l] = data[g];
    barrier(CLK_LOCAL_MEM_FENCE);
    data[g ^ 7] = tile[l];

    // The same value, from all work-items, in each round.
    flags[0] = 1;
    for (int round = 0; round < 3; round++) {
        found = round;
        barrier(CLK_LOCAL_MEM_FENCE);
        tile[l] += found;
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    add(total, 1.0f);
    ((__global uchar *)bytes)[g] = g;
    if (l == 0)
        lanes[g / 8].x = 1.0f;
    if (l == 1)
        lanes[g / 8].yz = (float2)(2.0f, 3.0f);

    copied[g] = g;
    barrier(CLK_GLOBAL_MEM_FENCE);
    event_t done = async_work_group_copy(staged, copied + g - l, 8, 0);
    wait_group_events(1, &done);
    copied[32 + g] = staged[7 - l] + copied[g ^ 1];
}
