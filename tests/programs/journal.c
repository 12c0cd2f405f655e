/* journal [ROUNDS=1000000]
 *
 * Writes, launches and reads. After each round it prints, unbuffered, its process id and how many
 * rounds have returned. */
#include "../workloads/workload.h"
#include <unistd.h>

enum { N = 4096 };

int main(int argc, char **argv)
{
    static cl_uint data[N];
    size_t global = N, local = 64, rounds = size_arg(argc, argv, 1, 1000000, 1000000);
    Runtime rt = runtime_open("__kernel void stir(__global uint *state, __global const uint *news)\n"
                              "{\n    state[get_global_id(0)] = state[get_global_id(0)] * 31 + news[get_global_id(0)];\n}\n");
    cl_kernel kernel = make_kernel(&rt, "stir");
    cl_mem state = make_buffer(&rt, CL_MEM_COPY_HOST_PTR, sizeof data, data);
    CHECK(clSetKernelArg(kernel, 0, sizeof state, &state));
    for (size_t round = 1; round <= rounds; round++) {
        for (int i = 0; i < N; i++)
            data[i] = (cl_int)(noise(round * N + i) * 1e9f);
        cl_mem news = make_buffer(&rt, CL_MEM_READ_ONLY, sizeof data, NULL);
        CHECK(clEnqueueWriteBuffer(rt.queue, news, CL_FALSE, 0, sizeof data, data, 0, NULL, NULL));
        CHECK(clSetKernelArg(kernel, 1, sizeof news, &news));
        CHECK(clEnqueueNDRangeKernel(rt.queue, kernel, 1, NULL, &global, &local, 0, NULL, NULL));
        CHECK(clEnqueueReadBuffer(rt.queue, state, CL_TRUE, 0, sizeof data, data, 0, NULL, NULL));
        CHECK(clReleaseMemObject(news));
        dprintf(STDOUT_FILENO, "%d %zu\n", getpid(), round);
    }
    return 0;
}
