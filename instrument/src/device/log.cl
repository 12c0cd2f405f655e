/* The back end that logs some work-groups. Each of their work-items has a part of the control
 * buffer to itself, for one window of its records. It counts and sums all of them, so the host
 * learns how much room it needs, and whether two runs agree.
 *
 * Without CLRW_PAGED, a window starts at the first record and there is no sum. That keeps the hooks
 * small enough for compilers to make a copy of each loop without them, for the other groups. */

#if CLRW_PAGED
#define CLRW_COUNT ulong
#else
#define CLRW_COUNT uint
#endif

#define CLRW_STATE                                                                      \
    __global uint *log;                                                                 \
    /* Words from the start of the window; before it, this wraps around. */             \
    CLRW_COUNT logged;                                                                  \
    uint room, sum;

/* HOOKS */

/* The group's place in the focus, which it is in if that is less than the count. */
CLRW_FUNCTION ulong clrw_rank(__global const uint *own)
{
    ulong group = ((ulong)get_group_id(2) * get_num_groups(1) + get_group_id(1)) * get_num_groups(0) + get_group_id(0);
    return group - clrw_read_long(own);
}

CLRW_FUNCTION __global uint *clrw_entry(__global uint *own)
{
    return own + 5 + 5 * ((uint)clrw_rank(own) * own[3] + clrw_local_index());
}

CLRW_FUNCTION void clrw_on_begin(CLRW_C)
{
    __global uint *own = clrw_c->control + CLRW_AT_OWN;
    clrw_c->on = clrw_rank(own) < own[2];
    clrw_c->log = clrw_c->control + (clrw_c->on ? clrw_entry(own)[0] : 0);
    clrw_c->room = clrw_c->on ? clrw_entry(own)[1] : 0;
    clrw_c->logged = clrw_c->on ? -clrw_read_long(clrw_entry(own) + 2) : 0;
    clrw_c->sum = 0;
}

/* Whether it leaves at once, in a run of the focus alone. */
#define CLRW_IS_SPARED (!clrw_c->on && clrw_c->control[CLRW_AT_OWN + 4])

CLRW_FUNCTION void clrw_end(CLRW_C)
{
    __global uint *own = clrw_c->control + CLRW_AT_OWN;
    clrw_finish(clrw_c);
    if (clrw_rank(own) < own[2]) {
        __global uint *entry = clrw_entry(own);
        ulong count = clrw_c->logged + clrw_read_long(entry + 2);
        entry[2] = count;
        entry[3] = count >> 32;
        entry[4] = clrw_c->sum;
    }
}

/* Where the next `count` words go. There is slack after each part for the longest single write. */
CLRW_FUNCTION __global uint *clrw_take(CLRW_C, uint count, uint digest)
{
    __global uint *words = clrw_c->log + min(clrw_c->logged, (CLRW_COUNT)clrw_c->room);
#if CLRW_PAGED
    clrw_c->logged += count;
    clrw_c->sum = clrw_c->sum * 33 + digest;
#else
    clrw_c->logged = min(clrw_c->logged, 0xffff0000U) + count;
#endif
    return words;
}

#define CLRW_PUT_0(value, words)
#define CLRW_PUT_1(value, words) *(words) = value
#define CLRW_PUT_2(value, words) vstore2(value, 0, words)
#define CLRW_PUT_4(value, words) vstore4(value, 0, words)
#define CLRW_PUT_8(value, words) vstore8(value, 0, words)
#define CLRW_PUT_16(value, words) vstore16(value, 0, words)

