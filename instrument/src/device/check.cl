/* The back end that checks every work-item: its state, and how it notes what it finds. tags.cl and
 * shadow.cl follow it. The instrumenter defines the CLRW_OWN_*, CLRW_RECORD_* and CLRW_OBJECT_*
 * positions, the kinds of finding, CLRW_WORDS for a work-item's private shadow, and CLRW_LOCALS. */

/* What only the cold functions touch. It is apart from the context, which can then stay in registers. */
typedef struct {
    __global uint *control;
    uint item, group, member;
    /* The barriers so far, and how many there had been at the last that fenced global and local memory. */
    uint barriers, fenced[2];
    /* Where the shadow of the group's local memory starts. */
    uint locals;
    /* Whether the group has parted at a barrier. Races and undefined values then only follow from that. */
    uint is_parted;
    /* The findings that this work-item is counted in. */
    uint noted, notes[16];
    /* Statements that have used an undefined value or made a NaN, each with the first such step. */
    uint origins, origin[8], origin_step[8];
    uint shadow[CLRW_WORDS];
} clrw_checker;

#define CLRW_K __private clrw_checker *clrw_k
#define CLRW_STATE CLRW_K; uint steps, is_excused; ulong result;

/* HOOKS */

#define CLRW_COLD CLRW_STATIC __attribute__((noinline))
#define CLRW_OWN(name) clrw_k->control[CLRW_AT_OWN + CLRW_OWN_##name]
/* The arguments that every cold function starts with. */
#define CLRW_NOW clrw_c->clrw_k, clrw_c->steps - 1

#undef CLRW_STEP
#undef CLRW_RESUME
#define CLRW_STEP(site) (void)clrw_c->steps++
#define CLRW_RESUME CLRW_STEP

/* Counts the work-item in a finding. Returns a record to complete if it is the least one so far.
 * One that `is_vague` does not know its own step, and ranks last. */
CLRW_COLD __global uint *clrw_note(CLRW_K, uint step, uint statement, uint kind, uint is_vague)
{
    uint slot = statement * CLRW_KINDS + kind;
    for (uint at = 0; at < clrw_k->noted; at++) {
        if (clrw_k->notes[at] == slot)
            return 0;
    }
    volatile __global uint *tally = clrw_k->control + CLRW_OWN(TALLIES) + 2 * slot;
    if (clrw_k->noted < 16)
        clrw_k->notes[clrw_k->noted++] = slot;
    else if (tally[0])
        return 0;
    uint rank = ~(min(clrw_k->item, 0x7ffffffeU) | is_vague << 31);
    uint is_first = atomic_inc(tally) == 0, is_least = atomic_max(tally + 1, rank) < rank;
    if (!is_first && clrw_k->item != CLRW_OWN(FOCUS) && !(is_least && CLRW_OWN(USED) < CLRW_MOST_RECORDS / 2))
        return 0;
    uint place = atomic_inc(&CLRW_OWN(USED));
    if (place >= CLRW_MOST_RECORDS)
        return 0;
    __global uint *record = clrw_k->control + CLRW_OWN(RECORDS) + CLRW_RECORD_WORDS * place;
    for (uint at = 0; at < CLRW_RECORD_WORDS; at++)
        record[at] = 0;
    record[CLRW_RECORD_SLOT] = slot;
    record[CLRW_RECORD_RANK] = rank;
    record[CLRW_RECORD_ITEM] = clrw_k->item;
    record[CLRW_RECORD_STEP] = step;
    return record;
}

CLRW_COLD __global uint *clrw_note_site(CLRW_K, uint step, uint kind, uint site, uint object, ulong offset, uint detail)
{
    __global uint *record = clrw_note(clrw_k, step, clrw_k->control[CLRW_OWN(STATEMENTS) + site], kind, 0);
    if (record) {
        record[CLRW_RECORD_SITE] = site;
        record[CLRW_RECORD_OBJECT] = object;
        record[CLRW_RECORD_OFFSET] = offset;
        record[CLRW_RECORD_OFFSET + 1] = offset >> 32;
        record[CLRW_RECORD_DETAIL] = detail;
    }
    return record;
}

CLRW_FUNCTION void clrw_on_begin(CLRW_C)
{
    clrw_c->steps = clrw_c->is_excused = 0;
    clrw_c->result = 0;
}

CLRW_FUNCTION void clrw_on_store(CLRW_C, clrw_object object, ulong offset, ulong size) {}

CLRW_FUNCTION void clrw_on_fault(CLRW_C, uint site, uint object, ulong offset)
{
    if (!clrw_c->is_excused)
        clrw_note_site(CLRW_NOW, CLRW_OUT_OF_BOUNDS, site, object, offset, 0);
}

