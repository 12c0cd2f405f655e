/* What makes a stand-in a layer. The file that includes this defines `fill`. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>

static const cl_icd_dispatch *below;

/* Puts the stand-in's own functions in the table. */
static void fill(cl_icd_dispatch *table);

cl_int clGetLayerInfo(cl_layer_info name, size_t size, void *value, size_t *size_ret)
{
    if (name != CL_LAYER_API_VERSION)
        return CL_INVALID_VALUE;
    *(cl_layer_api_version *)value = CL_LAYER_API_VERSION_100;
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint slots, const cl_icd_dispatch *target, cl_uint *slots_ret, const cl_icd_dispatch **table_ret)
{
    static cl_icd_dispatch table;
    below = target;
    fill(&table);
    *slots_ret = sizeof table / sizeof(void *);
    *table_ret = &table;
    return CL_SUCCESS;
}
