// range: 2 / 2
// arg: arange(64, dtype=uint32)
// arg: zeros(2, uint32)
// arg: int32(30000)
uint mix(__private uint *table, uint round)
{
    table[round % 7] += round;
    return table[3];
}

uint spin(__global const uint *in, __global uint *out, __local uint *shared, int rounds)
{
    uint table[8] = {0, 0, 0, 0, 0, 0, 0, 77}, last = 0, lid = get_local_id(0);
    for (uint round = 0; round < rounds; round++) {
        last = mix(table, round) + in[round % 64];
        out[lid] += 1;
        if (round % 10000 == 9999) {
            shared[lid] = round + lid;
            barrier(CLK_LOCAL_MEM_FENCE); //? 1 #3 table[7] => 77 //? 1 #3 out[1] => 30000 //? 0 #2 rounds => 30000
            last += shared[1 - lid]; //? 1 #2 shared[0] => 19999 //? 0 #3 shared[1] => 30000 //? 1 #1 table[3] => 7146429
            barrier(CLK_LOCAL_MEM_FENCE);
        }
    }
    return last; //? 1 last => 64322189 //? 1 shared[0] => 29999
}

__kernel void test(__global const uint *in, __global uint *out, int rounds)
{
    __local uint shared[2];
    int early = 42;
    uint last = spin(in, out, shared, rounds);
    out[get_local_id(0)] = last + early; //? 1 early => 42 //? 1 out[1] => 30000
}