CLRW_FUNCTION void clrw_on_barrier(CLRW_C, uint site, uint diverged)
{
    if (diverged && !clrw_c->clrw_k->is_parted)
        clrw_note_site(CLRW_NOW, CLRW_DIVERGENCE, site, 0, 0, 0);
}

/* Every work-item, active or not, does this after each barrier. */
#define CLRW_FENCED(flags) clrw_fenced(clrw_c->clrw_k, clrw_anyone(clrw_c, 1), clrw_anyone(clrw_c, 0), flags)

CLRW_FUNCTION void clrw_fenced(CLRW_K, uint is_reached, uint is_missed, uint flags)
{
    clrw_k->barriers += is_reached;
    clrw_k->is_parted |= is_reached & is_missed;
    if (is_reached && (flags & ~CLK_LOCAL_MEM_FENCE))
        clrw_k->fenced[0] = clrw_k->barriers;
    if (is_reached && (flags & CLK_LOCAL_MEM_FENCE))
        clrw_k->fenced[1] = clrw_k->barriers;
}

/* For a device that makes such an access all the same. */
#define CLRW_NOTE_MISALIGNED(site, object, offset, alignment) \
    (CLRW_IS_ALIGNED(object, offset, alignment) || (clrw_on_fault(clrw_c, site + 1, CLRW_ID(object), offset), 1))

CLRW_FUNCTION void clrw_open(CLRW_C, CLRW_K)
{
    clrw_c->clrw_k = clrw_k;
    clrw_k->control = clrw_c->control;
    clrw_k->item = min(clrw_item(), 0xfffffffeUL);
    clrw_k->group = ((get_group_id(2) * get_num_groups(1) + get_group_id(1)) * get_num_groups(0) + get_group_id(0));
    clrw_k->member = CLRW_MEMBER;
    clrw_k->barriers = clrw_k->fenced[0] = clrw_k->fenced[1] = 0;
    clrw_k->locals = clrw_k->is_parted = clrw_k->noted = clrw_k->origins = 0;
}

#if CLRW_LOCALS

/* Local memory may have no room for its own shadow. So a group borrows one from a pool in global
 * memory for as long as it runs. Groups that hold one never wait for another, so waiting is safe. */
#define CLRW_OPEN                                                                       \
    clrw_checker clrw_checking;                                                         \
    __local uint clrw_borrowed[1];                                                      \
    clrw_open(clrw_c, &clrw_checking);                                                  \
    clrw_borrow(&clrw_checking, (__local uint *)CLRW_HIDDEN(clrw_borrowed));

CLRW_COLD uint clrw_find_free(CLRW_K)
{
    uint place = clrw_k->group % CLRW_OWN(POOL_SIZE);
    while (atomic_xchg(clrw_k->control + CLRW_OWN(POOL_LOCKS) + place, 1))
        place = (place + 1) % CLRW_OWN(POOL_SIZE);
    return place;
}

CLRW_COLD void clrw_clear_locals(CLRW_K, uint first, uint stride)
{
    volatile __global uint *words = clrw_k->control + clrw_k->locals;
    for (uint at = first, granules = CLRW_OWN(LOCAL_GRANULES); at < granules; at += stride) {
        words[2 * at + 1] = 0;
        words[2 * granules + at] = CLRW_NEVER_WRITTEN;
    }
}

CLRW_FUNCTION void clrw_borrow(CLRW_K, volatile __local uint *place)
{
    if (clrw_local_index() == 0)
        *place = clrw_find_free(clrw_k);
    barrier(CLK_LOCAL_MEM_FENCE);
    clrw_k->locals = CLRW_OWN(POOL) + *place * 3 * CLRW_OWN(LOCAL_GRANULES);
    clrw_clear_locals(clrw_k, clrw_local_index(), clrw_local_count());
    barrier(CLK_GLOBAL_MEM_FENCE);
}

CLRW_FUNCTION void clrw_end(CLRW_C)
{
    CLRW_K = clrw_c->clrw_k;
    clrw_finish(clrw_c);
    barrier(CLK_GLOBAL_MEM_FENCE);
    if (clrw_local_index() == 0)
        atomic_xchg(clrw_k->control + CLRW_OWN(POOL_LOCKS) + (clrw_k->locals - CLRW_OWN(POOL)) / 3 / CLRW_OWN(LOCAL_GRANULES), 0);
}

#else
#define CLRW_OPEN clrw_checker clrw_checking; clrw_open(clrw_c, &clrw_checking);
#define clrw_end clrw_finish
#endif
