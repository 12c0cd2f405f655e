// range: 8 / 4
// options: -cl-std=CL3.0
// arg: arange(8, dtype=int32)

int home(int *anywhere)
{
    if (to_global(anywhere) != NULL)
        return 1;
    return to_local((anywhere)) ? 2 : to_private(anywhere + 0) == anywhere ? 3 : 0;
}

__kernel void test(__global int *data)
{
    __local int tile[4];
    int i = get_global_id(0), own = 7;
    tile[i % 4] = 20;
    int *all[3] = {data + i, tile + i % 4, &own};
    int homes = 100 * home(all[0]) + 10 * home(all[1]) + home(all[2]);
    to_private(all[2])[0] += *to_local(all[1]); //? 5 homes / 100 => 1
    int sum = work_group_reduce_add(*to_global(all[0])); //? 5 own => 27
    data[i] = sum + own + homes; //? 5 sum => 22
}
