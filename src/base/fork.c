#include "base/fork.h"

#include <math.h>
#include <stdatomic.h>

#include "base/parallel.h"

typedef struct {
    const fg_context *caller;
    fg_branch *branch;
    void *user;
    atomic_bool cancelled;
    fg_context contexts[FG_BRANCHES];
    fg_status statuses[FG_BRANCHES];
} branching;

/* The caller's monitor may be asked only on its own thread, which tells the others. */
static bool carry_on_at_home(void *user) {
    branching *self = user;
    const fg_monitor *monitor = &self->caller->monitor;
    if (monitor->carry_on && !monitor->carry_on(monitor->user)) {
        self->cancelled = true;
    }
    return !self->cancelled;
}

static bool carry_on_abroad(void *user) {
    const branching *self = user;
    return !self->cancelled;
}

static void run_branch(void *user, size_t index, int lane) {
    branching *self = user;
    fg_context own = *self->caller; /* on this thread's stack, since it changes at every step */
    own.pool = NULL;
    own.monitor = (fg_monitor){lane == 0 ? carry_on_at_home : carry_on_abroad, NULL, self};
    self->statuses[index] = self->branch(self->user, index, &own);
    self->contexts[index] = own;
}

fg_status fg_fork(fg_context *context, fg_branch *branch, void *user) {
    branching self = {.caller = context, .branch = branch, .user = user};
    fg_parallel(context, FG_BRANCHES, run_branch, &self);
    const double allowed = context->allowance;
    for (size_t i = 0; i < FG_BRANCHES; i++) {
        if (self.statuses[i] != FG_OK) {
            context->error = self.contexts[i].error;
            return self.statuses[i];
        }
        if (isfinite(allowed)) {
            context->allowance -= allowed - self.contexts[i].allowance;
        }
    }
    return FG_OK;
}
