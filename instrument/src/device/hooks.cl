/* What every back end shares: objects, guards, the budget and uniform barriers.
 *
 * This is OpenCL C 1.2 with 32-bit atomics. The instrumenter defines the CLRW_AT_* positions in
 * the control buffer, CLRW_SLOTS, CLRW_ARENA, CLRW_OFFSET_WORDS and CLRW_SITE_BITS before it, and
 * a back end defines CLRW_STATE, its own members of a work-item's state. */

#if defined(__OPENCL_C_VERSION__) && __OPENCL_C_VERSION__ >= 120
#define CLRW_STATIC static
#define CLRW_FUNCTION static inline
#else
#define CLRW_STATIC
#define CLRW_FUNCTION
#endif
#define CLRW_ADDRESS(pointer) ((ulong)(size_t)(pointer))

/* The object that a pointer came from: its address, and its size above its 16-bit id. */
typedef ulong2 clrw_object;
#define CLRW_OBJECT(id, pointer, size) ((clrw_object)(CLRW_ADDRESS(pointer), (ulong)(size) << 16 | (id)))
/* CPU drivers move __local variables, and get constant expressions of their addresses wrong. So
 * each is named once, here, and is reached through a pointer that the compiler can't see through. */
#define CLRW_HIDDEN(variable) ((__local char *)&(variable) + clrw_c->zero)
#define CLRW_NULL ((clrw_object)(0, 0))
#define CLRW_UNKNOWN ((clrw_object)(0, 1))
/* An object that has no name and no bounds. */
#define CLRW_ANYWHERE ((clrw_object)(0, ~0UL << 16 | 1))
#define CLRW_ID(object) ((uint)(object).y & 0xffff)
#define CLRW_SIZE(object) ((object).y >> 16)
#define CLRW_MOVED(object, from, to) ((object) + (clrw_object)(CLRW_ADDRESS(to) - CLRW_ADDRESS(from), 0))

/* One word that stands for several. */
#define CLRW_FOLD_0(value) 0
#define CLRW_FOLD_1(value) (value)
#define CLRW_FOLD_2(value) ((value).x * 5 + (value).y)
#define CLRW_FOLD_4(value) CLRW_FOLD_2((value).lo * 7 + (value).hi)
#define CLRW_FOLD_8(value) CLRW_FOLD_4((value).lo * 11 + (value).hi)
#define CLRW_FOLD_16(value) CLRW_FOLD_8((value).lo * 13 + (value).hi)

/* The numbers of the address spaces. */
#define CLRW_GLOBAL 1
#define CLRW_GENERIC 4

typedef struct {
    clrw_object object;
    uint space;
    uint stamp;
} clrw_slot;

/* One work-item's state. */
typedef struct {
    __global uint *control;
    CLRW_STATE
    /* Whether it logs. */
    uint on;
    /* Loop iterations left; 0 once halted. */
    ulong fuel;
    uint faulted;
    /* The object of the pointer that a function has just returned. */
    clrw_object returned;
    volatile __local uint *ballots;
    uint polls, interval;
    __local char *arena;
    __private clrw_slot *slots;
    uint stamp;
    /* 0, which the compiler does not know. */
    uint zero;
} clrw_context;

#define CLRW_C __private clrw_context *clrw_c

#if CLRW_ARENA
#define CLRW_DECLARE_ARENA __local long16 clrw_arena[CLRW_ARENA / 128]; clrw_c->arena = CLRW_HIDDEN(clrw_arena);
#else
#define CLRW_DECLARE_ARENA
#endif

/* A back end defines these. */
CLRW_FUNCTION void clrw_on_begin(CLRW_C);
CLRW_FUNCTION void clrw_on_store(CLRW_C, clrw_object object, ulong offset, ulong size);
CLRW_FUNCTION void clrw_on_fault(CLRW_C, uint site, uint object, ulong offset);
CLRW_FUNCTION void clrw_on_halt(CLRW_C, uint site);
CLRW_FUNCTION void clrw_on_barrier(CLRW_C, uint site, uint diverged);

CLRW_FUNCTION ulong clrw_read_long(__global const uint *words)
{
    return upsample(words[1], words[0]);
}

#define CLRW_EXTENT(index, part) clrw_read_long(clrw_control + CLRW_AT_SIZES + 4 * (index) + 2 * (part))
#define CLRW_ARGUMENT(id, pointer, index) \
    (CLRW_OBJECT(id, pointer, CLRW_EXTENT(index, 1)) - (clrw_object)(CLRW_EXTENT(index, 0), 0))

/* An image's object has its width and height in place of an address, and counts pixels. */
#define CLRW_IMAGE(id, index) ((clrw_object)(CLRW_EXTENT(index, 0), CLRW_EXTENT(index, 1) << 16 | (id)))

