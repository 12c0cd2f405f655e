/* A stand-in for a driver with cl_khr_gl_sharing: a layer that wraps the real one. Its shared
 * objects are ordinary ones, into which "OpenGL" draws something new before each acquire. */
#include "stand_in.h"

enum { SIDE = 16, N = SIDE * SIDE };

static cl_mem from_buffer(cl_context context, cl_mem_flags flags, cl_GLuint name, cl_int *status)
{
    return below->clCreateBuffer(context, flags, N * sizeof(cl_int), NULL, status);
}

static cl_mem from_texture(cl_context context, cl_mem_flags flags, cl_GLenum target, cl_GLint level, cl_GLuint name, cl_int *status)
{
    cl_image_format format = {CL_R, CL_SIGNED_INT32};
    cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, SIDE, SIDE};
    return below->clCreateImage(context, flags, &format, &shape, NULL, status);
}

static cl_int release(cl_command_queue queue, cl_uint count, const cl_mem *objects, cl_uint waits, const cl_event *list, cl_event *event)
{
    return below->clEnqueueMarkerWithWaitList(queue, waits, list, event);
}

static cl_int acquire(cl_command_queue queue, cl_uint count, const cl_mem *objects, cl_uint waits, const cl_event *list, cl_event *event)
{
    static cl_int frame, drawn[N];
    for (cl_uint at = 0; at < count; at++) {
        cl_mem_object_type type;
        frame++;
        for (int i = 0; i < N; i++)
            drawn[i] = 1000 * frame + i;
        below->clGetMemObjectInfo(objects[at], CL_MEM_TYPE, sizeof type, &type, NULL);
        if (type == CL_MEM_OBJECT_BUFFER)
            below->clEnqueueWriteBuffer(queue, objects[at], CL_TRUE, 0, sizeof drawn, drawn, 0, NULL, NULL);
        else
            below->clEnqueueWriteImage(queue, objects[at], CL_TRUE, (size_t[3]){0}, (size_t[]){SIDE, SIDE, 1}, 0, 0, drawn, 0, NULL, NULL);
    }
    return release(queue, count, objects, waits, list, event);
}

static void fill(cl_icd_dispatch *table)
{
    table->clCreateFromGLBuffer = from_buffer;
    table->clCreateFromGLTexture = from_texture;
    table->clEnqueueAcquireGLObjects = acquire;
    table->clEnqueueReleaseGLObjects = release;
}
