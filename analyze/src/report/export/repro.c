/* Repeats one build and one dispatch of an OpenCL program. The calls are in main, at the end.
 *
 * It exits with 0 if the results are the recorded ones, with 1 if they differ or the build fails, and
 * with 2 on any other error. DEVICE=N picks a device. TOLERANCE=X lets floats differ by that share.
 */
#define CL_TARGET_OPENCL_VERSION 210
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    cl_mem handle;
    char *shared;      /* if it is shared virtual memory */
    size_t extent[3];  /* if it is an image */
} Memory;

static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_program program;
static cl_kernel kernel;
static cl_int status;
static int differences;

static void check(cl_int result, const char *what)
{
    if (result != CL_SUCCESS) {
        fprintf(stderr, "%s failed with %d\n", what, result);
        exit(2);
    }
}
#define CALL(function, ...) check(function(__VA_ARGS__), #function)

/* The bytes of a file, or with no path zeros. A size of 0 takes that of the file. */
char *load(const char *path, size_t *size)
{
    FILE *file = path ? fopen(path, "rb") : NULL;
    if (file && *size == 0 && fseek(file, 0, SEEK_END) == 0) {
        *size = (size_t)ftell(file);
        rewind(file);
    }
    char *bytes = calloc(*size + 1, 1);
    if (!bytes || (path && (!file || fread(bytes, 1, *size, file) != *size))) {
        fprintf(stderr, "can't read %s\n", path ? path : "zeros");
        exit(2);
    }
    if (file)
        fclose(file);
    return bytes;
}

/* Takes the device that DEVICE names, else the recorded one, else the first. */
void open_device(const char *recorded, const char *recorded_driver)
{
    cl_platform_id platforms[16];
    cl_device_id devices[16];
    cl_uint platform_count = 0, count;
    char name[512], driver[512];
    int index = 0, best = -1;
    CALL(clGetPlatformIDs, 16, platforms, &platform_count);
    for (cl_uint p = 0; p < platform_count && p < 16; p++) {
        if (clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, 16, devices, &count) != CL_SUCCESS)
            continue;
        for (cl_uint d = 0; d < count && d < 16; d++, index++) {
            CALL(clGetDeviceInfo, devices[d], CL_DEVICE_NAME, sizeof name, name, NULL);
            CALL(clGetDeviceInfo, devices[d], CL_DRIVER_VERSION, sizeof driver, driver, NULL);
            int score = !!strstr(name, recorded) + !!strstr(driver, recorded_driver);
            if (getenv("DEVICE"))
                score = atoi(getenv("DEVICE")) == index ? 0 : -1;
            if (score > best)
                best = score, device = devices[d];
        }
    }
    check(device ? CL_SUCCESS : CL_DEVICE_NOT_FOUND, "finding a device");
    CALL(clGetDeviceInfo, device, CL_DEVICE_NAME, sizeof name, name, NULL);
    CALL(clGetDeviceInfo, device, CL_DRIVER_VERSION, sizeof driver, driver, NULL);
    printf("recorded on %s, driver %s\n", recorded, recorded_driver);
    printf("running on  %s, driver %s\n", name, driver);
    fflush(stdout);
    context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status, "clCreateContext");
    queue = clCreateCommandQueue(context, device, 0, &status);
    check(status, "clCreateCommandQueue");
}

