// range: 8 / 4
// arg: cl.Image(context, cl.mem_flags.WRITE_ONLY, cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.FLOAT), (7, 2))
// outcome: fault
__kernel void test(write_only image2d_t result)
{
    int x = get_global_id(0);
    write_imagef(result, (int2)(x, 0), 1.0f); //? 7 x => 7
}
