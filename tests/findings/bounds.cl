// range: 16 / 8
// arg: arange(16, dtype=int32)
// arg: zeros(64, float32)
// arg: cl.Buffer(context, cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR, hostbuf=zeros(16, int32))
// arg: local(32)
// arg: None
// arg: buffers[1].get_sub_region(0, 32)
__constant int table[4] = {1, 2, 3, 4};

typedef struct __attribute__((packed)) { char tag; int value; } Packed;

int at(const __global int *p, int i)
{
    return p[i]; //! out-of-bounds 2
}

__kernel void test(__global int *a, __global float *f, __global int *fixed, __local int *tile,
                   __global int *none, __global const float *part)
{
    int g = get_global_id(0), l = get_local_id(0), own[4] = {0};
    int sum = at(a, g + 2);
    sum += table[g & 7]; //! out-of-bounds 8
    own[l - 1 > 3 ? 0 : l - 1] = 1; //! out-of-bounds 2
    sum += vload4(g, part).x; //! out-of-bounds 14
    tile[l + 8] = sum; //! out-of-bounds 16
    if (g == 3)
        fixed[g] = 1; //! out-of-bounds 1
    if (g == 4)
        sum += *none; //! out-of-bounds 1
    if (g == 5)
        atomic_inc(a + 16); //! out-of-bounds 1
    if (g == 6)
        sum += *(__global int *)((__global char *)a + 2); //! out-of-bounds 1
    if (g == 7)
        sum += (*(__global int4 *)(a + 1)).x; //! out-of-bounds 1
    sum += ((__global Packed *)a)[1].value;

    // What follows from a load outside its object is no finding of its own.
    int stray = a[g + 16]; //! out-of-bounds 16
    f[32 + g] = 0.0f / stray + a[stray - 1];
    f[48 + g] = sum + own[0];
}
