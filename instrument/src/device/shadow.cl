
/* Shadow memory. Each granule of a tracked object has a word for its value. A shared one also has
 * two for who has accessed it: which group, and which member of that group since when.
 *
 * A value's word is 0, or a tag, packed; or it is a digest of what was stored, with the fence after
 * which that was, so that stores of the same value can be told. */

#define CLRW_IS_TAG (1U << 31)
#define CLRW_IS_UNDEFINED (1U << 30)
#define CLRW_IS_DIGEST (1U << 30)

CLRW_FUNCTION uint clrw_pack(clrw_tag tag, uint is_undefined)
{
    tag = clrw_with_lanes(tag, is_undefined);
    return tag ? CLRW_IS_TAG | (is_undefined ? CLRW_IS_UNDEFINED : 0) | ((uint)tag >> 16 & 15) << 24 | CLRW_ORIGIN(tag) : 0;
}

CLRW_FUNCTION clrw_tag clrw_unpack(uint word, uint lanes)
{
    if (!(word & CLRW_IS_TAG))
        return 0;
    return upsample(word & 0xffffff, (word >> 24 & 15) << 16 | (word & CLRW_IS_UNDEFINED ? lanes : 0));
}

/* ---- Races ---- */

#define CLRW_WRITES (CLRW_WRITE_ONCE | CLRW_WRITE_ANEW | CLRW_ATOMIC_WRITE)

CLRW_FUNCTION uint clrw_conflicts(uint access)
{
    return access == CLRW_PLAIN_READ ? CLRW_WRITES
        : access == CLRW_ATOMIC_READ ? CLRW_WRITE_ONCE | CLRW_WRITE_ANEW
        : access == CLRW_ATOMIC_WRITE ? CLRW_PLAIN_READ | CLRW_WRITE_ONCE | CLRW_WRITE_ANEW
        : access == CLRW_WRITE_ONCE ? 31 & ~CLRW_WRITE_ONCE : 31;
}

/* Adds an access to a word of five bits for the kinds so far, `bits` for their owner, and the rest
 * for the barriers so far. Any barrier orders the reads before it, but only a fence the writes.
 * Returns 1 if there are other owners, and 3 if one of them conflicts. */
CLRW_FUNCTION uint clrw_claim(volatile __global uint *word, uint me, uint bits, uint barriers, uint unfenced, uint access)
{
    uint everyone = (1U << bits) - 1, now = barriers << 5 << bits;
    for (uint old = *word;;) {
        uint age = (now - (old >> 5 >> bits << 5 << bits)) >> 5 >> bits;
        uint kinds = old & (age > unfenced ? 0 : age ? CLRW_WRITES : 31);
        uint is_shared = kinds && (old >> 5 & everyone) != me;
        uint wanted = now | (is_shared ? everyone : me) << 5 | kinds | access;
        uint found = wanted == old ? old : atomic_cmpxchg(word, old, wanted);
        if (found == old)
            return is_shared ? (kinds & clrw_conflicts(access) ? 3 : 1) : 0;
        old = found;
    }
}

/* A second run finds the other access of each race that the first has left a record of. */
CLRW_COLD void clrw_witness(CLRW_K, uint step, uint site, uint key, uint is_local, uint access, uint digest)
{
    for (uint at = 0; at < CLRW_OWN(WATCHED); at++) {
        __global uint *race = clrw_k->control + CLRW_OWN(WATCHES) + CLRW_RECORD_WORDS * at;
        uint is_same_group = race[CLRW_RECORD_GROUP] == clrw_k->group, theirs = race[CLRW_RECORD_DETAIL];
        if (race[CLRW_RECORD_KEY] != key || (is_local && !is_same_group))
            continue;
        if (is_same_group && race[CLRW_RECORD_MEMBER] == clrw_k->member) {
            race[CLRW_RECORD_IS_SEEN] = 1;
            continue;
        }
        uint barriers = race[CLRW_RECORD_BARRIERS], earlier = barriers < clrw_k->barriers ? theirs : access;
        uint is_unfenced = race[CLRW_RECORD_FENCED] == clrw_k->fenced[is_local] && (earlier & CLRW_WRITES);
        uint mine = access == CLRW_WRITE_ONCE && (CLRW_OWN(IS_STRICT) || digest != race[CLRW_RECORD_DIGEST]) ? CLRW_WRITE_ANEW : access;
        if ((!is_same_group || barriers == clrw_k->barriers || is_unfenced) && (theirs & clrw_conflicts(mine)) &&
            !atomic_cmpxchg(race + CLRW_RECORD_OTHER_SITE, 0, site + 1)) {
            race[CLRW_RECORD_OTHER_ITEM] = clrw_k->item;
            race[CLRW_RECORD_OTHER_STEP] = step;
            race[CLRW_RECORD_OTHER_ACCESS] = access;
        }
    }
}

