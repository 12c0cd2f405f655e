/* Moves a pipe's packets to a buffer and back. PACKET and HEAD are sizes in bytes. */

typedef struct {
    uchar bytes[PACKET];
} packet;

__kernel void drain(__read_only pipe packet from, __global ulong *count, ulong most)
{
    __global packet *packets = (__global packet *)((__global uchar *)count + HEAD);
    /* On Intel's runtime, a read from an empty pipe makes later ones fail. */
    *count = min((ulong)get_pipe_num_packets(from), most);
    for (ulong at = 0; at < *count; at++) {
        packet own;
        read_pipe(from, &own);
        packets[at] = own;
    }
}

__kernel void refill(__write_only pipe packet to, __global ulong *count, ulong most)
{
    __global packet *packets = (__global packet *)((__global uchar *)count + HEAD);
    for (ulong at = 0; at < min(*count, most); at++) {
        packet own = packets[at];
        write_pipe(to, &own);
    }
}
