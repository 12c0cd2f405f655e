/* The back end that keeps a digest of the branches that work-items take. Neighbours share a word. */

#define CLRW_STATE uint path;

/* HOOKS */

#undef CLRW_BRANCH
#define CLRW_BRANCH(site, condition) clrw_branch(clrw_c, !!(condition))

CLRW_FUNCTION int clrw_branch(CLRW_C, int taken)
{
    clrw_c->path = (clrw_c->path ^ clrw_c->path >> 15) * 0x2c1b3c6dU + taken + 1;
    return taken;
}

CLRW_FUNCTION void clrw_on_begin(CLRW_C)
{
    clrw_c->path = clrw_item();
}

CLRW_FUNCTION void clrw_on_store(CLRW_C, clrw_object object, ulong offset, ulong size) {}

CLRW_FUNCTION void clrw_end(CLRW_C)
{
    __global uint *own = clrw_c->control + CLRW_AT_OWN;
    clrw_finish(clrw_c);
    atomic_add(own + 1 + (clrw_item() >> own[0]), clrw_c->path);
}
