// range: 16 / 8
// arg: zeros(16, int32)
// arg: zeros(16, int32)
void sync(cl_mem_fence_flags flags)
{
    barrier(flags);
}

__kernel void test(__global int *counts, __global int *out)
{
    __local int fenced[8], unfenced[8];
    int l = get_local_id(0), sum = 0, guess;
    fenced[l] = l;
    sync(CLK_LOCAL_MEM_FENCE);
    unfenced[l] = fenced[7 - l];
    sync(CLK_GLOBAL_MEM_FENCE);
    sum += unfenced[7 - l]; //! data-race 15

    // Only the load that starts the loop is a guess.
    atomic_inc(counts + 1);
    sum += counts[1]; //! data-race 20
    do {
        guess = counts[0];
    } while (atomic_cmpxchg(counts, guess, guess + 1) != guess);
    out[get_global_id(0)] = sum;
}