#define CLRW_RECORDS(N, type)                                                           \
    CLRW_FUNCTION void clrw_record_##N(CLRW_C, uint first, type value)                  \
    {                                                                                   \
        if (clrw_c->on) {                                                               \
            __global uint *words = clrw_take(clrw_c, 1 + N, first + CLRW_FOLD_##N(value));\
            words[0] = first;                                                           \
            CLRW_PUT_##N(value, words + 1);                                             \
        }                                                                               \
    }                                                                                   \
    CLRW_FUNCTION void clrw_access_##N(CLRW_C, uint first, ulong offset, type value)    \
    {                                                                                   \
        if (clrw_c->on) {                                                               \
            uint digest = first + (uint)offset * 3 + CLRW_FOLD_##N(value);              \
            __global uint *words = clrw_take(clrw_c, 1 + CLRW_OFFSET_WORDS + N, digest);\
            words[0] = first;                                                           \
            words[CLRW_OFFSET_WORDS] = offset >> 32;                                    \
            words[1] = offset;                                                          \
            CLRW_PUT_##N(value, words + 1 + CLRW_OFFSET_WORDS);                         \
        }                                                                               \
    }                                                                                   \
    CLRW_FUNCTION void clrw_more_##N(CLRW_C, type value)                                \
    {                                                                                   \
        if (clrw_c->on) {                                                               \
            __global uint *words = clrw_take(clrw_c, N, CLRW_FOLD_##N(value));          \
            CLRW_PUT_##N(value, words);                                                 \
        }                                                                               \
    }
CLRW_RECORDS(0, uint)
CLRW_RECORDS(1, uint)
CLRW_RECORDS(2, uint2)
CLRW_RECORDS(4, uint4)
CLRW_RECORDS(8, uint8)
CLRW_RECORDS(16, uint16)

/* These are not summed, since padding and raw addresses differ between runs. */
#define CLRW_BYTES_FROM(name, space)                                                    \
    CLRW_STATIC void name(CLRW_C, space const uchar *bytes, uint size)                  \
    {                                                                                   \
        for (uint at = 0; clrw_c->on && at < size; at += 4) {                           \
            uint word = 0;                                                              \
            for (uint byte = 0; byte < 4 && at + byte < size; byte++)                   \
                word |= (uint)bytes[at + byte] << 8 * byte;                             \
            *clrw_take(clrw_c, 1, 0) = word;                                            \
        }                                                                               \
    }
CLRW_BYTES_FROM(clrw_private_bytes, __private)
CLRW_BYTES_FROM(clrw_constant_bytes, __constant)

/* Rewrites the raw address that starts `back` bytes before the end of the log. */
CLRW_STATIC void clrw_mend_pointer(CLRW_C, uint back, uint space)
{
    if (!clrw_c->on || clrw_c->logged > clrw_c->room || 4 * clrw_c->logged < back)
        return;
    __global uchar *bytes = (__global uchar *)(clrw_c->log + clrw_c->logged) - back;
    ulong bits = 0;
    for (uint at = 0; at < sizeof(size_t); at++)
        bits |= (ulong)bytes[at] << 8 * at;
    bits = clrw_pointer(clrw_c, CLRW_UNKNOWN, bits, space);
    for (uint at = 0; at < sizeof(size_t); at++)
        bytes[at] = bits >> 8 * at;
}

#define CLRW_FIRST(site, tag) ((site) | (uint)(tag) << CLRW_SITE_BITS)

CLRW_FUNCTION int clrw_branch(CLRW_C, uint site, int taken)
{
    clrw_record_0(clrw_c, CLRW_FIRST(site, taken), 0);
    return taken;
}

CLRW_FUNCTION void clrw_on_store(CLRW_C, clrw_object object, ulong offset, ulong size) {}

CLRW_FUNCTION void clrw_on_fault(CLRW_C, uint site, uint object, ulong offset)
{
    clrw_record_2(clrw_c, CLRW_FIRST(site, object), (uint2)((uint)offset, (uint)(offset >> 32)));
}

CLRW_FUNCTION void clrw_on_halt(CLRW_C, uint site)
{
    clrw_record_0(clrw_c, site, 0);
    clrw_c->on = 0;
}

CLRW_FUNCTION void clrw_on_barrier(CLRW_C, uint site, uint diverged)
{
    clrw_record_1(clrw_c, CLRW_FIRST(site, diverged), clrw_c->interval);
}

/* ---- The hooks that the rewriter emits ----
 *
 * A value is its number of words N and those words. One that is too long for that, or is a struct
 * or array, has N = 0 and follows through CLRW_BYTES. */

#define CLRW_STEP(site) clrw_record_0(clrw_c, site, 0)
#define CLRW_ENTER(site) clrw_record_0(clrw_c, site, 0)
#define CLRW_RESUME(site) clrw_record_0(clrw_c, site, 0)
#define CLRW_DECLARE(site) clrw_record_0(clrw_c, site, 0)
#define CLRW_BRANCH(site, condition) clrw_branch(clrw_c, site, !!(condition))
#define CLRW_RETURN(site, N, value) clrw_record_##N(clrw_c, site, value)
#define CLRW_WRITE(site, N, value) clrw_record_##N(clrw_c, site, value)
#define CLRW_STORE(site, object, offset, N, value) clrw_access_##N(clrw_c, CLRW_FIRST(site, CLRW_ID(object)), offset, value)
#define CLRW_LOAD CLRW_STORE
#define CLRW_ATOMIC(site, object, offset, N, old, new) (CLRW_STORE(site, object, offset, N, old), clrw_more_##N(clrw_c, new))
#define CLRW_PIXEL(site, image, M, at, N, value) \
    (clrw_record_##M(clrw_c, CLRW_FIRST(site, CLRW_ID(image)), at), clrw_more_##N(clrw_c, value))
#define CLRW_BYTES(value) clrw_private_bytes(clrw_c, (__private const uchar *)&(value), sizeof(value))
#define CLRW_POINTER_IN_BYTES(back, space) clrw_mend_pointer(clrw_c, back, space)
#define CLRW_CLOBBER(site, object, offset, size) clrw_clobber(clrw_c, site, object, offset, size)
#define CLRW_INITIAL(site, constant)                                                    \
    if (clrw_local_index() == 0) {                                                      \
        clrw_record_0(clrw_c, site, 0);                                                 \
        clrw_constant_bytes(clrw_c, (__constant uchar *)&(constant), sizeof(constant)); \
    }

/* A struct's bytes follow its record whatever is spared, so that stays. */
#if CLRW_SPARING >= 1
#undef CLRW_WRITE
#undef CLRW_RETURN
#define CLRW_WRITE(site, N, value) (N ? (void)0 : clrw_record_0(clrw_c, site, 0))
#define CLRW_RETURN CLRW_WRITE
#endif
#if CLRW_SPARING >= 2
#undef CLRW_BRANCH
#undef CLRW_LOAD
#define CLRW_BRANCH(site, condition) !!(condition)
#define CLRW_LOAD(site, object, offset, N, value) (N ? (void)0 : CLRW_STORE(site, object, offset, N, value))
#endif

CLRW_FUNCTION void clrw_clobber(CLRW_C, uint site, clrw_object object, ulong offset, ulong size)
{
    if (offset >= CLRW_SIZE(object))
        return;
    size = min(size, CLRW_SIZE(object) - offset);
    CLRW_STORE(site, object, offset, 1, (uint)size);
    if (CLRW_OFFSET_WORDS == 2)
        clrw_more_1(clrw_c, size >> 32);
}
