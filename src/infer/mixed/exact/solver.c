/* Exact inference on a mixture of linear-Gaussian models that is small, or that factorises.
 *
 * Each block (blocks.h) is solved for every joint state of its switches, which gives a table of its
 * Z. The junction tree takes those tables with the discrete factors, and its counts then weigh a
 * second round of solves into the mixture's marginals, energies and gradients. */
#include <string.h>

#include "base/memory.h"
#include "base/random.h"
#include "infer/mixed/blend.h"
#include "infer/mixed/exact/blocks.h"
#include "infer/mixed/gibbs/sampler.h"
#include "infer/mixed/subsystem.h"
#include "math/dense.h"

/* Unasked, it takes on this much work, and this much more for each term of the component. */
static const double bearable_work = 5e8;
static const double bearable_work_per_term = 5e4;
static const double most_work = 1e12;

/* A state this improbable cannot show in a moment. */
static const double negligible = 1e-40;

typedef struct {
    fg_blends blends; /* of the block in hand; first, for the sink */
    const fg_mixed *model;
    const fg_blocks *blocks;
    fg_switches switches;
    uint32_t *states;    /* by node; zeros between blocks */
    uint32_t *relations; /* room for all */
    fg_arena *scratch;   /* of the block in hand */

    /* The block in hand. */
    fg_block_of_relations block;
    fg_subsystem subsystem;
} enumerator;

/* False when it comes round to all zeros again. */
static bool next_state(const enumerator *e, fg_node_list scope) {
    for (uint32_t i = scope.count; i-- > 0;) {
        if (++e->states[scope.nodes[i]] < e->model->component.network->sizes[scope.nodes[i]]) {
            return true;
        }
        e->states[scope.nodes[i]] = 0;
    }
    return false;
}

static void close_block(enumerator *e) {
    fg_subsystem_close(&e->subsystem);
    fg_arena_free(e->scratch);
}

static fg_status open_block(enumerator *e, size_t index) {
    close_block(e);
    e->block = e->blocks->blocks[index];
    const uint32_t *first = &e->blocks->relations.first[2 * (size_t)e->block.group];
    uint32_t count = first[1] - first[0];
    memcpy(e->relations, e->blocks->relations.items + first[0], count * sizeof *e->relations);
    if (e->block.leaf != FG_NOTHING) {
        e->relations[count++] = e->block.leaf;
    }
    return fg_subsystem_open(e->model, e->relations, count, true, e->scratch, &e->subsystem);
}

static void fill_leaf_peaks(const enumerator *e, size_t index, double *logs) {
    const fg_relation *leaf = &e->model->relations[e->blocks->blocks[index].leaf];
    do {
        const fg_white_rows *rows = &fg_case_at(e->model, leaf, e->states)->rows;
        *logs++ = rows->log_det - 0.5 * (double)(rows->height - rows->hard) * FG_LOG_TWO_PI;
    } while (next_state(e, e->blocks->scopes[index]));
}

/* Such a state outweighs the others by an infinite factor. The sampler gives the beliefs that a
 * vanishing noise leads to. */
static fg_status refuse_redundant(const enumerator *e, const fg_subsolution *solution) {
    const fg_component *component = &e->model->component;
    fg_outcome outcome = {0};
    FG_TRY(fg_subsystem_judge(&e->subsystem, solution, &outcome));
    const bool is_sampled =
        component->problem->query->method == FG_METHOD_AUTO && fg_sampler_suits(component);
    return FG_FAIL(&component->problem->context->error,
                   is_sampled ? FG_DECLINED : FG_UNDERDETERMINED, "%s", outcome.undefined);
}

static fg_status fill_table(enumerator *e, size_t index) {
    const bool at_peak = e->model->lowered.query->goal == FG_FIND_BEST;
    double *logs = e->switches.logs + e->switches.table_at[index];
    if (e->blocks->blocks[index].leaf != FG_NOTHING) {
        if (at_peak) {
            fill_leaf_peaks(e, index, logs);
        }
        return FG_OK;
    }
    FG_TRY(open_block(e, index));
    do {
        fg_subsolution solution;
        fg_subsystem_set_cases(&e->subsystem, e->states);
        FG_TRY(fg_subsystem_solve(&e->subsystem, &(fg_sink){.only_log_z = !at_peak}, &solution));
        FG_TRY(at_peak || solution.redundant_term == FG_NOTHING ? FG_OK
                                                                : refuse_redundant(e, &solution));
        *logs++ = at_peak ? solution.log_peak : solution.log_z;
    } while (next_state(e, e->blocks->scopes[index]));
    return FG_OK;
}

/* A leaf's block speaks for the leaf alone. */
static bool wants_term(void *user, uint32_t term) {
    const enumerator *e = user;
    const fg_relation *relation = e->subsystem.relations[term];
    return (e->block.leaf == FG_NOTHING || relation == &e->model->relations[e->block.leaf]) &&
           fg_wants_credit(e->model, relation);
}

