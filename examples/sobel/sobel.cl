/* A Sobel edge filter with a bug: bright edges come out dark. */

/* Three neighbours in a line, the middle one counted twice. */
int weigh(uchar first, uchar middle, uchar last)
{
    uchar sum = first + 2 * middle + last;
    return sum;
}

__kernel void sobel(__global const uchar *in, __global uchar *out, int width, int height)
{
    int x = get_global_id(0);
    int y = get_global_id(1);
    if (x == 0 || y == 0 || x == width - 1 || y == height - 1) {
        out[y * width + x] = 0;
        return;
    }
    __global const uchar *above = in + (y - 1) * width + x;
    __global const uchar *here = above + width;
    __global const uchar *below = here + width;
    int left = weigh(above[-1], here[-1], below[-1]);
    int top = weigh(above[-1], above[0], above[1]);
    int right = weigh(above[1], here[1], below[1]);
    int bottom = weigh(below[-1], below[0], below[1]);
    int edge = abs(right - left) + abs(bottom - top);
    out[y * width + x] = min(edge, 255);
}
