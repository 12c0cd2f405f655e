// range: 8 / 4
// arg: zeros(8, int32)
// arg: zeros(2, int32)
__kernel void test(__global int *out, __global int *last)
{
    __local int winner, agreed;
    int i = get_global_id(0);
    winner = i;
    agreed = 7;
    atomic_inc(last); //? 1 winner => null //? 1 agreed => 7 //? 1 last[0] => null //? 1 last[1] => 0
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    out[i] = agreed; //? 1 winner => null //? 1 agreed => 7 //? 1 out[2] => null //? 1 out[1] => 0
    int seen = winner >= 0;
    out[i] += seen; //? 1 winner < 4 => 1 //? 1 out[1] => 7
}
