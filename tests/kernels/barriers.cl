// range: 16 / 8
// arg: arange(16, dtype=int32)
// arg: zeros(16, int32)
// arg: local(32)
// arg: int32(2)
int total(__local int *scratch, int mine)
{
    int lid = get_local_id(0);
    scratch[lid] = mine;
    for (int stride = 4;; stride /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (!stride) //? 9 #2 scratch[0] => null //? 9 #2 scratch[3] => 26 //? 9 #2 scratch[1] => 22 //? 9 #4 scratch[0] => 92
            break;
        if (lid >= stride)
            continue;
        scratch[lid] += scratch[lid + stride];
    }
    int sum = scratch[0];
    barrier(CLK_LOCAL_MEM_FENCE);
    return sum;
}

__kernel void test(__global const int *in, __global int *out, __local int *scratch, int mode)
{
    int i = get_global_id(0);
    int sum = 1 + total(scratch, in[i]); //? 9 scratch[0] => null
    int both = mode > 1 && total(scratch, 1) == 8; //? 9 sum => 93
    int either = mode > 5 ? total(scratch, 2) : total(scratch, 3); //? 9 both => 1
    switch (mode) { //? 9 either => 24
    case 1:
        sum += total(scratch, 100);
        break;
    case 2:
        sum += total(scratch, 10);
    default:
        sum++; //? 9 sum => 173
    }
    if (get_group_id(0) == 0)
        goto store;
    do {
        sum += total(scratch, both);
    } while (--mode); //? 9 #2 sum => 190
store:
    out[i] = sum + either; //? 9 sum => 190 //? 1 sum => 110
}
