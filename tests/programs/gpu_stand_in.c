/* A stand-in for a GPU: a layer that gives the driver below it a GPU's limits.
 *
 * - A heavy kernel, which here is one from over 8 KiB of source, runs in groups of at most 32,
 *   unless it requires a size.
 * - Arguments have at most 1,024 bytes, and one allocation at most 64 MiB.
 * - The host can't see buffers: a mapping is a copy.
 * - A read-only buffer over host memory is a copy too, which later stores do not reach.
 * - A callback runs with a lock held that releasing an event takes. The stand-in aborts where a GPU would hang.
 * - VENDOR_ID in the environment is its vendor's.
 * - A watchdog loses the context if a wait takes over WATCHDOG seconds. */
#include "stand_in.h"
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { HEAVY_BYTES = 8192, HEAVY_ITEMS = 32, ARGUMENT_BYTES = 1024, MOST_BYTES = 64 << 20, WATCHDOG = 20 };

static int is_lost;

static int is_heavy(cl_kernel kernel)
{
    cl_program program;
    size_t bytes = 0, required[3] = {0};
    below->clGetKernelInfo(kernel, CL_KERNEL_PROGRAM, sizeof program, &program, NULL);
    below->clGetProgramInfo(program, CL_PROGRAM_SOURCE, 0, NULL, &bytes);
    below->clGetKernelWorkGroupInfo(kernel, NULL, CL_KERNEL_COMPILE_WORK_GROUP_SIZE, sizeof required, required, NULL);
    return bytes > HEAVY_BYTES && !required[0];
}

static cl_int device_info(cl_device_id device, cl_device_info name, size_t size, void *value, size_t *size_ret)
{
    cl_int status = below->clGetDeviceInfo(device, name, size, value, size_ret);
    if (value && !status && name == CL_DEVICE_TYPE)
        *(cl_device_type *)value = CL_DEVICE_TYPE_GPU;
    if (value && !status && name == CL_DEVICE_VENDOR_ID && getenv("VENDOR_ID"))
        *(cl_uint *)value = strtoul(getenv("VENDOR_ID"), NULL, 0);
    if (value && !status && name == CL_DEVICE_MAX_MEM_ALLOC_SIZE)
        *(cl_ulong *)value = MOST_BYTES;
    if (value && !status && name == CL_DEVICE_HOST_UNIFIED_MEMORY)
        *(cl_bool *)value = CL_FALSE;
    return status;
}

static cl_int group_info(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info name, size_t size, void *value, size_t *size_ret)
{
    cl_int status = below->clGetKernelWorkGroupInfo(kernel, device, name, size, value, size_ret);
    if (value && !status && name == CL_KERNEL_WORK_GROUP_SIZE && is_heavy(kernel))
        *(size_t *)value = HEAVY_ITEMS;
    return status;
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t *offset, const size_t *global, const size_t *local, cl_uint waits, const cl_event *list, cl_event *event)
{
    size_t items = 1;
    for (cl_uint d = 0; local && d < dimensions; d++)
        items *= local[d];
    if (is_lost || (items > HEAVY_ITEMS && is_heavy(kernel)))
        return CL_OUT_OF_RESOURCES;
    return below->clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, waits, list, event);
}

static cl_int set_argument(cl_kernel kernel, cl_uint index, size_t size, const void *value)
{
    return value && size > ARGUMENT_BYTES ? CL_INVALID_ARG_SIZE : below->clSetKernelArg(kernel, index, size, value);
}

static cl_mem buffer(cl_context context, cl_mem_flags flags, size_t size, void *host, cl_int *status)
{
    if (flags == (CL_MEM_USE_HOST_PTR | CL_MEM_READ_ONLY))
        host = memcpy(malloc(size), host, size);
    return below->clCreateBuffer(context, flags, size > MOST_BYTES ? 0 : size, host, status);
}

/* It lies just before the copy. */
typedef struct { size_t offset, size, is_written, padding; } Mapping;

static void *map(cl_command_queue queue, cl_mem memory, cl_bool blocks, cl_map_flags flags, size_t offset, size_t size, cl_uint waits, const cl_event *list, cl_event *event, cl_int *status)
{
    Mapping *mapping = malloc(sizeof *mapping + size);
    *mapping = (Mapping){offset, size, flags != CL_MAP_READ};
    cl_int result = below->clEnqueueReadBuffer(queue, memory, blocks, offset, size, mapping + 1, waits, list, event);
    if (status)
        *status = result;
    return mapping + 1;
}

static cl_int unmap(cl_command_queue queue, cl_mem memory, void *copy, cl_uint waits, const cl_event *list, cl_event *event)
{
    cl_mem_object_type type;
    below->clGetMemObjectInfo(memory, CL_MEM_TYPE, sizeof type, &type, NULL);
    if (type != CL_MEM_OBJECT_BUFFER)
        return below->clEnqueueUnmapMemObject(queue, memory, copy, waits, list, event);
    Mapping *mapping = (Mapping *)copy - 1;
    cl_int status = mapping->is_written ? below->clEnqueueWriteBuffer(queue, memory, CL_TRUE, mapping->offset, mapping->size, copy, waits, list, event)
                                        : below->clEnqueueMarkerWithWaitList(queue, waits, list, event);
    free(mapping);
    return status;
}

static cl_int finish(cl_command_queue queue)
{
    cl_event marker;
    cl_int status = CL_QUEUED;
    below->clEnqueueMarkerWithWaitList(queue, 0, NULL, &marker);
    below->clFlush(queue);
    for (int waited = 0; !is_lost && status > CL_COMPLETE; usleep(1000)) {
        below->clGetEventInfo(marker, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL);
        is_lost = ++waited > 1000 * WATCHDOG;
    }
    below->clReleaseEvent(marker);
    return is_lost ? CL_OUT_OF_RESOURCES : CL_SUCCESS;
}

typedef struct { void (CL_CALLBACK *function)(cl_event, cl_int, void *); void *data; } Callback;

static __thread int callbacks;

static void CL_CALLBACK call_back(cl_event event, cl_int status, void *data)
{
    Callback *callback = data;
    callbacks++;
    callback->function(event, status, callback->data);
    callbacks--;
    free(callback);
}

static cl_int set_callback(cl_event event, cl_int status, void (CL_CALLBACK *function)(cl_event, cl_int, void *), void *data)
{
    Callback *callback = malloc(sizeof *callback);
    *callback = (Callback){function, data};
    return below->clSetEventCallback(event, status, call_back, callback);
}

static cl_int release_event(cl_event event)
{
    if (callbacks)
        abort();
    return below->clReleaseEvent(event);
}

static void fill(cl_icd_dispatch *table)
{
    table->clSetEventCallback = set_callback;
    table->clReleaseEvent = release_event;
    table->clGetDeviceInfo = device_info;
    table->clGetKernelWorkGroupInfo = group_info;
    table->clEnqueueNDRangeKernel = launch;
    table->clSetKernelArg = set_argument;
    table->clCreateBuffer = buffer;
    table->clEnqueueMapBuffer = map;
    table->clEnqueueUnmapMemObject = unmap;
    table->clFinish = finish;
}
