/* The hooks of a back end that keeps no records. */

#define CLRW_STEP(site) (void)0
#define CLRW_ENTER(site) (void)0
#define CLRW_RESUME(site) (void)0
#define CLRW_DECLARE(site) (void)0
#define CLRW_BRANCH(site, condition) !!(condition)
#define CLRW_RETURN(site, N, value) (void)0
#define CLRW_WRITE(site, N, value) (void)0
#define CLRW_LOAD(site, object, offset, N, value) (void)0
#define CLRW_STORE(site, object, offset, N, value) (void)0
#define CLRW_ATOMIC(site, object, offset, N, old, new) \
    (CLRW_FOLD_##N(old) != CLRW_FOLD_##N(new) ? clrw_on_store(clrw_c, object, offset, 4 * N) : (void)0)
#define CLRW_PIXEL(site, image, M, at, N, value) (void)0
#define CLRW_BYTES(value) (void)0
#define CLRW_POINTER_IN_BYTES(back, space) (void)0
#define CLRW_CLOBBER(site, object, offset, size) \
    clrw_on_store(clrw_c, object, offset, min((ulong)(size), CLRW_SIZE(object)))
#define CLRW_INITIAL(site, constant) (void)0

CLRW_FUNCTION void clrw_on_halt(CLRW_C, uint site) {}

#ifndef CLRW_KINDS
CLRW_FUNCTION void clrw_on_fault(CLRW_C, uint site, uint object, ulong offset) {}
CLRW_FUNCTION void clrw_on_barrier(CLRW_C, uint site, uint diverged) {}
#endif