/* The number of a pixel; one past any image if there is no such pixel. */
CLRW_FUNCTION ulong clrw_pixel(clrw_object image, int x, int y, int z)
{
    ulong width = (uint)image.x, height = image.x >> 32;
    if (CLRW_ID(image) == 1)
        return 0;
    return (uint)x < width && (uint)y < height ? ((uint)z * height + y) * width + x : 1UL << 62;
}

CLRW_FUNCTION uint clrw_local_count(void)
{
    return get_local_size(0) * get_local_size(1) * get_local_size(2);
}

CLRW_FUNCTION uint clrw_local_index(void)
{
    return (get_local_id(2) * get_local_size(1) + get_local_id(1)) * get_local_size(0) + get_local_id(0);
}

CLRW_FUNCTION void clrw_begin(CLRW_C, __global uint *control, __private clrw_slot *slots)
{
    clrw_c->control = control;
    clrw_c->on = clrw_c->faulted = clrw_c->polls = clrw_c->interval = clrw_c->stamp = 0;
    clrw_c->returned = CLRW_NULL;
    clrw_c->slots = slots;
    clrw_c->zero = control[CLRW_AT_ZERO];
    for (uint slot = 0; slot < CLRW_SLOTS; slot++)
        slots[slot].stamp = 0;
    clrw_on_begin(clrw_c);
    /* Once one work-item has spent its budget, the others share one more, unless they log. */
    clrw_c->fuel = clrw_read_long(control + (control[CLRW_AT_HALTED] && !clrw_c->on ? CLRW_AT_RATION : CLRW_AT_BUDGET));
}

/* ---- Pointers whose object is not known, such as those loaded from memory ---- */

#if CLRW_SLOTS
#define CLRW_REGISTER(slot, object, space) clrw_register(clrw_c, slot, object, space)
#define CLRW_RESOLVE(object, address, space) clrw_resolve(clrw_c, object, address, space)

CLRW_FUNCTION void clrw_register(CLRW_C, uint slot, clrw_object object, uint space)
{
    clrw_c->slots[slot].object = object;
    clrw_c->slots[slot].space = space;
    clrw_c->slots[slot].stamp = ++clrw_c->stamp;
}

/* The newest object at an address wins, since an older one there is dead. An address just past
 * an object counts for it only if nothing else lies there. */
CLRW_STATIC clrw_object clrw_resolve(CLRW_C, clrw_object object, ulong address, uint space)
{
    if (CLRW_ID(object) != 1)
        return object;
    /* Literals are not registered, nor are allocations that no argument points to. */
    object = space == CLRW_GLOBAL && !clrw_c->control[CLRW_AT_OPEN] ? CLRW_UNKNOWN : CLRW_ANYWHERE;
    object = address ? object : CLRW_NULL;
    uint newest = 0;
    for (uint slot = 0; slot < CLRW_SLOTS; slot++) {
        if (!clrw_c->slots[slot].stamp || (space != CLRW_GENERIC && space != clrw_c->slots[slot].space))
            continue;
        clrw_object candidate = clrw_c->slots[slot].object;
        ulong offset = address - candidate.x;
        if (offset < CLRW_SIZE(candidate) && clrw_c->slots[slot].stamp > newest) {
            newest = clrw_c->slots[slot].stamp;
            object = candidate;
        } else if (offset == CLRW_SIZE(candidate) && address && !newest && space == CLRW_GLOBAL) {
            object = candidate;
        }
    }
    return object;
}
#else
#define CLRW_REGISTER(slot, object, space) (void)0
#define CLRW_RESOLVE(object, address, space) (object)
#endif

/* A pointer as it is logged: its object above its offset. On many devices, local and private memory
 * start at address 0, so that alone does not make it null. */
CLRW_FUNCTION size_t clrw_pointer(CLRW_C, clrw_object object, ulong address, uint space)
{
    object = CLRW_RESOLVE(object, address, space);
    if (!address && !CLRW_SIZE(object))
        return 0;
    uint bits = 6 * sizeof(size_t);
    long offset = (long)(address - object.x);
    if (CLRW_ID(object) == 1 || (ulong)CLRW_ID(object) >> bits / 3 || (ulong)(offset + (1L << (bits - 1))) >> bits)
        return (size_t)1 << bits;
    return (size_t)CLRW_ID(object) << bits | ((size_t)offset & (((size_t)1 << bits) - 1));
}

/* ---- Guards and the budget ---- */

#define CLRW_RANK(d) ((ulong)(get_global_id(d) - get_global_offset(d)))