/* One access to one granule. `anew` has bit 0 if a write changes what the dispatch had stored there,
 * and bit 1 if that was since the last fence. */
CLRW_FUNCTION void clrw_touch(CLRW_K, uint step, uint site, uint id, ulong offset, uint place, uint is_local,
                              uint access, uint anew, uint digest)
{
    volatile __global uint *words = clrw_k->control + place + (is_local ? clrw_k->locals : 0);
    /* The same in every run, and in every group. */
    uint key = is_local ? ~place : place - CLRW_OWN(TALLIES);
    if (CLRW_OWN(WATCHED)) {
        clrw_witness(clrw_k, step, site, key, is_local, access, digest);
        return;
    }
    uint others = is_local ? 0 : clrw_claim(words, clrw_k->group % 0x7ffffff, 27, 0, 0, anew & 1 ? CLRW_WRITE_ANEW : access);
    if (!others) {
        uint unfenced = clrw_k->barriers - clrw_k->fenced[is_local];
        others = clrw_claim(words + 1, clrw_k->member, CLRW_OWN(MEMBER_BITS), clrw_k->barriers, unfenced,
                            anew & 2 ? CLRW_WRITE_ANEW : access);
    }
    if (others < 3 || clrw_k->is_parted)
        return;
    __global uint *record = clrw_note_site(clrw_k, step, CLRW_RACE, site, id, offset, access);
    if (record) {
        record[CLRW_RECORD_KEY] = key;
        record[CLRW_RECORD_GROUP] = clrw_k->group;
        record[CLRW_RECORD_MEMBER] = clrw_k->member;
        record[CLRW_RECORD_BARRIERS] = clrw_k->barriers;
        record[CLRW_RECORD_FENCED] = clrw_k->fenced[is_local];
        record[CLRW_RECORD_DIGEST] = digest;
    }
}

/* ---- Loads and stores ----
 *
 * A value has elements of 1 << `unit` bytes, and `width` of them; 0 for a struct or array. */

#define CLRW_DESCRIBED(control, id) ((control) + CLRW_AT_OWN + CLRW_OWN_OBJECTS + CLRW_OBJECT_WORDS * (id))
#define CLRW_FLAGS(id) CLRW_DESCRIBED(clrw_c->control, id)[CLRW_OBJECT_FLAGS]

/* The lanes that the `bytes` from `at` lie in. */
#define CLRW_COVERED(at, bytes) (width > 1 ? (2U << (((at) + (bytes) - 1) >> unit)) - (1U << ((at) >> unit)) : CLRW_LANES)

/* Whether an access can be tracked. If not, the host runs the dispatch again with a finer shadow. */
CLRW_FUNCTION int clrw_suits(CLRW_K, __global uint *object, ulong offset, uint size)
{
    uint flags = object[CLRW_OBJECT_FLAGS];
    if ((flags & CLRW_IS_PRIVATE) || ((flags & CLRW_IS_TRACKED) && !(((uint)offset | size) & ((1U << object[CLRW_OBJECT_SHIFT]) - 1))))
        return 1;
    object[CLRW_OBJECT_IS_COARSE] = 1;
    return 0;
}

/* The tag of a load. That of a struct or array goes to `region`, if it has one. */
#define CLRW_CHECK_LOAD(site, id, offset, size, unit, width, region, access) \
    (CLRW_FLAGS(id) & CLRW_IS_TRACKED ? clrw_load(CLRW_NOW, site, id, offset, size, unit, width, region, access) : 0)

