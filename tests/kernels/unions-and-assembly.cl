// range: 4 / 2
// arg: zeros(4, int32)
typedef __global int *cursor;
typedef enum { LOW = -1, HIGH = 5 } level;

__kernel void inner(cursor at, level how)
{
    __local int seen[2];
    seen[get_local_id(0)] = how;
    barrier(CLK_LOCAL_MEM_FENCE);
    *at += seen[1 - get_local_id(0)]; //? 1 seen => [5, 5] //? 1 how == HIGH => 1
}

__attribute__((vec_type_hint(int))) __kernel void test(cursor out)
{
    union { float real; uchar bytes[4]; } both = {1.0f};
    int i = get_global_id(0), hidden = i + 1;
    __asm__ volatile("" : "+r"(hidden));
    __attribute__((opencl_unroll_hint(2)))
    for (int at = 0; at < 2; at++) //? 1 hidden => 2
        both.bytes[at] = hidden;
    inner(out + i, HIGH); //? 1 both.bytes => [2, 2, 128, 63]
}
