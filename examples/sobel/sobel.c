/* sobel KERNEL_FILE
 *
 * Filters a bright rectangle on a dark ground, and checks the result on the host. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

enum { WIDTH = 160, HEIGHT = 96 };

static unsigned char in[HEIGHT][WIDTH], out[HEIGHT][WIDTH];

static void check(cl_int status, const char *what)
{
    if (status != CL_SUCCESS) {
        fprintf(stderr, "%s failed with OpenCL error %d\n", what, status);
        exit(2);
    }
}

static cl_device_id first_device(void)
{
    cl_platform_id platforms[16];
    cl_uint count;
    cl_device_id device;
    check(clGetPlatformIDs(16, platforms, &count), "finding a platform");
    for (cl_uint at = 0; at < count && at < 16; at++)
        if (clGetDeviceIDs(platforms[at], CL_DEVICE_TYPE_ALL, 1, &device, NULL) == CL_SUCCESS)
            return device;
    check(CL_DEVICE_NOT_FOUND, "finding a device");
    return NULL;
}

static void filter(const char *source)
{
    cl_int status, width = WIDTH, height = HEIGHT;
    cl_device_id device = first_device();
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status, "creating a context");
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, &status);
    check(status, "creating a queue");
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
    check(clBuildProgram(program, 1, &device, "", NULL, NULL), "building the kernel");
    cl_kernel kernel = clCreateKernel(program, "sobel", &status);
    check(status, "creating the kernel");
    cl_mem input = clCreateBuffer(context, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, sizeof in, in, &status);
    cl_mem output = clCreateBuffer(context, CL_MEM_WRITE_ONLY, sizeof out, NULL, &status);
    clSetKernelArg(kernel, 0, sizeof input, &input);
    clSetKernelArg(kernel, 1, sizeof output, &output);
    clSetKernelArg(kernel, 2, sizeof width, &width);
    clSetKernelArg(kernel, 3, sizeof height, &height);
    size_t global[2] = {WIDTH, HEIGHT}, local[2] = {16, 8};
    check(clEnqueueNDRangeKernel(queue, kernel, 2, NULL, global, local, 0, NULL, NULL), "running the kernel");
    check(clEnqueueReadBuffer(queue, output, CL_TRUE, 0, sizeof out, out, 0, NULL, NULL), "reading the result");
    clReleaseMemObject(output);
    clReleaseMemObject(input);
    clReleaseKernel(kernel);
    clReleaseProgram(program);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
}

static int expected(int x, int y)
{
    int across = 0, down = 0;
    for (int d = -1; d <= 1; d++) {
        across += (d ? 1 : 2) * (in[y + d][x + 1] - in[y + d][x - 1]);
        down += (d ? 1 : 2) * (in[y + 1][x + d] - in[y - 1][x + d]);
    }
    int edge = abs(across) + abs(down);
    return edge > 255 ? 255 : edge;
}

int main(int argc, char **argv)
{
    static char source[1 << 16];
    FILE *file = argc == 2 ? fopen(argv[1], "rb") : NULL;
    if (!file || !fread(source, 1, sizeof source - 1, file)) {
        fprintf(stderr, "usage: sobel KERNEL_FILE\n");
        return 2;
    }
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++)
            in[y][x] = x > 100 && x < 140 && y > 37 && y < 70 ? 220 : 20;
    filter(source);
    for (int y = 1; y < HEIGHT - 1; y++)
        for (int x = 1; x < WIDTH - 1; x++)
            if (out[y][x] != expected(x, y)) {
                printf("pixel %d,%d is %d, and should be %d\n", x, y, out[y][x], expected(x, y));
                return 1;
            }
    puts("every pixel is right");
    return 0;
}