CLRW_COLD clrw_tag clrw_load(CLRW_K, uint step, uint site, uint id, ulong offset, uint size, uint unit, uint width,
                             uint region, uint access)
{
    __global uint *object = CLRW_DESCRIBED(clrw_k->control, id);
    if (!clrw_suits(clrw_k, object, offset, size))
        return 0;
    uint flags = object[CLRW_OBJECT_FLAGS], shift = object[CLRW_OBJECT_SHIFT], is_local = (flags & CLRW_IS_LOCAL) != 0;
    uint bytes = min(1U << shift, size), values = object[CLRW_OBJECT_VALUES];
    ulong granule = (offset >> shift) + clrw_read_long(object + CLRW_OBJECT_BIAS);
    clrw_tag tag = 0;
    for (uint at = 0; at < size; at += bytes, granule++) {
        if (granule >= object[CLRW_OBJECT_GRANULES])
            continue;
        uint word;
        if (flags & CLRW_IS_PRIVATE) {
            word = clrw_k->shadow[values + (uint)granule];
        } else {
            clrw_touch(clrw_k, step, site, id, offset, object[CLRW_OBJECT_OWNERS] + 2 * (uint)granule, is_local, access, 0, 0);
            word = ((volatile __global uint *)clrw_k->control)[values + (uint)granule + (is_local ? clrw_k->locals : 0)];
        }
        if (!(word & CLRW_IS_TAG))
            continue;
        if ((word & CLRW_IS_UNDEFINED) && !(flags & CLRW_IS_PRIVATE))
            word |= (is_local ? CLRW_FROM_LOCAL : CLRW_FROM_GLOBAL) >> 16 << 24;
        if (width) {
            tag = clrw_join(tag, clrw_unpack(word, CLRW_COVERED(at, bytes)));
        } else if (region) {
            for (uint other = 0; !tag && other < size >> unit; other++)
                clrw_k->shadow[region + other] = 0;
            for (uint other = at >> unit; other <= (min(at + bytes, size) - 1) >> unit; other++)
                clrw_k->shadow[region + other] = word;
            tag = upsample(region, CLRW_REGION);
        }
    }
    return tag;
}

/* `value` points to the bytes that are stored, if work-items share them. */
#define CLRW_CHECK_STORE(site, id, offset, size, unit, width, tag, value) \
    (CLRW_FLAGS(id) ? clrw_store(CLRW_NOW, site, id, offset, size, unit, width, tag, (__private const uchar *)(value), 1) : (void)0)
#define CLRW_CHECK_ATOMIC(site, id, offset, size, unit, width) \
    (CLRW_FLAGS(id) ? clrw_store(CLRW_NOW, site, id, offset, size, unit, width, 0, 0, 0) : (void)0)

/* A pixel has the shadow of four bytes. */
#define CLRW_CHECK_PIXEL(site, id, number, tag, is_first_nan, has_nan, digest)                          \
    CLRW_CHECK_STORE(site, id, 4 * (number), 4, 2, 1,                                                   \
        CLRW_FLAGS(id) & CLRW_IS_NARROW ? CLRW_KEPT(CLRW_MOVE(0, 1, tag, 1, 0, 0), is_first_nan)        \
            : CLRW_KEPT(clrw_with_lanes(tag, CLRW_ORIGIN(tag) && ((tag) & 15) ? CLRW_LANES : (tag) & 1 ? CLRW_LANES : 0), has_nan), &digest)

/* An undefined value that was computed with, a variable that never got one, and a NaN are findings
 * where they reach shared memory. What is left of the word goes there. */
CLRW_FUNCTION uint clrw_publish(CLRW_K, uint step, uint site, uint word, uint is_local)
{
    clrw_tag tag = clrw_unpack(word, CLRW_LANES);
    uint is_used = (CLRW_ORIGIN(tag) & CLRW_USED) || (tag & CLRW_UNASSIGNED);
    if (!(tag & CLRW_LANES ? is_used && !is_local : CLRW_ORIGIN(tag)))
        return word & ~(CLRW_UNASSIGNED >> 16 << 24);
    clrw_blame(clrw_k, step, clrw_k->control[CLRW_OWN(STATEMENTS) + site], tag);
    return 0;
}

