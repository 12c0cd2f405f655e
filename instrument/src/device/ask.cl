/* Asks the device for the work-group size that it picks, and for the text of some macros. The
 * instrumenter puts a line for each macro that is defined into the string below. */

#define CLRW_SPELL_(...) #__VA_ARGS__
#define CLRW_SPELL(...) CLRW_SPELL_(__VA_ARGS__)

__constant char clrw_answers[] = ""
/* ANSWERS */
    ;

__kernel void clrw_ask(__global uint *sizes, __global char *text, uint room)
{
    for (uint d = 0; d < 3; d++)
        if (get_global_id(d) != get_global_offset(d))
            return;
    for (uint d = 0; d < 3; d++)
        sizes[d] = get_local_size(d);
    for (uint at = 0; at < room && clrw_answers[at]; at++)
        text[at] = clrw_answers[at];
}