static void take_term(void *user, uint32_t term, const fg_linear_posterior *posterior,
                      const double *cov) {
    (void)cov;
    const enumerator *e = user;
    const fg_relation *relation = e->subsystem.relations[term];
    fg_credit_case(e->model, relation, fg_case_at(e->model, relation, e->states), e->blends.weight,
                   posterior);
}

static fg_status blend_block(enumerator *e, size_t index) {
    const double *weights = e->switches.counts + e->switches.table_at[index];
    const size_t entries = e->switches.table_at[index + 1] - e->switches.table_at[index];
    FG_TRY(open_block(e, index));
    const uint32_t leaf = e->block.leaf;
    FG_TRY(fg_blends_new(&e->subsystem, leaf == FG_NOTHING ? leaf : e->model->relations[leaf].child,
                         entries, e->scratch, &e->blends));
    fg_sink sink = {.wants_node = fg_blends_want,
                    .node = e->blends.wanted > 0 ? fg_blends_take : NULL,
                    .wants_term = wants_term,
                    .user = e};
    for (uint32_t term = 0; term < e->subsystem.count; term++) {
        sink.term = wants_term(e, term) ? take_term : sink.term;
    }
    if (!sink.node && !sink.term) {
        return FG_OK;
    }
    do {
        e->blends.weight = *weights++;
        if (e->blends.weight > negligible) {
            fg_subsolution solution;
            fg_subsystem_set_cases(&e->subsystem, e->states);
            FG_TRY(fg_subsystem_solve(&e->subsystem, &sink, &solution));
        }
    } while (next_state(e, e->blocks->scopes[index]));
    return fg_blends_give(&e->blends);
}

static fg_status realise_groups(enumerator *e, uint64_t seed) {
    const fg_buckets *relations = &e->blocks->relations;
    fg_random random = fg_random_seeded(~seed);
    for (size_t group = 0; group < e->blocks->group_count; group++) {
        const uint32_t *first = &relations->first[2 * group];
        double log_peak = 0; /* the tables have it already */
        close_block(e);
        FG_TRY(fg_subsystem_open(e->model, relations->items + first[0], first[2] - first[0], true,
                                 e->scratch, &e->subsystem));
        FG_TRY(fg_subsystem_realise(&e->subsystem, &e->switches, fg_random_bits(&random), e->states,
                                    e->scratch, &log_peak));
    }
    return FG_OK;
}

static fg_status enumerate(enumerator *e, fg_arena *arena, fg_outcome *outcome) {
    const fg_blocks *blocks = e->blocks;
    e->states = FG_ZEROS(arena, uint32_t, e->model->component.network->node_count);
    e->relations = FG_TAKE(arena, uint32_t, e->model->relation_count);
    FG_TRY(fg_switches_open(e->model, blocks->scopes, blocks->count, arena, &e->switches));
    for (size_t index = 0; index < blocks->count; index++) {
        FG_TRY(fill_table(e, index));
    }
    const fg_query *query = e->model->lowered.query;
    if (fg_draw_count(query) > 0) {
        FG_TRY(fg_switches_choose(&e->switches, query->goal, fg_draw_count(query), outcome->seed,
                                  arena, &outcome->log_z));
        fg_switches_give(&e->switches, fg_draw_count(query));
        return realise_groups(e, outcome->seed);
    }
    FG_TRY(fg_switches_sum(&e->switches, true, &outcome->log_z));
    for (size_t index = 0; index < blocks->count; index++) {
        FG_TRY(blend_block(e, index));
    }
    return fg_mixed_pull_back(e->model, arena);
}

static fg_status run(const fg_component *component, const void *plan, fg_arena *arena,
                     fg_outcome *outcome) {
    const fg_mixed *model = plan;
    fg_arena scratch;
    fg_arena_init(&scratch, component->problem->context);
    enumerator e = {.model = model, .blocks = model->plan, .scratch = &scratch};
    const fg_status status = enumerate(&e, arena, outcome);
    close_block(&e);
    fg_switches_close(&e.switches);
    return status;
}

static fg_status analyse(const fg_component *component, fg_analysis *analysis) {
    fg_mixed *model;
    FG_TRY(fg_mixed_new(component, &model));
    analysis->plan = model;
    fg_blocks *blocks = model->plan = FG_TAKE(&model->arena, fg_blocks, 1);
    FG_TRY(model->arena.status);
    const bool insisted = component->problem->query->method == FG_METHOD_EXACT;
    FG_TRY(fg_find_blocks(model,
                          insisted ? most_work
                                   : bearable_work +
                                         bearable_work_per_term * component->network->term_count,
                          analysis->scratch, blocks));
    analysis->work = blocks->work;
    analysis->bytes = 4 * blocks->entries * sizeof(double);
    return FG_OK;
}

const fg_solver fg_mixture_solver = {
    .name = "conditional_gaussian",
    .reason = "The model is linear and Gaussian given its switches, and their states are few "
              "enough to go through.",
    .method = FG_METHOD_EXACT,
    .kind = FG_FORM_NONE,
    .analyse = analyse,
    .run = run,
    .best = run,
    .draw = run,
};
