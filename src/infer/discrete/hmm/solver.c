/* Forward-backward on a discrete chain.
 *
 * The two sweeps start at the ends and meet in the middle, which gives Z. They store their beliefs
 * for the steps that are wanted, and each then runs on through the other's half and turns those
 * into posteriors. So both threads are busy throughout, and the only memory that grows with the
 * chain is one row for each wanted step: the answer's own, when the whole chain is asked for.
 *
 * A long chain with few states is first tried in segments (segments.h), which is quicker. */
#include "infer/solver.h"
#include "base/memory.h"
#include "infer/discrete/dead_end.h"
#include "infer/discrete/hmm/segments.h"

enum {
    BLOCK_ENTRIES = 2048, /* a block's three arrays fit the first cache */
    LEAST_BLOCK = 32,
    MOST_BLOCK = 256,
};

static double work_per_step(const fg_hmm *hmm) {
    const double pitch = (double)hmm->pitch;
    const double matrix = hmm->is_independent ? 0 : (double)hmm->states * pitch;
    return 6 + (hmm->has_streams ? 1 : 0.4) * pitch + 0.03 * matrix;
}

static bool any_wants_counts(const fg_piece *pieces, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (pieces[i].plate->form.counts.data) {
            return true;
        }
    }
    return false;
}

static bool has_streams(const fg_chain *chain) {
    for (size_t i = 0; i < chain->site_count; i++) {
        if (chain->sites[i].plate->form.stream) {
            return true;
        }
    }
    return false;
}

static bool wants_leaves(const fg_hmm *hmm) {
    for (size_t i = 0; i < hmm->chain->site_count; i++) {
        if (fg_leaf_marginals(hmm->problem, &hmm->chain->sites[i])) {
            return true;
        }
    }
    return false;
}

static size_t blocks_in(const fg_hmm *hmm, size_t steps) {
    return (steps + hmm->block_length - 1) / hmm->block_length;
}

/* The sweeps have to meet among the wanted steps, or beside them. */
static void choose_ranges(fg_hmm *hmm) {
    const fg_marginals *wanted = &hmm->chain->state->marginals;
    hmm->first_wanted = hmm->end_wanted = hmm->block_count / 2;
    if (wants_leaves(hmm) || hmm->wants_pairs ||
        any_wants_counts(hmm->chain->sites, hmm->chain->site_count)) {
        hmm->first_wanted = 0;
        hmm->end_wanted = hmm->block_count;
    } else if (wanted->count > 0) {
        hmm->first_wanted = wanted->first / hmm->block_length;
        hmm->end_wanted = blocks_in(hmm, wanted->first + wanted->count);
    }
    hmm->middle = hmm->block_count / 2;
    if (fg_draw_count(hmm->problem->query) > 0) {
        hmm->middle = hmm->end_wanted = hmm->block_count; /* paths are traced from the end */
    } else if (!hmm->is_independent) {
        hmm->middle = fg_min_size(fg_max_size(hmm->middle, hmm->first_wanted), hmm->end_wanted);
    }
}

static fg_hmm lay_out(const fg_component *component) {
    const fg_chain *chain = component->chain;
    const fg_query *query = component->problem->query;
    fg_hmm hmm = {.problem = component->problem,
                  .chain = chain,
                  .isa = component->problem->context->isa,
                  .length = chain->state->variable->count,
                  .states = chain->state->variable->states,
                  .is_independent = chain->link_count == 0 && fg_draw_count(query) == 0,
                  .maximises = query->goal == FG_FIND_BEST,
                  .has_streams = has_streams(chain),
                  .wants_pairs = any_wants_counts(chain->links, chain->link_count) ||
                                 (chain->starts && chain->starts->form.counts.data)};
    /* Wider vectors than a row needs would only carry padding. */
    const bool is_narrow = hmm.isa == FG_ISA_AVX512 && hmm.states <= FG_MAX_WIDTH / 2;
    hmm.kernels = FG_KERNELS_FOR(fg_hmm, is_narrow ? FG_ISA_AVX2 : hmm.isa);
    hmm.strips = FG_KERNELS_FOR(fg_strips, hmm.isa);
    const size_t unit = hmm.kernels->pitch_unit;
    hmm.pitch = (hmm.states + unit - 1) / unit * unit;
    hmm.block_length = fg_min_size(fg_max_size(BLOCK_ENTRIES / hmm.pitch, LEAST_BLOCK),
                                   fg_min_size(MOST_BLOCK, fg_max_size(hmm.length, 1)));
    hmm.block_length = hmm.has_streams || fg_suits_segments(&hmm) ? FG_STRIP : hmm.block_length;
    hmm.block_count = blocks_in(&hmm, hmm.length);
    choose_ranges(&hmm);
    return hmm;
}

