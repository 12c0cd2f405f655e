// range: 2 / 2
// arg: zeros(64, uint8)
// arg: float64(0.1)
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define SCALE (3 + 1)
typedef enum { RED, GREEN = 5, BLUE } Colour;
typedef union { float real; uint bits; uchar bytes[4]; } Word;
struct __attribute__((packed)) Tight { char tag; int value; };
#pragma pack(push, 2)
typedef struct { char tag; long value; } Snug;
#pragma pack(pop)
typedef struct { char tag; int wide __attribute__((aligned(16))); struct { short lo, hi; }; float3 at; } Loose;

Snug snug(long value)
{
    Snug made = {'s', value};
    return made;
}

__kernel void test(__global struct Tight *tight, double tenth)
{
    int i = get_global_id(0);
    Colour colour = i ? BLUE : RED;
    bool flag = colour; //? 1 colour == BLUE => 1 //? 1 GREEN * SCALE => 20
    Word word = {.real = 1.0f}; //? 1 flag => 1
    word.bytes[i] = 1; //? 1 word.bits => 1065353216
    tight[i].value = word.bits; //? 1 word.bytes => [0, 1, 128, 63] //? 1 sizeof(struct Tight) => 5
    Loose loose = {.hi = 9, .at = (float3)(1, 2, 3)}; //? 1 tight[1].value => 1065353472
    loose.lo = snug(-5).value; //? 1 sizeof(Snug) => 10 //? 1 sizeof loose => 48
    struct { ulong big; double16 many; } local_type = {~0UL, tenth};
    local_type.many.sF += 1; //? 1 loose => {"tag": 0, "wide": 0, "lo": -5, "hi": 9, "at": [1.0, 2.0, 3.0]}
    char3 small = (char3)(-1, 2, -3); //? 1 local_type.big => 18446744073709551615 //? 1 local_type.many.sEF => [0.1, 1.1]
    small.hi.x = as_char((uchar)200);
    int4 lanes = (int4)(small.x, small.y, small.z, 0) < 0 ? 1 : 2; //? 1 small => [-1, 2, -56]
    lanes[i + 1] = 7; //? 1 lanes => [1, 2, 1, 2]
    float infinite = 1.0f / (i - 1); //? 1 lanes.zyx * 2 => [14, 4, 2] //? 1 lanes > 1 => [0, -1, -1, -1]
    tight[i].tag = lanes.z + flag + (infinite > 0); //? 1 infinite => "inf" //? 1 infinite * 0 => "nan"
    return; //? 1 (uchar)300 => 44 //? 1 -1 < 1u => 0 //? 1 7 / 2 + 0.5f => 3.5 //? 1 as_uint(1.0f) >> 23 => 127
}
