// range: 4,4 / 2,2
// arg: cl.Image(context, cl.mem_flags.READ_WRITE, cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.FLOAT), (4, 4))
// arg: cl.Image(context, cl.mem_flags.READ_WRITE, cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.FLOAT), (4, 4))
// arg: cl.image_from_array(context, zeros((4, 4, 4), float32), 4, "w")
// arg: zeros(16, float32)
__kernel void test(__read_only image2d_t never, __write_only image2d_t moved, __write_only image2d_t raced,
                   __global float *out)
{
    int x = get_global_id(0), y = get_global_id(1);
    out[4 * y + x] = read_imagef(never, (int2)(x, y)).x + 1.0f; //! uninitialized 16
    float4 colour = (float4)(1.0f, sqrt(x - 1.0f), 0.0f, 1.0f); //! nan 4
    write_imagef(moved, (int2)(x + 1, y), colour); //! out-of-bounds 4
    write_imagef(raced, (int2)(x, 0), (float4)(y)); //! data-race 13
}
