/* The exact solver for any linear-Gaussian network: a component's terms, put to system.h. */
#include <math.h>

#include "base/memory.h"
#include "infer/gaussian/partial_sums.h"
#include "infer/gaussian/verdict.h"
#include "math/dense.h"

enum { WORK_PER_TERM = 3, WORK_PER_WHITENING = 30 };

/* Millions of like logarithms round alike, so they are summed in parts. */
static const double most_partial_sum = 1e3;

/* A plate's covariances, whitened: one for each row, or one that they share. */
typedef struct {
    double *transforms; /* NULL until a term of the plate is met */
    uint32_t *ranks;
    double *scratch;
    double log_det; /* of the last to be whitened */
} plate_noise;

typedef struct {
    const fg_component *component;
    plate_noise *noises; /* by plate */
    fg_source_of_rows source;
    fg_partial_sums *sums; /* or NULL */
    fg_sparse *system;
    bool wants_adjoints;
    size_t soft_rows;
    long double log_det; /* of all the terms' transforms */
} adapter;

static size_t noise_index(const fg_form *form, size_t row) {
    return form->cov.stride > 0 ? row : 0;
}

static fg_status whiten_row(adapter *a, const fg_plate *plate, size_t row, plate_noise *noise) {
    fg_context *context = a->component->problem->context;
    const size_t height = plate->form.height;
    const size_t index = noise_index(&plate->form, row);
    FG_TRY(fg_spend(context, WORK_PER_WHITENING + (double)(height * height) * (double)height));
    fg_whitening whitening;
    if (!fg_whiten(height, fg_row(plate->form.cov, row),
                   noise->transforms + index * height * height, noise->scratch, &whitening)) {
        return FG_FAIL(&context->error, FG_INVALID,
                       "the covariance of factor \"%s\" is not positive semidefinite",
                       plate->batch.factor->name);
    }
    noise->ranks[index] = (uint32_t)whitening.rank;
    noise->log_det = whitening.log_det;
    a->source.any_hard = a->source.any_hard || whitening.rank < height;
    return FG_OK;
}

static fg_status meet_plate(adapter *a, const fg_plate *plate, fg_arena *scratch,
                            plate_noise *noise) {
    const size_t height = plate->form.height;
    const size_t count = noise_index(&plate->form, plate->batch.count - 1) + 1;
    noise->transforms = FG_TAKE(scratch, double, fg_multiply_sizes(count, height * height));
    noise->ranks = FG_TAKE(scratch, uint32_t, count);
    noise->scratch = FG_TAKE(scratch, double, height *height);
    a->source.tallest = fg_max_size(a->source.tallest, height);
    a->wants_adjoints = a->wants_adjoints || fg_wants_adjoints(&plate->form);
    return scratch->status;
}

static fg_status whiten_terms(adapter *a, fg_arena *scratch) {
    const fg_problem *problem = a->component->problem;
    const fg_network *network = a->component->network;
    FG_TRY(fg_spend(problem->context, WORK_PER_TERM * (double)network->term_count));
    a->noises = FG_ZEROS(scratch, plate_noise, problem->plate_count);
    FG_TRY(scratch->status);
    double log_det = 0;
    size_t soft_rows = 0;
    for (uint32_t i = 0; i < network->term_count; i++) {
        const fg_term term = fg_network_term(network, i);
        const fg_plate *plate = &problem->plates[term.plate];
        plate_noise *noise = &a->noises[term.plate];
        const bool is_first = !noise->transforms;
        if (is_first) {
            FG_TRY(meet_plate(a, plate, scratch, noise));
        }
        if (is_first || plate->form.cov.stride > 0) {
            FG_TRY(whiten_row(a, plate, term.row, noise));
        }
        log_det += noise->log_det;
        if (fabs(log_det) > most_partial_sum) {
            a->log_det += log_det;
            log_det = 0;
        }
        soft_rows += noise->ranks[noise_index(&plate->form, term.row)];
    }
    a->log_det += log_det;
    a->soft_rows = soft_rows;
    return FG_OK;
}

/* The known values that were folded into an offset may have cancelled there. */
static void measure_offset(const fg_plate *plate, size_t row, double *sizes) {
    const fg_form *form = &plate->form;
    for (size_t i = 0; i < form->height; i++) {
        sizes[i] = fabs(fg_row(form->offset, row)[i]);
        for (int p = 0; p < form->port_count; p++) {
            const fg_port *port = &form->ports[p];
            const fg_rows values = fg_port_operand(plate, p)->values;
            for (size_t j = 0; values.data && j < port->size; j++) {
                const double part = fg_row(port->matrix, row)[i * port->size + j];
                sizes[i] = fmax(sizes[i], fabs(part * fg_row(values, row)[j])); /* skips NaN */
            }
        }
    }
}

static void read_term(void *user, uint32_t term, fg_equations *equations) {
    const adapter *a = user;
    const fg_term at = fg_network_term(a->component->network, term);
    const fg_plate *plate = fg_plate_of(a->component, term);
    const plate_noise *noise = &a->noises[at.plate];
    const size_t height = plate->form.height;
    const size_t index = noise_index(&plate->form, at.row);
    equations->height = height;
    equations->hard = height - noise->ranks[index];
    equations->transform = noise->transforms + index * height * height;
    fg_term_rows(a->component, term, equations->matrix, equations->offset);
    if (equations->hard > 0) {
        measure_offset(plate, at.row, equations->offset_size);
    }
}

