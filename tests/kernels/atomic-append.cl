// range: 64 / 4
// arg: zeros(80, int32)
// outcome: identical or nondeterministic
__kernel void test(__global int *out)
{
    int slot = atomic_inc(out);
    out[16 + slot] = get_global_id(0); //? 1 slot < 64 => 1
}
