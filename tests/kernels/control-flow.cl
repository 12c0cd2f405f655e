// range: 8 / 4
// arg: zeros(8, int32)
#define SWAP(a, b) do { int t_ = a; a = b; b = t_; } while (0)
#define LARGER(a, b) ({ __typeof__(a) a_ = (a), b_ = (b); a_ > b_ ? a_ : b_; })

int later(int n);

int collatz(int n)
{
    int steps = 0;
again:
    if (n == 1) //? 5 #3 n => 10 //? 5 #3 steps => 2
        goto done;
    n = n & 1 ? 3 * n + 1 : n / 2;
    steps++;
    goto again;
done:
    return steps; //? 5 steps => 8
}

__kernel void test(__global int *out)
{
    int i = get_global_id(0), total = 0, unset;
    switch (i % 4) { //? 1 unset => null
    case 0:
        total += 1;
    case 1: {
        int extra = 10;
        total += extra; //? 0 total => 1 //? 1 total => 0
        break;
    }
    default:
        total = -1;
    }
#pragma unroll
    for (int k = 0, j = 9; k < 5; k++, j--) {
        if (k == 1)
            continue;
        int fresh;
        if (k == 3) //? 2 #2 fresh => null //? 2 #3 j => 6
            break;
        fresh = k + j;
        total += fresh;
    }
    int a = i, b = 7;
    do
        SWAP(a, b);
    while (a > b); //? 2 #1 a => 7 //? 2 #2 a => 2
    {
        int a = 100;
        total += a; //? 2 a => 100 //? 2 total => 17
    }
    total += LARGER(a, b) + collatz(i + 1) + later(a); //? 2 a => 2
    out[i] = total; //? 2 total => 135
}

int later(int n)
{
    for (;;)
        if (n++ > 2)
            return n;
}
