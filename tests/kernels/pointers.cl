// range: 4 / 2
// arg: arange(16, dtype=int32) * 10
// arg: buffers[0]
// arg: zeros(4, int32)
// arg: None
typedef __global int *cursor;
typedef struct { cursor at; int *counter; int step; } Walker;

__constant int weights[3] = {3, 5, 7};

cursor pick(cursor a, cursor b, int second)
{
    return second ? b : a;
}

void advance(Walker *w)
{
    w->at += w->step;
    (*w->counter)++; //? 1 w->at => {"offset": 24} //? 1 *w->counter => 0
}

void redirect(cursor *p, cursor to)
{
    *p = to;
}

__kernel void test(cursor data, cursor same, cursor out, cursor nothing)
{
    int i = get_global_id(0), moves = 0;
    int grid[2][3] = {{1, 2, 3}, {4}};
    int (*row)[3] = &grid[1];
    (*row)[i % 3] += weights[i % 3]; //? 1 grid => [[1, 2, 3], [4, 0, 0]] //? 1 weights => [3, 5, 7]
    Walker w = {data + 4 * i, &moves, 2}; //? 1 *row => [4, 5, 0] //? 1 row - grid => 1
    advance(&w); //? 1 *w.at => 40 //? 1 w.counter == &moves => 1
    same[4 * i + 2] = -1; //? 1 moves => 1 //? 1 *w.at => 60
    cursor both[2] = {data, out}; //? 1 data[6] => -1 //? 1 same == data => 1
    cursor p = pick(both[0], both[1], 1) + i; //? 1 both[1] => {"object": "out", "offset": 0}
    cursor q = 0;
    if (!nothing) //? 1 q => 0 //? 1 p - out => 1 //? 1 nothing == NULL => 1
        redirect(&q, w.at);
    *p = *q + ((__global char *)data)[16 * i] + grid[1][1]; //? 1 *q => -1
    return; //? 1 out[i] => 44 //? 1 ((__global short *)data)[8]@2 => [40, 0] //? 1 data[16] => null
}
