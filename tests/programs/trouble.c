/* trouble HOW
 *
 * Queues ten dispatches, of which the seventh goes wrong as HOW says: `segfault`, `hang`, or `none`.
 * Or the host itself ends after them: `abort`, `_exit`, `kill`. */
#include "../workloads/workload.h"
#include <signal.h>
#include <unistd.h>

static const char SOURCE[] =
    "__kernel void bump(__global int *data, long far, int spin)\n"
    "{\n"
    "    int i = get_global_id(0);\n"
    "    while (spin && ((volatile __global int *)data)[i] >= 0)\n"
    "        spin |= 2;\n"
    "    data[i == 37 ? i + far : i] += 1;\n"
    "}\n";

int main(int argc, char **argv)
{
    const char *how = argc > 1 ? argv[1] : "none";
    cl_int data[64] = {0};
    size_t global = 64, local = 16;
    Runtime rt = runtime_open(SOURCE);
    cl_kernel kernel = make_kernel(&rt, "bump");
    cl_mem buffer = make_buffer(&rt, CL_MEM_COPY_HOST_PTR, sizeof data, data);
    CHECK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
    for (int round = 0; round < 10; round++) {
        cl_long far = round == 6 && !strcmp(how, "segfault") ? 1L << 42 : 0;
        cl_int spin = round == 6 && !strcmp(how, "hang");
        CHECK(clSetKernelArg(kernel, 1, sizeof far, &far));
        CHECK(clSetKernelArg(kernel, 2, sizeof spin, &spin));
        CHECK(clEnqueueNDRangeKernel(rt.queue, kernel, 1, NULL, &global, &local, 0, NULL, NULL));
    }
    CHECK(clFinish(rt.queue));
    if (!strcmp(how, "abort"))
        abort();
    if (!strcmp(how, "_exit"))
        _exit(7);
    if (!strcmp(how, "kill"))
        raise(SIGKILL);
    CHECK(clEnqueueReadBuffer(rt.queue, buffer, CL_TRUE, 0, sizeof data, data, 0, NULL, NULL));
    printf("%d\n", data[37]);
    return 0;
}
