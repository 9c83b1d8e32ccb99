/* Allocations that fail on cue, on any thread. */
#ifndef TESTS_UNIT_SCARCITY_H
#define TESTS_UNIT_SCARCITY_H

/* Makes those of SQLite count too. Call it once, before SQLite is used. */
void hook_library_allocators(void);

/* Counts from 1, and from now. 0 fails none. */
void fail_allocation(long which);

/* Calls the fault off. Returns how far off it still was: 0 if it happened. */
long mend_memory(void);

#endif
