

/* Copies a program's variables in global memory out of it, or into it. */

#define CLRW_COPY(variable, start, size)                                            \
    for (size_t clrw_at = 0; clrw_at < size; clrw_at++) {                           \
        __global uchar *clrw_own = (__global uchar *)&variable + clrw_at;           \
        __global uchar *clrw_kept = clrw_bytes + start + clrw_at;                   \
        *(clrw_out ? clrw_kept : clrw_own) = *(clrw_out ? clrw_own : clrw_kept);    \
    }

__kernel void clrw_statics(__global uchar *clrw_bytes, int clrw_out)
{
/* COPIES */
}
