// range: 16 / 8
// arg: concatenate([arange(-3, 12), [nan]]).astype(float32)
// arg: zeros(256, float32)
// arg: zeros(16, float16)
typedef struct { float x, y; } Point;

__kernel void test(__global const float *in, __global float *out, __global half *small)
{
    int g = get_global_id(0);
    float x = in[g], row[2];
    out[g] = x * 2.0f + 1.0f;
    out[16 + g] = g & 1 ? NAN : as_float(0x7fc00000 + g);
    out[32 + g] = fmax(sqrt(x), 0.0f);
    float guarded = log(x);
    out[48 + g] = isnan(guarded) ? 0.0f : guarded;
    float4 v = (float4)(1.0f, 2.0f, 3.0f, x) / (float4)(1.0f, 1.0f, 1.0f, x);
    vstore2(v.xy, g, out + 64);

    float root = sqrt(x); //! nan 3
    out[96 + g] = root * root + 1.0f;
    row[g & 1] = x / x; //! nan 1
    out[112 + g] = row[g & 1];
    Point p = {1.0f, 2.0f};
    p.y = acos(x); //! nan 12
    ((__global Point *)(out + 128))[g] = p;
    float ratio = x;
    ratio /= x; //! nan 1
    vstore_half(ratio, g, small);
    float4 unit = (float4)(x) * rsqrt(x * x); //! nan 1
    vstore4(unit, g, out + 192);
}
