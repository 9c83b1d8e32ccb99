/* Running both sweeps, on two threads where that pays, in slices that can be cancelled. */
#include "base/memory.h"
#include "base/parallel.h"
#include "infer/discrete/hmm/sweep.h"

/* In fg_spend's units. */
static const double least_shared_work = 1e5;
static const double slice = 3e6;

typedef struct {
    fg_hmm_sweep *sweeps;
    fg_sweep_stage stage;
    size_t counts[2]; /* how many jobs each sweep does now */
} turn;

static void take_turn(void *user, size_t heading, int lane) {
    (void)lane;
    const turn *now = user;
    fg_hmm_sweep *sweep = &now->sweeps[heading];
    const size_t at = now->stage.at[heading];
    for (size_t i = 0; i < now->counts[heading] && !sweep->failed; i++) {
        now->stage.job(sweep, heading == FG_FORWARD ? at + i : at - 1 - i);
    }
}

fg_status fg_sweeps_run(fg_hmm_sweep *sweeps, fg_sweep_stage stage) {
    fg_context *context = sweeps->hmm->problem->context;
    const size_t most = (size_t)(slice / stage.work) + 1;
    while (!sweeps[FG_FORWARD].failed && !sweeps[FG_BACKWARD].failed) {
        const size_t up = fg_min_size(stage.end[FG_FORWARD] - stage.at[FG_FORWARD], most);
        const size_t down = fg_min_size(stage.at[FG_BACKWARD] - stage.end[FG_BACKWARD], most);
        if (up + down == 0) {
            break;
        }
        FG_TRY(fg_spend(context, (double)(up + down) * stage.work));
        turn now = {sweeps, stage, {up, down}};
        if ((double)fg_min_size(up, down) * stage.work >= least_shared_work) {
            fg_parallel(context, 2, take_turn, &now);
        } else {
            take_turn(&now, FG_FORWARD, 0);
            take_turn(&now, FG_BACKWARD, 0);
        }
        stage.at[FG_FORWARD] += up;
        stage.at[FG_BACKWARD] -= down;
    }
    return FG_OK;
}
