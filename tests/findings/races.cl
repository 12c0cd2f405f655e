// range: 16 / 8
// arg: zeros(16, int32)
// arg: zeros(16, int32)
// arg: zeros(16, int32)
// arg: zeros(16, int32)
// arg: zeros(16, int32)
__kernel void test(__global int *cells, __global int *fenced, __global int *mixed, __global const int *lied,
                   __global int *out)
{
    __local int tile[8], count, word;
    int g = get_global_id(0), l = get_local_id(0), sum = 0;
    tile[l] = g;
    sum += tile[(l + 1) % 8]; //! data-race 12

    cells[0] = g; //! data-race 15
    if (l == 0)
        cells[1] = get_group_id(0); //! data-race 17

    fenced[g] = g;
    if (l == 0)
        count = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    sum += fenced[g ^ 1]; //! data-race 19

    atomic_inc(&count);
    sum += count; //! data-race 25
    atomic_inc(mixed);
    if (g == 15)
        mixed[0] = 0; //! data-race 27

    word = l; //! data-race 31
    ((__global int *)lied)[g / 2] = g; //! data-race 32
    out[g] = sum;
}
