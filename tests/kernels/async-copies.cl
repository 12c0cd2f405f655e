// range: 8 / 4
// arg: arange(64, dtype=int16)
// arg: zeros(64, int16)
__kernel void test(__global const short2 *in, __global short2 *out)
{
    typedef short2 pair;
    __local pair tile[6];
    int group = get_group_id(0);
    event_t copied = async_work_group_strided_copy(tile, in + group, 5, 3, 0);
    copied = async_work_group_copy(tile + 5, in + 31, 1, copied);
    wait_group_events(1, &copied);
    int4 order = (int4)(10, 20, 30, 40); //? 6 tile[4] => [26, 27] //? 6 tile[5] => [62, 63]
    order.wx[get_local_id(0) % 2] = order.zy[group];
    copied = async_work_group_strided_copy(out + group, tile, 6, 2, 0); //? 6 order => [10, 20, 30, 20] //? 1 order => [30, 20, 30, 40]
    wait_group_events(1, &copied);
    prefetch(in, 1); //? 6 out[9] => [26, 27]
}