/* How many rows need storing outside the marginals. */
static size_t rows_to_store(const fg_hmm *hmm) {
    const fg_marginals *wanted = &hmm->chain->state->marginals;
    const size_t first = hmm->first_wanted * hmm->block_length;
    const size_t count = fg_min_size(hmm->end_wanted * hmm->block_length, hmm->length) - first;
    const bool fits = wanted->probs && wanted->first == first && wanted->count == count;
    return fits || hmm->is_independent ? 0 : count;
}

static fg_status analyse(const fg_component *component, fg_analysis *analysis) {
    const fg_hmm hmm = lay_out(component);
    for (size_t i = 0; hmm.maximises && i < hmm.chain->site_count; i++) {
        if (hmm.chain->sites[i].leaf >= 0) {
            return FG_FAIL(&hmm.problem->context->error, FG_DECLINED,
                           "missing readings are maximised over, not summed");
        }
    }
    const size_t blocks = hmm.block_count + (hmm.end_wanted - hmm.first_wanted);
    *analysis =
        (fg_analysis){.work = (double)(blocks * hmm.block_length) * work_per_step(&hmm),
                      .bytes = (double)rows_to_store(&hmm) * (double)hmm.states * sizeof(double) +
                               2 * (double)fg_sweep_bytes(&hmm)};
    return FG_OK;
}

static const fg_piece_table *covering(const fg_piece_tables *tables, size_t block, size_t step) {
    for (size_t i = tables->first_listed[block + 1]; i-- > tables->first_listed[block];) {
        const fg_piece_table *table = &tables->tables[tables->listed[i]];
        if (table->piece->first <= step && step < table->end) {
            return table;
        }
    }
    return NULL;
}

/* Blames the row that leads to a step, among sequences. */
static fg_status refuse_entering(const fg_hmm_sweep *sweep, size_t step) {
    const fg_chain *chain = sweep->hmm->chain;
    const size_t begun = fg_starts_before(chain, step + 1);
    const bool begins = fg_starts_before(chain, step) < begun;
    return fg_refuse_dead_end(sweep->hmm->problem, begins ? chain->starts : chain->links->plate,
                              begins ? begun - 1 : step - begun, sweep->overflowed);
}

/* Blames a site at the step, or else a link. A step with neither cannot fail. */
static fg_status refuse(const fg_hmm_sweep *sweep) {
    const fg_hmm *hmm = sweep->hmm;
    const size_t step = sweep->failed_step;
    const fg_piece_table *table = covering(&hmm->sites, step / hmm->block_length, step);
    table = table ? table : covering(&hmm->links, step / hmm->block_length, step);
    const size_t entered = step + (table->piece->next >= 0 && sweep->heading == FG_BACKWARD);
    const size_t row =
        fg_min_size(fg_max_size(entered, table->first), table->end - 1) - table->first;
    return hmm->starts && table->piece->next >= 0
               ? refuse_entering(sweep, table->first + row)
               : fg_refuse_dead_end(hmm->problem, table->piece->plate, row, sweep->overflowed);
}

static fg_status check_sweeps(const fg_hmm_sweep *sweeps) {
    const fg_hmm_sweep *first = &sweeps[sweeps[FG_FORWARD].failed ? FG_FORWARD : FG_BACKWARD];
    return first->failed ? refuse(first) : FG_OK;
}

static fg_status run_stage(fg_hmm_sweep *sweeps, fg_sweep_stage stage) {
    stage.work = (double)sweeps->hmm->block_length * work_per_step(sweeps->hmm);
    FG_TRY(fg_sweeps_run(sweeps, stage));
    return check_sweeps(sweeps);
}

static fg_status run_to_middle(const fg_hmm *hmm, fg_hmm_sweep *sweeps, fg_sweep_job *job) {
    return run_stage(sweeps, (fg_sweep_stage){.job = job,
                                              .at = {0, hmm->block_count},
                                              .end = {hmm->middle, hmm->middle}});
}