CLRW_COLD void clrw_store(CLRW_K, uint step, uint site, uint id, ulong offset, uint size, uint unit, uint width,
                          clrw_tag tag, __private const uchar *value, uint is_plain)
{
    __global uint *object = CLRW_DESCRIBED(clrw_k->control, id);
    uint flags = object[CLRW_OBJECT_FLAGS], shift = object[CLRW_OBJECT_SHIFT], is_local = (flags & CLRW_IS_LOCAL) != 0;
    if (flags & CLRW_IS_READ_ONLY) {
        clrw_note_site(clrw_k, step, CLRW_OUT_OF_BOUNDS, site, id, offset, CLRW_READ_ONLY);
        return;
    }
    if (!clrw_suits(clrw_k, object, offset, size))
        return;
    uint bytes = min(1U << shift, size), values = object[CLRW_OBJECT_VALUES];
    ulong granule = (offset >> shift) + clrw_read_long(object + CLRW_OBJECT_BIAS);
    for (uint at = 0; at < size; at += bytes, granule++) {
        uint word = 0;
        if (tag & CLRW_REGION) {
            word = clrw_k->shadow[CLRW_ORIGIN(tag) + (at >> unit)] & ~(CLRW_UNASSIGNED >> 16 << 24);
            word = clrw_k->shadow[CLRW_ORIGIN(tag) + ((min(at + bytes, size) - 1) >> unit)] ? word : 0;
        } else if (tag) {
            uint lanes = CLRW_COVERED(at, bytes);
            word = clrw_pack(tag, bytes >> shift && ((uint)tag & lanes) == lanes);
        }
        if (word && !(flags & CLRW_IS_PRIVATE))
            word = clrw_publish(clrw_k, step, site, word, is_local);
        if (granule >= object[CLRW_OBJECT_GRANULES])
            continue;
        if (flags & CLRW_IS_PRIVATE) {
            clrw_k->shadow[values + (uint)granule] = word;
            continue;
        }
        volatile __global uint *kept = clrw_k->control + values + (uint)granule + (is_local ? clrw_k->locals : 0);
        uint digest = 0, anew = 0;
        if (is_plain) {
            for (uint byte = 0; byte < bytes && !word; byte++)
                digest = digest << 8 | value[at + byte];
            uint stamp = CLRW_IS_DIGEST | (clrw_k->fenced[is_local] & 0x3ff) << 20;
            uint stored = word ? word : stamp | (digest ^ digest >> 15) * 0x9e3779b1U >> 12, old = atomic_xchg(kept, stored);
            if (old >> 30 == 1 && (word || ((old ^ stored) & 0xfffff)))
                anew = (old & ~0xfffffU) == stamp ? 3 : 1;
            anew = CLRW_OWN(IS_STRICT) ? 3 : anew;
            if ((word & CLRW_IS_UNDEFINED) && !is_local && !CLRW_OWN(HAS_UNDEFINED))
                CLRW_OWN(HAS_UNDEFINED) = 1;
        } else if (*kept & CLRW_IS_TAG) {
            atomic_xchg(kept, 0);
        }
        clrw_touch(clrw_k, step, site, id, offset, object[CLRW_OBJECT_OWNERS] + 2 * (uint)granule, is_local,
                   is_plain ? CLRW_WRITE_ONCE : CLRW_ATOMIC_WRITE, anew, digest);
    }
}

/* Something with no hooks may have written these bytes, so they count as defined. */
#undef CLRW_CLOBBER
#define CLRW_CLOBBER(site, object, offset, size) \
    (CLRW_FLAGS(CLRW_ID(object)) & CLRW_IS_TRACKED ? clrw_define(clrw_c->clrw_k, CLRW_ID(object), offset, min((ulong)(size), sub_sat(CLRW_SIZE(object), (ulong)(offset)))) : (void)0)

CLRW_COLD void clrw_define(CLRW_K, uint id, ulong offset, ulong size)
{
    __global uint *object = CLRW_DESCRIBED(clrw_k->control, id);
    uint flags = object[CLRW_OBJECT_FLAGS], shift = object[CLRW_OBJECT_SHIFT];
    if (!(flags & (CLRW_IS_PRIVATE | CLRW_IS_LOCAL)) && size > 256) {
        object[CLRW_OBJECT_IS_CLOBBERED] = 1;
        return;
    }
    for (ulong at = offset >> shift; at << shift < offset + size; at++) {
        ulong granule = at + clrw_read_long(object + CLRW_OBJECT_BIAS);
        uint place = object[CLRW_OBJECT_VALUES] + (uint)granule;
        if (granule < object[CLRW_OBJECT_GRANULES] && (flags & CLRW_IS_PRIVATE))
            clrw_k->shadow[place] = 0;
        else if (granule < object[CLRW_OBJECT_GRANULES])
            atomic_xchg(clrw_k->control + place + (flags & CLRW_IS_LOCAL ? clrw_k->locals : 0), 0);
    }
}
