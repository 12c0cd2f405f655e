// range: 16 / 8
// arg: blank(64)
// arg: blank(64)
// arg: zeros(256, int32)
typedef struct { char tag; int a, b; } Pair;

void maybe(int *p, int when)
{
    if (when)
        *p = 1;
}

int twice(int x)
{
    return 2 * x; //! uninitialized 16
}

__kernel void test(__global int *never, __global int *counter, __global int *out)
{
    __local int tile[8];
    int g = get_global_id(0), l = get_local_id(0);
    int sum, best, flag, index, passed, row[4];
    for (int k = 0; k < 3; k++)
        sum += k; //! uninitialized 16
    out[g] = sum;
    if (g < 12)
        best = g;
    out[16 + g] = best; //! uninitialized 4
    maybe(&flag, g & 1);
    if (flag) //! uninitialized 8
        out[32 + g] = 1;
    out[48 + g] = row[index & 0]; //! uninitialized 16
    out[64 + g] = twice(passed);
    row[0] = row[1] = row[2] = g;
    out[80 + g] = row[g % 4] + 1; //! uninitialized 4

    Pair p, q;
    p.a = 1;
    q = p;
    out[96 + g] = q.a + 1;
    out[112 + g] = q.b + 1; //! uninitialized 16
    float4 v;
    v.xyz = (float3)(1.0f, 2.0f, 3.0f);
    out[128 + g] = dot(v.xyz, v.zyx);
    out[144 + g] = dot(v, v); //! uninitialized 16

    if (l < 6)
        tile[l] = l;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[160 + g] = tile[7 - l] * 2; //! uninitialized 4
    out[176 + g] = never[g] > 0 ? 1 : 2; //! uninitialized 16
    if (g == 0)
        atomic_inc(counter); //! uninitialized 1
}
