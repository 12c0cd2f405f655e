// range: 4 / 4
// arg: zeros(4, int32)
__kernel void test(__global int *out)
{
    __local int rounds[4];
    int lid = get_local_id(0), done = 0;
    rounds[lid] = 0;
    for (int k = 0; k <= lid; k++) {
        rounds[lid]++;
        barrier(CLK_LOCAL_MEM_FENCE);
        done++; //? 3 #4 rounds => [1, 2, 3, 4]
    }
    out[lid] = done; //? 0 done => 1 //? 2 done => 3
}