static fg_status trace_paths(const fg_hmm *hmm, fg_hmm_sweep *backward, uint64_t seed,
                             fg_arena *scratch) {
    const size_t count = fg_draw_count(hmm->problem->query);
    fg_paths paths = {.count = count,
                      .states = FG_ZEROS(scratch, uint32_t, count),
                      .leaves = wants_leaves(hmm) ? FG_TAKE(scratch, uint32_t, count) : NULL,
                      .random = fg_random_seeded(seed)};
    FG_TRY(scratch->status);
    const double block_work =
        (double)hmm->block_length * (double)count * (15 + (double)hmm->states);
    for (size_t block = hmm->block_count; block-- > hmm->first_wanted;) {
        FG_TRY(fg_spend(hmm->problem->context, block_work));
        fg_sweep_trace_back(backward, block, &paths);
    }
    return FG_OK;
}

static fg_status run_linked(fg_hmm *hmm, fg_hmm_sweep *sweeps, fg_arena *scratch,
                            fg_outcome *outcome) {
    const size_t rows = rows_to_store(hmm);
    hmm->stored = rows > 0 ? FG_TAKE(scratch, double, fg_multiply_sizes(rows, hmm->states))
                           : hmm->chain->state->marginals.probs;
    hmm->stored_in_logs = FG_TAKE(scratch, bool, hmm->block_count);
    FG_TRY(scratch->status);
    FG_TRY(run_to_middle(hmm, sweeps, fg_sweep_approach));
    outcome->log_z = fg_sweeps_meet(&sweeps[FG_FORWARD], &sweeps[FG_BACKWARD]);
    FG_TRY(check_sweeps(sweeps));
    if (fg_draw_count(hmm->problem->query) > 0) {
        return trace_paths(hmm, &sweeps[FG_BACKWARD], outcome->seed, scratch);
    }
    return run_stage(sweeps, (fg_sweep_stage){.job = fg_sweep_conclude,
                                              .at = {hmm->middle, hmm->middle},
                                              .end = {hmm->end_wanted, hmm->first_wanted}});
}

static fg_status run_independent(const fg_hmm *hmm, fg_hmm_sweep *sweeps, fg_outcome *outcome) {
    FG_TRY(run_to_middle(hmm, sweeps, fg_sweep_independent));
    outcome->log_z = (double)(sweeps[FG_FORWARD].log_scale + sweeps[FG_BACKWARD].log_scale);
    return FG_OK;
}

static fg_status prepare(fg_hmm *hmm, fg_arena *scratch, fg_hmm_sweep *sweeps) {
    fg_context *context = hmm->problem->context;
    const fg_chain *chain = hmm->chain;
    FG_TRY(fg_piece_tables_make(context, chain, true, hmm->block_length, hmm->block_count, scratch,
                                &hmm->links));
    FG_TRY(fg_piece_tables_make(context, chain, false, hmm->block_length, hmm->block_count, scratch,
                                &hmm->sites));
    for (size_t i = 0; i < hmm->sites.count; i++) {
        const fg_piece_table *site = &hmm->sites.tables[i];
        hmm->starts = site->piece->plate == chain->starts ? site : hmm->starts;
    }
    FG_TRY(fg_sweep_init(&sweeps[FG_FORWARD], hmm, FG_FORWARD, scratch));
    return fg_sweep_init(&sweeps[FG_BACKWARD], hmm, FG_BACKWARD, scratch);
}

static fg_status run(const fg_component *component, const void *plan, fg_arena *scratch,
                     fg_outcome *outcome) {
    (void)plan;
    fg_hmm hmm = lay_out(component);
    fg_hmm_sweep sweeps[2];
    FG_TRY(prepare(&hmm, scratch, sweeps));
    fg_status status =
        fg_suits_segments(&hmm) ? fg_solve_in_segments(&hmm, sweeps, &outcome->log_z) : FG_DECLINED;
    if (status == FG_DECLINED) {
        status = hmm.is_independent ? run_independent(&hmm, sweeps, outcome)
                                    : run_linked(&hmm, sweeps, scratch, outcome);
    }
    FG_TRY(status);
    fg_sweep_hand_in_pairs(&sweeps[FG_FORWARD]);
    fg_sweep_hand_in_pairs(&sweeps[FG_BACKWARD]);
    fg_piece_tables_hand_in(&hmm.links);
    fg_piece_tables_hand_in(&hmm.sites);
    return FG_OK;
}

const fg_solver fg_hmm_solver = {
    .name = "forward_backward",
    .reason = "The variables are discrete and form a chain.",
    .method = FG_METHOD_EXACT,
    .kind = FG_FORM_TABLE,
    .on_chains = true,
    .analyse = analyse,
    .run = run,
    .best = run,
    .draw = run,
};
