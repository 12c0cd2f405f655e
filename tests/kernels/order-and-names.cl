// range: 4 / 4
// options: -cl-single-precision-constant
// arg: zeros(4, int32)
int overwrite(__local int *cells, int i)
{
    barrier(CLK_LOCAL_MEM_FENCE);
    cells[i] = 100;
    barrier(CLK_LOCAL_MEM_FENCE);
    return sizeof(__func__);
}

__kernel void test(__global int *out)
{
    __local int cells[4];
    int i = get_global_id(0);
    float tenth = 0.1f;
    bool yes = true;
    cells[i] = 1;
    int sum = cells[i] + overwrite(cells, i);
    out[i] = sum; //? 1 sum => 11 //? 1 tenth == 0.1 => 1 //? 1 (int2)yes => [-1, -1]
    out[i] += tenth; //? 1 (int)(tenth * 1e12f) => null //? 1 0x1.8p3f + '\x41' + '\101' => 142.0
}
