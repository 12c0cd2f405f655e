// range: 4 / 4
// options: -cl-std=CL2.0
// arg: arange(10, 14, dtype=int32)
// arg: zeros(4, int32)

__kernel void test(__global atomic_int *cells, __global int *out)
{
    int i = get_global_id(0), expected = 5;
    bool first = atomic_compare_exchange_strong(cells + i, &expected, 70);
    int seen = expected; //? 2 expected => 12 //? 2 (int)first => 0 //? 2 cells[2] => 12
    while (!atomic_compare_exchange_weak_explicit(cells + i, &expected, 2 * expected, memory_order_relaxed, memory_order_relaxed))
        ;
    bool last = atomic_compare_exchange_strong(cells + i, out + i, 1); //? 2 cells[2] => 24 //? 2 expected => 12
    out[i] += seen + last; //? 2 out[2] => 24
}
