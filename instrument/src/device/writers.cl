/* The back end that finds the work-items which write some bytes. */

#define CLRW_STATE uint has_written;

/* HOOKS */

CLRW_FUNCTION void clrw_on_begin(CLRW_C)
{
    clrw_c->has_written = 0;
}

CLRW_FUNCTION void clrw_on_store(CLRW_C, clrw_object object, ulong offset, ulong size)
{
    __global uint *span = clrw_c->control + CLRW_AT_OWN + 1 + 2 * CLRW_LISTED + 4 * CLRW_ID(object);
    clrw_c->has_written |= offset < clrw_read_long(span + 2) && clrw_read_long(span) < offset + size;
}

CLRW_FUNCTION void clrw_end(CLRW_C)
{
    __global uint *own = clrw_c->control + CLRW_AT_OWN;
    clrw_finish(clrw_c);
    uint place = clrw_c->has_written ? atomic_inc(own) : CLRW_LISTED;
    if (place < CLRW_LISTED) {
        own[1 + 2 * place] = clrw_item();
        own[2 + 2 * place] = clrw_item() >> 32;
    }
}
