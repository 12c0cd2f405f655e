// range: 8 / 4
// arg: arange(32, dtype=float32) + 0.25
// arg: zeros(32, float16)
// arg: array([5, 0], int32)
// arg: zeros(8, float32)
// arg: cl.image_from_array(context, arange(32, dtype=float32).reshape(2, 4, 4), 4)
// arg: cl.Sampler(context, False, cl.addressing_mode.CLAMP_TO_EDGE, cl.filter_mode.NEAREST)
// arg: cl.Image(context, cl.mem_flags.WRITE_ONLY, cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.FLOAT), (8, 1))
float4 texel(read_only image2d_t image, sampler_t sampler, int x)
{
    return read_imagef(image, sampler, (int2)(x, 1));
}

__kernel void test(__global const float *in, __global half *halves, __global int *most, __global float *out,
                   read_only image2d_t image, sampler_t sampler, write_only image2d_t result)
{
    __local float tile[4];
    __local int counts[2];
    int i = get_global_id(0), lid = get_local_id(0);
    float whole, part = fract(in[i], &whole);
    float4 four = vload4(i, in); //? 5 whole => 5.0 //? 5 part => 0.25
    vstore_half4(four, i, halves); //? 5 four => [20.25, 21.25, 22.25, 23.25]
    float back = vload_half(4 * i + 1, halves); //? 5 halves[22] => 22.25
    modf(back, out + i); //? 5 back => 21.25
    if (lid < 2) //? 5 out[5] => 21.0
        counts[lid] = 10;
    event_t copied = async_work_group_copy(tile, in + 4 * get_group_id(0), 4, 0);
    wait_group_events(1, &copied);
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_add(counts, lid);
    atomic_cmpxchg(counts + 1, 10, 77);
    atomic_max(most, i);
    barrier(CLK_LOCAL_MEM_FENCE);
    float mine = tile[lid]; //? 5 counts => [16, 77]
    float4 seen = texel(image, sampler, i); //? 5 mine => 5.25 //? 5 tile[1] => 5.25
    write_imagef(result, (int2)(i, 0), seen * mine); //? 5 seen => [28.0, 29.0, 30.0, 31.0]
    printf("%d %s\n", i, "done");
}
