/* Asks the device for the work-group size that it picks, and for the text of some macros. The
 * instrumenter puts a line for each macro that is defined into the string below. */

#define CLRW_SPELL_(...) #__VA_ARGS__
#define CLRW_SPELL(...) CLRW_SPELL_(__VA_ARGS__)

__constant char clrw_answers[] = ""
/* ANSWERS */
    ;

__kernel void clrw_ask(__global uint *sizes, __global char *text, uint room)
{
    /* No loop over the dimensions: PoCL 7 can't link get_global_offset of a variable. */
    if (get_global_id(0) != get_global_offset(0) || get_global_id(1) != get_global_offset(1)
        || get_global_id(2) != get_global_offset(2))
        return;
    vstore3((uint3)(get_local_size(0), get_local_size(1), get_local_size(2)), 0, sizes);
    for (uint at = 0; at < room && clrw_answers[at]; at++)
        text[at] = clrw_answers[at];
}