static bool wants_node(void *user, uint32_t node) {
    return fg_node_wanted(((const adapter *)user)->component, node);
}

static void give_node(void *user, uint32_t node, const double *mean, const double *cov,
                      size_t stride) {
    fg_give_moments(((const adapter *)user)->component, node, mean, cov, stride);
}

static bool wants_term(void *user, uint32_t term) {
    return fg_wants_adjoints(&fg_plate_of(((const adapter *)user)->component, term)->form);
}

static void give_term(void *user, uint32_t term, const fg_linear_posterior *posterior,
                      const double *cov) {
    (void)cov;
    fg_term_adjoints(((const adapter *)user)->component, term, posterior);
}

static void give_draw(void *user, size_t index, const double *values) {
    const fg_component *component = ((const adapter *)user)->component;
    for (uint32_t node = 0; node < component->network->node_count; node++) {
        fg_give_draw(component, node, index, values);
        values += component->network->sizes[node];
    }
}

static fg_status analyse(const fg_component *component, fg_analysis *analysis) {
    const fg_sparse_plan *plan;
    fg_arena scratch;
    fg_arena_init(&scratch, component->problem->context);
    fg_partial_sums *sums;
    const fg_network *network;
    fg_status status = fg_cut_long_sums(component, &scratch, &sums, &network);
    if (status == FG_OK) {
        status = fg_sparse_analyse(component->problem->context, network, &plan);
    }
    fg_arena_free(&scratch);
    FG_TRY(status);
    *analysis = (fg_analysis){
        .work = fg_sparse_work(plan), .bytes = fg_sparse_bytes(plan), .plan = (void *)plan};
    return FG_OK;
}

static fg_status set_up(adapter *a, const fg_component *component, const fg_sparse_plan *plan,
                        fg_arena *scratch) {
    *a = (adapter){.component = component, .source = {.read = read_term, .user = a}};
    FG_TRY(whiten_terms(a, scratch));
    const fg_network *network;
    FG_TRY(fg_cut_long_sums(component, scratch, &a->sums, &network));
    FG_TRY(a->sums ? fg_read_long_sums(a->sums, scratch, &a->source) : FG_OK);
    return fg_sparse_new(component->problem->context, network, plan, a->source, scratch,
                         &a->system);
}

static fg_status solve_system(const adapter *a, const fg_sink *sink, fg_solution *solution) {
    return a->sums ? fg_solve_partial_sums(a->sums, a->system, sink, solution)
                   : fg_sparse_solve(a->system, sink, solution);
}

static fg_status solve(const adapter *a, const fg_sink *sink, fg_outcome *outcome) {
    fg_solution solution;
    FG_TRY(solve_system(a, sink, &solution));
    outcome->log_z = (double)(solution.log_z + a->log_det);
    return fg_judge_solution(a->component, &solution, outcome);
}

static fg_status run(const fg_component *component, const void *plan, fg_arena *scratch,
                     fg_outcome *outcome) {
    adapter a;
    FG_TRY(set_up(&a, component, plan, scratch));
    fg_sparse_lend(a.system, a.sums ? (fg_loan){0} : fg_results_as_scratch(component));
    const bool wants_nodes = fg_any_node_wanted(component);
    const fg_sink sink = {.wants_node = wants_node,
                          .node = wants_nodes ? give_node : NULL,
                          .wants_term = wants_term,
                          .term = a.wants_adjoints ? give_term : NULL,
                          .user = &a,
                          .only_log_z = !wants_nodes && !a.wants_adjoints};
    return solve(&a, &sink, outcome);
}

static fg_status draw(const fg_component *component, const void *plan, fg_arena *scratch,
                      fg_outcome *outcome) {
    adapter a;
    FG_TRY(set_up(&a, component, plan, scratch));
    const fg_sink sink = {.user = &a,
                          .draw = give_draw,
                          .draw_count = component->problem->query->draws,
                          .seed = outcome->seed};
    return solve(&a, &sink, outcome);
}

/* The peak has a height even where Z does not exist. Hard rows add nothing to it. */
static fg_status best(const fg_component *component, const void *plan, fg_arena *scratch,
                      fg_outcome *outcome) {
    adapter a;
    FG_TRY(set_up(&a, component, plan, scratch));
    fg_solution solution;
    FG_TRY(solve_system(&a, &(fg_sink){0}, &solution));
    FG_TRY(fg_judge_solution(component, &solution, outcome));
    give_draw(&a, 0, solution.means);
    outcome->undefined = NULL;
    outcome->log_z =
        (double)a.log_det - 0.5 * ((double)a.soft_rows * FG_LOG_TWO_PI + solution.misfit);
    return FG_OK;
}

const fg_solver fg_elimination_solver = {
    .name = "elimination",
    .reason = "The model is linear and Gaussian, so sparse elimination solves it exactly.",
    .method = FG_METHOD_EXACT,
    .kind = FG_FORM_LINEAR,
    .analyse = analyse,
    .run = run,
    .best = best,
    .draw = draw,
};
