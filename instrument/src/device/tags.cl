
/* Tags: what is wrong with a value. Nearly always a tag is 0, and compilers can often prove that.
 *
 * The low 16 bits are the undefined elements; a scalar has all or none. The high half is an origin:
 * one more than the statement that first computed with the undefined value, or that made the NaN.
 * A struct or array may have CLRW_REGION instead, with the place of its words in the private shadow. */

typedef ulong clrw_tag;

#define CLRW_LANES 0xffffU
/* It comes from a load that was suppressed, so nothing that follows from it is a finding. */
#define CLRW_POISON (1U << 16)
/* Where the undefined value lay. */
#define CLRW_SOURCES (CLRW_FROM_GLOBAL | CLRW_FROM_LOCAL | CLRW_UNASSIGNED)
#define CLRW_REGION (1U << 20)
#define CLRW_ORIGIN(tag) ((uint)((tag) >> 32))
/* In an origin: it is the use of an undefined value, which outranks a NaN. */
#define CLRW_USED (1U << 20)

CLRW_FUNCTION clrw_tag clrw_join(clrw_tag a, clrw_tag b)
{
    return upsample(max(CLRW_ORIGIN(a), CLRW_ORIGIN(b)), (uint)a | (uint)b);
}

CLRW_FUNCTION clrw_tag clrw_with_lanes(clrw_tag tag, uint lanes)
{
    if (lanes)
        return (tag & ~(ulong)CLRW_LANES) | lanes;
    return upsample(CLRW_ORIGIN(tag) & CLRW_USED ? 0 : CLRW_ORIGIN(tag), (uint)tag & CLRW_POISON);
}

/* The lanes as a value of `width` elements has them. */
#define CLRW_FITTED(lanes, width) ((width) > 1 ? (lanes) & ((1U << (width)) - 1) : (lanes) & CLRW_LANES ? CLRW_LANES : 0)

/* Of a choice between two values, only what both lack is surely undefined. */
CLRW_FUNCTION clrw_tag clrw_either(clrw_tag a, clrw_tag b)
{
    return clrw_with_lanes(clrw_join(a, b), (uint)(a & b) & CLRW_LANES);
}

/* The same bytes as another number of elements. */
CLRW_FUNCTION clrw_tag clrw_recast(clrw_tag tag, uint width)
{
    return clrw_with_lanes(tag, CLRW_FITTED((uint)tag, width) == CLRW_FITTED(CLRW_LANES, width) ? CLRW_LANES : 0);
}

/* A part of a struct's initialiser passes on only a NaN's origin. */
#define CLRW_MEMBER_TAG(tag) ((tag) & CLRW_REGION ? 0 : clrw_with_lanes(tag, 0))

/* `whole`, of `width` elements, after it takes `count` from `part`. Their numbers are hex digits. */
#define CLRW_MOVE(whole, width, part, count, from, to) \
    ((whole) | (part) ? clrw_move(whole, width, part, count, from, to) : 0)

CLRW_COLD clrw_tag clrw_move(clrw_tag whole, uint width, clrw_tag part, uint count, ulong from, ulong to)
{
    uint kept = (uint)whole & CLRW_LANES, taken = 0;
    for (uint at = 0; at < count; at++, from >>= 4, to >>= 4) {
        kept &= ~(1U << (to & 15));
        taken |= ((uint)part >> (from & 15) & 1) << (to & 15);
    }
    whole = clrw_with_lanes(whole & ~(ulong)CLRW_UNASSIGNED, CLRW_FITTED(kept, width));
    part = clrw_with_lanes(part & ~(ulong)CLRW_UNASSIGNED, CLRW_FITTED(taken, width));
    return clrw_join(whole, part);
}

/* The tag of what a statement computes from operands with the tags `joined`. `any` is not 0 if that
 * is not. `had_nan` if one of them is a NaN. */
#define CLRW_COMPUTED(statement, width, any, joined, is_nan, had_nan) \
    ((any) | (is_nan) ? clrw_computed(CLRW_NOW, statement, width, joined, is_nan, had_nan) : 0)

CLRW_COLD clrw_tag clrw_computed(CLRW_K, uint step, uint statement, uint width, clrw_tag tag, int is_nan, int had_nan)
{
    tag = clrw_with_lanes(tag & ~(ulong)CLRW_UNASSIGNED, CLRW_FITTED((uint)tag, width));
    if (tag & CLRW_LANES ? CLRW_ORIGIN(tag) & CLRW_USED : is_nan && had_nan)
        return tag;
    if (!(tag & CLRW_LANES) && (!is_nan || (tag & CLRW_POISON)))
        return (uint)tag;
    uint origin = (statement + 1) | (tag & CLRW_LANES ? CLRW_USED : 0), at = 0;
    while (at < min(clrw_k->origins, 8U) && clrw_k->origin[at] != origin)
        at++;
    if (at == min(clrw_k->origins, 8U)) {
        at = clrw_k->origins++ % 8;
        clrw_k->origin[at] = origin;
        clrw_k->origin_step[at] = step;
    }
    return upsample(origin, (uint)tag);
}

/* An undefined value or a NaN has had an effect in `statement`. The finding is at its origin. */
CLRW_COLD void clrw_blame(CLRW_K, uint step, uint statement, clrw_tag tag)
{
    uint origin = CLRW_ORIGIN(tag), is_undefined = (tag & CLRW_LANES) != 0, is_vague = 0, effect = statement;
    if (is_undefined && clrw_k->is_parted && (tag & (CLRW_FROM_GLOBAL | CLRW_FROM_LOCAL)))
        return;
    if (!is_undefined || (origin & CLRW_USED)) {
        statement = (origin & ~CLRW_USED) - 1;
        is_vague = 1;
        for (uint at = 0; at < min(clrw_k->origins, 8U); at++) {
            if (clrw_k->origin[at] == origin) {
                step = clrw_k->origin_step[at];
                is_vague = 0;
            }
        }
    }
    __global uint *record = clrw_note(clrw_k, step, statement, is_undefined ? CLRW_UNINITIALIZED : CLRW_NAN, is_vague);
    if (record) {
        record[CLRW_RECORD_SITE] = effect;
        record[CLRW_RECORD_DETAIL] = (uint)tag & CLRW_SOURCES;
    }
}

/* The value decides a branch, or leaves the kernel in some other way than by a store. */
#define CLRW_DECIDES(statement, tag) ((tag) & CLRW_LANES ? clrw_blame(CLRW_NOW, statement, tag) : (void)0)

/* It is the address of the access that follows, which can't be blamed for where that leads. */
#define CLRW_ADDRESSES(statement, tag) \
    (CLRW_DECIDES(statement, tag), clrw_c->is_excused = ((tag) & (CLRW_LANES | CLRW_POISON)) != 0)

/* A NaN's origin stays only with a NaN. */
#define CLRW_KEPT(tag, is_nan) (CLRW_ORIGIN(tag) && !((tag) & CLRW_LANES) && !(is_nan) ? (uint)(tag) : (tag))
