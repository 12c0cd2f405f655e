/* drivers WAY [ROUNDS]
 *
 * Runs kernels that some driver gets wrong, in the middle of ROUNDS harmless dispatches. */
#include "../workloads/workload.h"
#include <math.h>
#include <string.h>

static const char SOURCE[] =
    /*  1 */ "__kernel void stir(__global float *data, __global float *out)\n"
    /*  2 */ "{\n"
    /*  3 */ "    out[get_global_id(0)] = out[get_global_id(0)] * 0.5f + 1.0f;\n"
    /*  4 */ "}\n"
    /*  5 */ "__kernel void clean(__global float *data, __global uchar *bytes)\n"
    /*  6 */ "{\n"
    /*  7 */ "    __local float tile[4];\n"
    /*  8 */ "    int l = get_local_id(0);\n"
    /*  9 */ "    float v = data[get_global_id(0)];\n"
    /* 10 */ "    if (v != v)\n"
    /* 11 */ "        v = 0.0f;\n"
    /* 12 */ "    tile[l] = v;\n"
    /* 13 */ "    barrier(CLK_LOCAL_MEM_FENCE);\n"
    /* 14 */ "    __global float *out = (__global float *)bytes;\n"
    /* 15 */ "    out[63 - get_global_id(0)] = tile[3 - l];\n"
    /* 16 */ "}\n"
    /* 17 */ "typedef struct { int a; int t[5]; } S;\n"
    /* 18 */ "__kernel void shared(__global float *data, __global int *o, S s)\n"
    /* 19 */ "{\n"
    /* 20 */ "    int i = get_global_id(0);\n"
    /* 21 */ "    s.a += 1;\n"
    /* 22 */ "    o[i] = s.a + s.t[i % 5];\n"
    /* 23 */ "}\n"
    /* 24 */ "__kernel void slight(__global float *data, __global float *out)\n"
    /* 25 */ "{\n"
    /* 26 */ "    float v = data[get_global_id(0)];\n"
    /* 27 */ "    out[get_global_id(0)] = v != v ? 1.000001f : 1.0f;\n"
    /* 28 */ "}\n"
    /* 29 */ "__kernel void rough(__global float *data, __global float4 *out)\n"
    /* 30 */ "{\n"
    /* 31 */ "    float x = (get_global_id(0) + 0.37f) / 13.0f;\n"
    /* 32 */ "    if (get_global_id(0) < 16)\n"
    /* 33 */ "        out[get_global_id(0)] = (float4)(native_sin(x), mad(x, x, x), x * x - x * x, tgamma(x));\n"
    /* 34 */ "}\n"
    /* 35 */ "__kernel void append(__global int *count, __global int *out)\n"
    /* 36 */ "{\n"
    /* 37 */ "    int at = atomic_inc(count);\n"
    /* 38 */ "    out[at] = get_global_id(0);\n"
    /* 39 */ "    out[32 + atomic_inc(count) % 32] = at;\n"
    /* 40 */ "}\n"
    /* 41 */ "__kernel void talk(__global float *data, __global int *out)\n"
    /* 42 */ "{\n"
    /* 43 */ "    float v = data[get_global_id(0)];\n"
    /* 44 */ "    if (v != v)\n"
    /* 45 */ "        printf(\"%d has none\\n\", (int)get_global_id(0));\n"
    /* 46 */ "}\n"
    /* 47 */ "__kernel void wild(__global float *data, __global int *out)\n"
    /* 48 */ "{\n"
    /* 49 */ "    float v = data[37];\n"
    /* 50 */ "    out[v != v ? get_global_id(0) : 1L << 42] = 1;\n"
    /* 51 */ "}\n";

int main(int argc, char **argv)
{
    size_t rounds = size_arg(argc, argv, 2, 2, 1 << 20), global = 64, local = 4;
    float numbers[64];
    cl_int zeros[64] = {0};
    for (int i = 0; i < 64; i++)
        numbers[i] = i == 37 && !getenv("NO_NAN") ? NAN : i;
    Runtime rt = runtime_open(SOURCE);
    cl_mem data = make_buffer(&rt, CL_MEM_COPY_HOST_PTR, sizeof numbers, numbers);
    cl_mem out = make_buffer(&rt, CL_MEM_COPY_HOST_PTR, sizeof zeros, zeros);
    cl_kernel stir = make_kernel(&rt, "stir"), own = make_kernel(&rt, argv[1]);
    if (!strcmp(argv[1], "shared"))
        CHECK(clSetKernelArg(own, 2, 24, zeros));
    if (!strcmp(argv[1], "append"))
        global = local = 16;
    for (size_t round = 0; round <= rounds; round++) {
        cl_kernel kernel = round == rounds / 2 ? own : stir;
        CHECK(clSetKernelArg(kernel, 0, sizeof data, &data));
        CHECK(clSetKernelArg(kernel, 1, sizeof out, &out));
        CHECK(clEnqueueNDRangeKernel(rt.queue, kernel, 1, NULL, &global, &local, 0, NULL, NULL));
    }
    CHECK(clEnqueueReadBuffer(rt.queue, out, CL_TRUE, 0, sizeof zeros, zeros, 0, NULL, NULL));
    return 0;
}
