/* The back end that keeps one expression's values in every work-item. The instrumenter defines
 * their type, CLRW_PROBED, and for it CLRW_LEAST, CLRW_GREATEST and CLRW_HAS_NAN. The CLRW_MARK_*
 * bits are those of `log::mark`. */

#define CLRW_STATE uint marks, was_faulted; ulong saved_fuel;

/* HOOKS */

CLRW_FUNCTION void clrw_on_begin(CLRW_C)
{
    clrw_c->marks = 0;
}

CLRW_FUNCTION void clrw_on_store(CLRW_C, clrw_object object, ulong offset, ulong size) {}

/* The work-item's place among those that this run looks at, and whether it is one of them. */
#define CLRW_PLACE (clrw_item() - clrw_read_long(clrw_c->control + CLRW_AT_OWN))
#define CLRW_IS_WANTED (CLRW_PLACE < clrw_read_long(clrw_c->control + CLRW_AT_OWN + 2))
#define CLRW_ELEMENT(type, array) \
    ((__global type *)((__global uchar *)clrw_c->control + clrw_read_long(clrw_c->control + CLRW_AT_OWN + 4 + 2 * (array))))[CLRW_PLACE]

/* A fault in the expression itself is not the kernel's. Either kind leaves no value to trust. */
#define CLRW_PROBE(condition, value) \
    (clrw_open_probe(clrw_c) && ((condition) && clrw_keep(clrw_c, value), clrw_close_probe(clrw_c)))

CLRW_FUNCTION int clrw_open_probe(CLRW_C)
{
    clrw_c->was_faulted = clrw_c->faulted;
    clrw_c->saved_fuel = clrw_c->fuel;
    return clrw_c->fuel && CLRW_IS_WANTED;
}

CLRW_FUNCTION int clrw_close_probe(CLRW_C)
{
    clrw_c->marks |= CLRW_MARK_REACHED | (clrw_c->faulted ? CLRW_MARK_UNAVAILABLE : 0);
    clrw_c->faulted = clrw_c->was_faulted;
    clrw_c->fuel = clrw_c->saved_fuel;
    return 0;
}

CLRW_FUNCTION int clrw_keep(CLRW_C, CLRW_PROBED value)
{
    if (clrw_c->faulted)
        return 0;
    if (!CLRW_REPEATS || !(clrw_c->marks & CLRW_MARK_MATCHED)) {
        CLRW_ELEMENT(CLRW_PROBED, 1) = value;
        clrw_c->marks |= CLRW_MARK_MATCHED;
        return 0;
    }
    int is_second = !(clrw_c->marks & CLRW_MARK_REPEATED);
    CLRW_ELEMENT(CLRW_PROBED, 2) = CLRW_LEAST(CLRW_ELEMENT(CLRW_PROBED, is_second ? 1 : 2), value);
    CLRW_ELEMENT(CLRW_PROBED, 3) = CLRW_GREATEST(CLRW_ELEMENT(CLRW_PROBED, is_second ? 1 : 3), value);
    clrw_c->marks |= CLRW_MARK_REPEATED | (CLRW_HAS_NAN(value) ? CLRW_MARK_NAN : 0);
    return 0;
}

CLRW_FUNCTION void clrw_end(CLRW_C)
{
    clrw_finish(clrw_c);
    if (CLRW_IS_WANTED)
        CLRW_ELEMENT(uchar, 0) = clrw_c->marks | (clrw_c->fuel ? 0 : CLRW_MARK_UNAVAILABLE);
}
