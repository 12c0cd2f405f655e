// range: 4096 / auto
// arg: zeros(4096, int32)
// options: -D TWICE(x)=(2*(x)) -DNAME=test -cl-std=CL1.1 -Werror
/* A Latin-1 comment: größe. The other kernel needs a function that clang does not have. */
#if defined(__IMAGE_SUPPORT__) && __OPENCL_VERSION__ >= 120 && FLT_MANT_DIG == 24 && !defined(cl_made_up)
#define DEVICE 1
#else
#define DEVICE 2
#endif
#ifndef M_PI_F
#define M_PI_F 3.0f
#endif
#if 0
#include "absent.h"
#endif
#line 900 "elsewhere.cl"
__kernel void other(__global float *out)
{
    out[0] = _cl_sqrt(out[1]);
}

__kernel void NAME(__global int *out)
{
    int device = DEVICE;
    float pi = M_PI_F;
    int value = TWICE(
        device + 1);
    out[get_global_id(0)] = value + pi; //? 4095 device => 1 //? 4095 pi > 3.14f => 1 //? 4095 value => 4
}