/* The work-item's number in the whole range. */
CLRW_FUNCTION ulong clrw_item(void)
{
    return (CLRW_RANK(2) * get_global_size(1) + CLRW_RANK(1)) * get_global_size(0) + CLRW_RANK(0);
}

CLRW_STATIC void clrw_report(__global uint *control)
{
    atomic_min(control + CLRW_AT_FIRST_FAULT, (uint)min(clrw_item(), 0xfffffffeUL));
    atomic_inc(control + CLRW_AT_FAULTS);
}

/* Whether an access lies inside its object. The site after an access's own stands for its fault. */
#define CLRW_INSIDE(site, object, offset, size) clrw_inside(clrw_c, site, object, offset, size)
#define CLRW_MAY_STORE(site, object, offset, size) \
    (clrw_c->fuel && CLRW_INSIDE(site, object, offset, size) && (clrw_on_store(clrw_c, object, offset, size), 1))
#define CLRW_FITS(object, offset, size) ((offset) < sub_sat(CLRW_SIZE(object) + 1, (ulong)(size)))

CLRW_FUNCTION int clrw_inside(CLRW_C, uint site, clrw_object object, ulong offset, ulong size)
{
    if (CLRW_FITS(object, offset, size))
        return 1;
    clrw_on_fault(clrw_c, site + 1, CLRW_ID(object), offset);
    clrw_c->faulted = 1;
    /* The zero that stands in for a suppressed load can make a loop endless. */
    clrw_c->fuel = min(clrw_c->fuel, 1UL << 20);
    return 0;
}

#define CLRW_IS_ALIGNED(object, offset, alignment) (!((offset) & (alignment - 1)) || CLRW_ID(object) == 1)
#define CLRW_ALIGNED(site, object, offset, alignment) \
    (CLRW_IS_ALIGNED(object, offset, alignment) || CLRW_INSIDE(site, object, offset, ~0UL))

/* Whether a loop may go round again. A halted work-item leaves every loop and stores nothing. */
#define CLRW_TICK(site) clrw_tick(clrw_c, site)

CLRW_FUNCTION int clrw_tick(CLRW_C, uint site)
{
    if (clrw_c->fuel > 1) {
        clrw_c->fuel--;
        return 1;
    }
    clrw_on_halt(clrw_c, site);
    clrw_c->fuel = 0;
    return 0;
}

CLRW_FUNCTION void clrw_finish(CLRW_C)
{
    if (!clrw_c->fuel) {
        /* Those that were cut short for another's sake are not at fault. */
        if (atomic_inc(clrw_c->control + CLRW_AT_HALTED) == 0)
            clrw_c->faulted = 1;
    }
    if (clrw_c->faulted)
        clrw_report(clrw_c->control);
}

CLRW_FUNCTION void clrw_zero(__private uchar *bytes, uint size)
{
    for (uint at = 0; at < size; at++)
        bytes[at] = 0;
}

/* ---- Uniform barriers ----
 *
 * Every work-item passes every barrier, active or not. Each poll has a number, which a work-item
 * writes to the slot for its answer. Polls alternate between two pairs of slots, so one barrier
 * is enough: nobody writes a pair again until all have passed the barrier after reading it. */

CLRW_FUNCTION void clrw_open_polls(CLRW_C, __local char *memory)
{
    volatile __local uint *ballots = clrw_c->ballots = (__local uint *)memory;
    if (clrw_local_index() == 0)
        ballots[0] = ballots[1] = ballots[2] = ballots[3] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
}

CLRW_FUNCTION void clrw_vote(CLRW_C, int active)
{
    clrw_c->polls++;
    clrw_c->ballots[(clrw_c->polls & 1) * 2 + (active && clrw_c->fuel)] = clrw_c->polls;
}

CLRW_FUNCTION int clrw_anyone(CLRW_C, int active)
{
    return clrw_c->ballots[(clrw_c->polls & 1) * 2 + active] == clrw_c->polls;
}

#define CLRW_ANY(active) (clrw_vote(clrw_c, active), barrier(CLK_LOCAL_MEM_FENCE), clrw_anyone(clrw_c, 1))

#define CLRW_BARRIER(site, active, flags) \
    (clrw_vote(clrw_c, active), barrier(CLK_LOCAL_MEM_FENCE | (flags)), clrw_passed(clrw_c, site, active))

CLRW_FUNCTION void clrw_passed(CLRW_C, uint site, int active)
{
    clrw_c->interval += clrw_anyone(clrw_c, 1);
    if (active && clrw_c->fuel) {
        uint diverged = clrw_anyone(clrw_c, 0);
        if (diverged)
            clrw_c->control[CLRW_AT_DIVERGED] = site;
        clrw_on_barrier(clrw_c, site, diverged);
    }
}
