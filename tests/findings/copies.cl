// range: 16 / 8
// arg: blank(64)
// arg: blank(64)
// arg: blank(192)
// arg: zeros(128, float32)
typedef struct { char tag; int a, b; } Pair;

Pair half_of(int a)
{
    Pair p;
    p.tag = 1;
    p.a = a;
    return p;
}

__kernel void test(__global int *never, __global int *copy, __global Pair *pairs, __global float *out)
{
    __local int tile[8];
    int g = get_global_id(0), l = get_local_id(0), row[4], other[4], spare, whole;
    tile[l] = never[g];
    barrier(CLK_LOCAL_MEM_FENCE);
    copy[g] = tile[7 - l];

    row[0] = g;
    for (int k = 0; k < 4; k++)
        other[k] = row[k];
    pairs[g] = half_of(other[0]);
    out[g] = pairs[g].a + pairs[g].tag;

    // These are computed with, and then dropped.
    int unused = spare * 2;
    float4 v;
    v.xy = (float2)(g, 1.0f);
    v = v * 2.0f + 1.0f;
    out[16 + g] = v.x + v.y + select(unused, 1, 1);

    float3 p;
    p.x = p.y = p.z = 1.0f;
    out[32 + g] = length(p);
    uchar *bytes = (uchar *)&whole;
    for (int k = 0; k < 4; k++)
        bytes[k] = k;
    float whole_part;
    out[48 + g] = whole + fract(1.5f, &whole_part);
    out[64 + g] = whole_part + (g < 100 || spare);
}
