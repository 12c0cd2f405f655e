/* order WAY
 *
 * Fills a buffer on one queue and uses it on another. WAY says what lies in between. */
#include "../workloads/workload.h"
#include <string.h>

static const char SOURCE[] =
    "__kernel void fill(__global int *data) { data[get_global_id(0)] = 1; }\n"
    "__kernel void use(__global int *data, __global int *out)\n"
    "{\n"
    "    out[get_global_id(0)] = data[get_global_id(0)] + 1;\n"
    "}\n";

static void CL_CALLBACK release(cl_event event, cl_int status, void *gate)
{
    clSetUserEventStatus(gate, CL_COMPLETE);
}

int main(int argc, char **argv)
{
#define WAY(name) !strcmp(argv[1], name)
    Runtime rt = runtime_open(SOURCE);
    cl_device_id device;
    CHECK(clGetCommandQueueInfo(rt.queue, CL_QUEUE_DEVICE, sizeof device, &device, NULL));
    int is_loose = WAY("loose") || WAY("barrier"), host[64] = {0};
    cl_command_queue first = clCreateCommandQueue(rt.context, device, is_loose, NULL), second = is_loose ? first : rt.queue;
    cl_kernel fill = make_kernel(&rt, "fill"), use = make_kernel(&rt, "use");
    cl_mem data = make_buffer(&rt, WAY("undefined") ? 0 : CL_MEM_COPY_HOST_PTR, sizeof host, WAY("undefined") ? NULL : host);
    cl_mem out = make_buffer(&rt, 0, sizeof host, NULL);
    CHECK(clSetKernelArg(fill, 0, sizeof data, &data));
    CHECK(clSetKernelArg(use, 0, sizeof data, &data));
    CHECK(clSetKernelArg(use, 1, sizeof out, &out));

    size_t half = 32, start = WAY("halves") ? 32 : WAY("undefined") ? 8 : 0;
    cl_event filled, gate = NULL;
    CHECK(clEnqueueNDRangeKernel(first, fill, 1, NULL, &half, NULL, 0, NULL, &filled));
    if (!WAY("unflushed"))
        CHECK(clFlush(first));
    void *mapped = NULL;
    if (WAY("event"))
        gate = filled;
    if (WAY("wait") || WAY("mapped") || WAY("mapped-to-read") || WAY("undefined"))
        CHECK(clWaitForEvents(1, &filled));
    if (WAY("barrier"))
        CHECK(clEnqueueBarrierWithWaitList(first, 0, NULL, NULL));
    for (cl_int status = WAY("poll"); status > CL_COMPLETE;)
        CHECK(clGetEventInfo(filled, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
    if (WAY("callback")) {
        gate = clCreateUserEvent(rt.context, NULL);
        CHECK(clSetEventCallback(filled, CL_COMPLETE, release, gate));
    }
    if (WAY("mapped") || WAY("mapped-to-read"))
        mapped = clEnqueueMapBuffer(second, data, CL_TRUE, WAY("mapped") ? CL_MAP_WRITE : CL_MAP_READ, 0, 8, 0, NULL, NULL, NULL);
    if (WAY("read"))
        CHECK(clEnqueueReadBuffer(second, data, CL_TRUE, 120, 16, host, 0, NULL, NULL));
    else
        CHECK(clEnqueueNDRangeKernel(second, use, 1, &start, &half, NULL, gate != NULL, gate ? &gate : NULL, NULL));
    if (mapped)
        CHECK(clEnqueueUnmapMemObject(second, data, mapped, 0, NULL, NULL));
    if (WAY("unflushed"))
        CHECK(clEnqueueReadBuffer(second, out, CL_TRUE, 0, 128, host, 0, NULL, NULL));
    CHECK(clFinish(first));
    CHECK(clFinish(second));
    return 0;
}
