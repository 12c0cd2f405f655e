/* pipeline
 *
 * A value's long way: uploaded, scaled, copied, passed over by a kernel that leaves it alone,
 * summed in local memory, painted into an image and read from there. */
#include "../workloads/workload.h"

static const char SOURCE[] =
    /*  1 */ "int twice(int value)\n"
    /*  2 */ "{\n"
    /*  3 */ "    return 2 * value;\n"
    /*  4 */ "}\n"
    /*  5 */ "__kernel void scale(__global const int *in, __global int *out, int bias)\n"
    /*  6 */ "{\n"
    /*  7 */ "    int i = get_global_id(0);\n"
    /*  8 */ "    out[63 - i] = twice(in[i]) + bias;\n"
    /*  9 */ "}\n"
    /* 10 */ "__kernel void mend(__global int *data)\n"
    /* 11 */ "{\n"
    /* 12 */ "    if (get_global_id(0) == 0)\n"
    /* 13 */ "        data[0] = 0;\n"
    /* 14 */ "}\n"
    /* 15 */ "__kernel void sum(__global const int *data, __global int *sums)\n"
    /* 16 */ "{\n"
    /* 17 */ "    __local int tile[8];\n"
    /* 18 */ "    int lid = get_local_id(0);\n"
    /* 19 */ "    tile[lid] = data[get_global_id(0)];\n"
    /* 20 */ "    for (int stride = 4; stride > 0; stride /= 2) {\n"
    /* 21 */ "        barrier(CLK_LOCAL_MEM_FENCE);\n"
    /* 22 */ "        if (lid < stride)\n"
    /* 23 */ "            tile[lid] += tile[lid + stride];\n"
    /* 24 */ "    }\n"
    /* 25 */ "    if (lid == 0)\n"
    /* 26 */ "        sums[get_group_id(0)] = tile[0];\n"
    /* 27 */ "}\n"
    /* 28 */ "__kernel void paint(__global const int *sums, write_only image2d_t picture)\n"
    /* 29 */ "{\n"
    /* 30 */ "    int i = get_global_id(0);\n"
    /* 31 */ "    write_imagef(picture, (int2)(i % 4, i / 4), (float4)(sums[i]));\n"
    /* 32 */ "}\n"
    /* 33 */ "__kernel void look(read_only image2d_t picture, __global float *seen)\n"
    /* 34 */ "{\n"
    /* 35 */ "    int i = get_global_id(0);\n"
    /* 36 */ "    float4 colour = read_imagef(picture, (int2)(i / 2, i % 2));\n"
    /* 37 */ "    float root = sqrt(colour.x - 300);\n"
    /* 38 */ "    seen[i] = root;\n"
    /* 39 */ "}\n";

static Runtime rt;

static void run(const char *name, size_t global, size_t local, cl_mem first, cl_mem second, cl_int *third)
{
    cl_kernel kernel = make_kernel(&rt, name);
    CHECK(clSetKernelArg(kernel, 0, sizeof first, &first));
    if (second)
        CHECK(clSetKernelArg(kernel, 1, sizeof second, &second));
    if (third)
        CHECK(clSetKernelArg(kernel, 2, sizeof *third, third));
    CHECK(clEnqueueNDRangeKernel(rt.queue, kernel, 1, NULL, &global, &local, 0, NULL, NULL));
    CHECK(clReleaseKernel(kernel));
}

int main(void)
{
    cl_int numbers[64], bias = 1, status;
    cl_float seen[8];
    for (int i = 0; i < 64; i++)
        numbers[i] = i;
    rt = runtime_open(SOURCE);
    cl_image_format format = {CL_RGBA, CL_FLOAT};
    cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 4, .image_height = 2};
    cl_mem picture = clCreateImage(rt.context, 0, &format, &shape, NULL, &status);
    CHECK(status);
    cl_mem in = make_buffer(&rt, 0, sizeof numbers, NULL), scaled = make_buffer(&rt, 0, sizeof numbers, NULL);
    cl_mem copy = make_buffer(&rt, 0, 2 * sizeof numbers, NULL), sums = make_buffer(&rt, 0, 32, NULL);
    cl_mem roots = make_buffer(&rt, 0, sizeof seen, NULL);

    CHECK(clEnqueueWriteBuffer(rt.queue, in, CL_TRUE, 0, sizeof numbers, numbers, 0, NULL, NULL));
    run("scale", 64, 8, in, scaled, &bias);
    CHECK(clEnqueueCopyBuffer(rt.queue, scaled, copy, 32, 0, sizeof numbers - 32, 0, NULL, NULL));
    CHECK(clEnqueueCopyBuffer(rt.queue, scaled, copy, 0, sizeof numbers - 32, 32, 0, NULL, NULL));
    run("mend", 64, 8, copy, NULL, NULL);
    run("sum", 64, 8, copy, sums, NULL);
    run("paint", 8, 2, sums, picture, NULL);
    run("look", 8, 2, picture, roots, NULL);
    run("mend", 64, 8, copy, NULL, NULL);
    CHECK(clEnqueueReadBuffer(rt.queue, roots, CL_TRUE, 0, sizeof seen, seen, 0, NULL, NULL));
    printf("%g\n", seen[2]);
    return 0;
}