static void build(const char *options)
{
    check(status, "creating the program");
    cl_int result = clBuildProgram(program, 1, &device, options, NULL, NULL);
    if (result != CL_SUCCESS) {
        size_t size = 0;
        CALL(clGetProgramBuildInfo, program, device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
        char *log = load(NULL, &size);
        CALL(clGetProgramBuildInfo, program, device, CL_PROGRAM_BUILD_LOG, size, log, NULL);
        printf("clBuildProgram failed with %d:\n%s\n", result, log);
        exit(1);
    }
}

void build_source(const char *path, const char *options)
{
    size_t size = 0;
    const char *text = load(path, &size);
    program = clCreateProgramWithSource(context, 1, &text, &size, &status);
    build(options);
}

void build_binary(const char *path, const char *options)
{
    size_t size = 0;
    const unsigned char *bytes = (unsigned char *)load(path, &size);
    program = clCreateProgramWithBinary(context, 1, &device, &size, &bytes, NULL, &status);
    build(options);
}

void build_il(const char *path, const char *options)
{
    size_t size = 0;
    const char *bytes = load(path, &size);
    program = clCreateProgramWithIL(context, bytes, size, &status);
    build(options);
}

static Memory *made(cl_mem handle, const char *what)
{
    size_t size = sizeof(Memory);
    Memory *memory = (Memory *)load(NULL, &size);
    check(status, what);
    memory->handle = handle;
    return memory;
}

Memory *buffer(cl_mem_flags access, size_t size, const char *path)
{
    access |= CL_MEM_COPY_HOST_PTR;
    return made(clCreateBuffer(context, access, size, load(path, &size), &status), "clCreateBuffer");
}

Memory *sub_buffer(cl_mem_flags access, Memory *parent, size_t offset, size_t size)
{
    if (parent->shared) {
        cl_mem over =
            clCreateBuffer(context, access | CL_MEM_USE_HOST_PTR, size, parent->shared + offset, &status);
        return made(over, "clCreateBuffer");
    }
    cl_buffer_region region = {offset, size};
    cl_mem part =
        clCreateSubBuffer(parent->handle, access, CL_BUFFER_CREATE_TYPE_REGION, &region, &status);
    return made(part, "clCreateSubBuffer");
}

Memory *allocation(size_t size, const char *path)
{
    char *shared = clSVMAlloc(context, CL_MEM_READ_WRITE, size, 0);
    status = shared ? CL_SUCCESS : CL_MEM_OBJECT_ALLOCATION_FAILURE;
    Memory *memory = made(NULL, "clSVMAlloc");
    CALL(clEnqueueSVMMemcpy, queue, CL_TRUE, shared, load(path, &size), size, 0, NULL, NULL);
    memory->shared = shared;
    return memory;
}

Memory *image(cl_mem_flags access, cl_uint type, cl_uint order, cl_uint channel_type,
              const size_t *extent, size_t row_pitch, size_t size, Memory *parent, const char *path)
{
    cl_image_format format = {order, channel_type};
    cl_image_desc shape = {.image_type = type, .image_width = extent[0]};
    shape.image_height = extent[1];
    shape.image_depth = extent[2];
    shape.image_array_size = type == CL_MEM_OBJECT_IMAGE1D_ARRAY ? extent[1] : extent[2];
    shape.image_row_pitch = parent && type == CL_MEM_OBJECT_IMAGE2D ? row_pitch : 0;
    shape.buffer = parent ? parent->handle : NULL;
    char *bytes = parent ? NULL : load(path, &size);
    access |= parent ? 0 : CL_MEM_COPY_HOST_PTR;
    Memory *memory = made(clCreateImage(context, access, &format, &shape, bytes, &status), "clCreateImage");
    memcpy(memory->extent, extent, sizeof memory->extent);
    return memory;
}

void use_kernel(const char *name)
{
    kernel = clCreateKernel(program, name, &status);
    check(status, "clCreateKernel");
}

/* With no bytes, it is the size of local memory. */
void set_value(cl_uint index, size_t size, const void *bytes)
{
    CALL(clSetKernelArg, kernel, index, size, bytes);
}

void set_memory(cl_uint index, Memory *memory, size_t offset)
{
    if (memory->shared)
        CALL(clSetKernelArgSVMPointer, kernel, index, memory->shared + offset);
    else
        set_value(index, sizeof(cl_mem), &memory->handle);
}

void set_sampler(cl_uint index, cl_bool normalized, cl_uint addressing, cl_uint filter)
{
    cl_sampler sampler = clCreateSampler(context, normalized, addressing, filter, &status);
    check(status, "clCreateSampler");
    set_value(index, sizeof sampler, &sampler);
}

void launch(cl_uint dimensions, const size_t *offset, const size_t *global, const size_t *local)
{
    CALL(clEnqueueNDRangeKernel, queue, kernel, dimensions, offset, global, local, 0, NULL, NULL);
    CALL(clFinish, queue);
}

static double number(const char *bytes, char kind, size_t size)
{
    union { float f; double d; int32_t i; int64_t l; } value = {.l = 0};
    memcpy(&value, bytes, size);
    if (kind == 'f' && size > 2)
        return size == 4 ? value.f : value.d;
    return size == 4 ? value.i : (double)value.l;
}

/* Compares `memory` with a file, as whole numbers ('i') or floats ('f') of `width` bytes. */
void expect(const char *name, Memory *memory, char kind, size_t width, size_t size, const char *path)
{
    char *expected = load(path, &size), *found = load(NULL, &size);
    size_t origin[3] = {0}, count = 0;
    double tolerance = getenv("TOLERANCE") && kind == 'f' ? atof(getenv("TOLERANCE")) : -1;
    if (memory->shared)
        CALL(clEnqueueSVMMemcpy, queue, CL_TRUE, found, memory->shared, size, 0, NULL, NULL);
    else if (memory->extent[0])
        CALL(clEnqueueReadImage, queue, memory->handle, CL_TRUE, origin, memory->extent, 0, 0, found,
             0, NULL, NULL);
    else
        CALL(clEnqueueReadBuffer, queue, memory->handle, CL_TRUE, 0, size, found, 0, NULL, NULL);
    for (size_t at = 0; at < size; at += width) {
        size_t part = size - at < width ? size - at : width;
        double was = number(expected + at, kind, part), is = number(found + at, kind, part);
        if (memcmp(expected + at, found + at, part) == 0 || (isnan(was) && isnan(is)))
            continue;
        if (isfinite(was) && fabs(is - was) <= tolerance * fmax(1, fabs(was)))
            continue;
        if (count++ < 5)
            printf("%s: number %zu is %.10g, and was %.10g\n", name, at / width, is, was);
    }
    printf("%s: %zu of %zu numbers differ\n", name, count, (size + width - 1) / width);
    differences += count > 0;
}

int main(void)
{
    /* THE RECORDED CALLS */
    puts(differences ? "The results differ from the recorded ones." : "No difference.");
    return differences > 0;
}
