#include "infer/mixed/gibbs/redraws.h"

#include <math.h>

enum { WORK_PER_TERM = 200 };

/* Given the real nodes, a hard case could be neither entered nor left. */
static bool are_of_use(const fg_gibbs_tree *tree) {
    bool are = false;
    for (uint32_t i = 0; i < tree->leaf_count; i++) {
        are |= tree->leaves[i].couplings != NULL;
    }
    for (uint32_t i = 0; are && i < tree->model->relation_count; i++) {
        const fg_relation *relation = &tree->model->relations[i];
        are = relation->case_count == 1 || !fg_has_hard_case(relation);
    }
    return are;
}

fg_status fg_redraws_open(fg_chains *chains, fg_redraws *r) {
    const fg_subsystem *s = &chains->subsystem;
    *r = (fg_redraws){.chains = chains, .work = INFINITY};
    if (!s->system || !are_of_use(chains->tree)) {
        return FG_OK;
    }
    fg_node_list *scopes = FG_TAKE(chains->arena, fg_node_list, s->count);
    FG_TRY(chains->arena->status);
    size_t count = 0;
    for (uint32_t term = 0; term < s->count; term++) {
        if (s->relations[term]->case_count > 1) {
            scopes[count++] = s->relations[term]->switches;
        }
    }
    const fg_status status = fg_switches_open(s->model, scopes, count, chains->arena, &r->switches);
    if (status == FG_OK) {
        r->work = FG_CHAINS * (r->switches.analysis.work + fg_sparse_work(s->plan) +
                               WORK_PER_TERM * (double)s->count);
    }
    return status == FG_DECLINED ? FG_OK : status;
}

void fg_redraws_close(fg_redraws *r) {
    fg_switches_close(&r->switches);
}

/* Fills the tables with the log density of each case at these values. */
static void weigh_cases(void *user, size_t draw, const double *values) {
    (void)draw;
    const fg_redraws *r = user;
    const fg_subsystem *s = &r->chains->subsystem;
    double *logs = r->switches.logs;
    for (uint32_t term = 0; term < s->count; term++) {
        const fg_relation *relation = s->relations[term];
        for (size_t i = 0; relation->case_count > 1 && i < relation->case_count; i++, logs++) {
            const fg_white_rows *rows = &relation->cases[i].rows;
            *logs = rows->log_det;
            for (size_t row = 0; row < rows->height; row++) {
                const double residual = fg_subsystem_residual(s, term, rows, row, values);
                *logs -= residual * residual / 2;
            }
        }
    }
}

static fg_status redraw_chain(fg_redraws *r, uint32_t *states, fg_arena *scratch) {
    fg_chains *c = r->chains;
    const bool at_peak = c->tree->model->lowered.query->goal == FG_FIND_BEST;
    const fg_sink drawing = {
        .user = r, .draw = weigh_cases, .draw_count = 1, .seed = fg_random_bits(&c->random)};
    fg_subsolution solution;
    FG_TRY(fg_chains_solve(c, states, at_peak ? &(fg_sink){0} : &drawing, &solution));
    FG_TRY(solution.log_z > -INFINITY ? FG_OK : fg_subsystem_refuse(&c->subsystem, &solution));
    if (at_peak) {
        weigh_cases(r, 0, solution.means);
    }
    FG_TRY(fg_switches_choose(&r->switches, at_peak ? FG_FIND_BEST : FG_FIND_DRAWS, 1,
                              fg_random_bits(&c->random), scratch, &(double){0}));
    fg_switches_recall(&r->switches, 0, fg_all_switches(&r->switches), states);
    return FG_OK;
}

fg_status fg_redraw(fg_redraws *r) {
    fg_arena scratch;
    fg_arena_init(&scratch, r->chains->context);
    fg_status status = FG_OK;
    for (size_t i = 0; i < FG_CHAINS && isfinite(r->work) && status == FG_OK; i++) {
        status = redraw_chain(r, r->chains->each[i].states, &scratch);
        fg_arena_free(&scratch);
    }
    return status;
}
