// range: 4 / 4
// arg: arange(4, dtype=int32)
// arg: zeros(4, int32)
// outcome: fault
int twice(int value)
{
    return 2 * value; //? 3 value => null //? 2 value => 3
}

__kernel void test(__global const int *in, __global int *out)
{
    int i = get_global_id(0);
    int next = in[i + 1];
    int doubled = twice(next); //? 3 next => null //? 2 next => 3
    int apart = i * 10; //? 3 doubled => null //? 2 doubled => 6
    out[i] = doubled; //? 3 apart => 30
    next = 5; //? 3 out[3] => null //? 2 out[2] => 6
    out[i] = next; //? 3 next => 5
}
