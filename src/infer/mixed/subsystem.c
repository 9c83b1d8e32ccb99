#include "infer/mixed/subsystem.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "infer/mixed/softening.h"
#include "math/dense.h"

enum { WORK_PER_TERM = 20 };

/* In softened deviations: by how much a hard row may be out, where the solve is lenient. */
static const double most_strain = 100;

/* Zero if the row has nothing to be measured against. */
static double softened_noise(const fg_subsystem *s, uint32_t term, size_t row) {
    const fg_relation *relation = s->relations[term];
    return FG_SOFTNESS * fg_sharpest_noise(s->model, s->sharpness, relation,
                                           s->rows[term]->matrix + row * relation->width);
}

static void soften(const fg_subsystem *s, uint32_t term, fg_equations *equations) {
    const size_t width = s->relations[term]->width;
    for (; equations->hard > 0; equations->hard--) {
        const size_t row = equations->height - equations->hard;
        const double noise = softened_noise(s, term, row);
        const double scale = noise > 0 ? 1 / noise : 0;
        fg_scale(width, scale, equations->matrix + row * width);
        equations->offset[row] *= scale;
    }
}

static void read_rows(void *user, uint32_t term, fg_equations *equations) {
    const fg_subsystem *s = user;
    const fg_white_rows *rows = s->rows[term];
    equations->height = rows->height;
    equations->hard = rows->hard;
    equations->transform = NULL;
    memcpy(equations->matrix, rows->matrix,
           rows->height * s->relations[term]->width * sizeof(double));
    for (size_t i = 0; i < rows->height; i++) {
        equations->offset[i] = rows->offset[i];
        equations->offset_size[i] = fabs(rows->offset[i]);
    }
    if (s->is_softened) {
        soften(s, term, equations);
    }
}

static fg_status link_nodes(fg_subsystem *s, size_t edge_count, fg_arena *arena) {
    uint32_t *numbers = s->model->numbers;
    uint32_t *nodes = FG_TAKE(arena, uint32_t, edge_count);
    uint32_t *sizes = FG_TAKE(arena, uint32_t, edge_count);
    uint32_t *first_edge = FG_ZEROS(arena, uint32_t, (size_t)s->network.term_count + 1);
    uint32_t *edge_node = FG_TAKE(arena, uint32_t, edge_count);
    FG_TRY(arena->status);
    uint32_t count = 0;
    for (uint32_t term = 0; term < s->network.term_count; term++) {
        const fg_node_list reals = s->relations[term]->reals;
        for (uint32_t i = 0; i < reals.count; i++) {
            if (numbers[reals.nodes[i]] == FG_NOTHING) {
                nodes[count] = reals.nodes[i];
                sizes[count] = s->model->component.network->sizes[reals.nodes[i]];
                numbers[reals.nodes[i]] = count++;
            }
            edge_node[first_edge[term] + i] = numbers[reals.nodes[i]];
        }
        first_edge[term + 1] = first_edge[term] + reals.count;
    }
    for (uint32_t node = 0; node < count; node++) {
        numbers[nodes[node]] = FG_NOTHING;
    }
    s->nodes = nodes;
    s->network.node_count = count;
    s->network.sizes = sizes;
    s->network.first_edge = first_edge;
    s->network.edge_node = edge_node;
    return FG_OK;
}

fg_status fg_subsystem_open(const fg_mixed *model, const uint32_t *relations, uint32_t count,
                            bool as_cases, fg_arena *arena, fg_subsystem *s) {
    fg_context *context = model->lowered.context;
    *s = (fg_subsystem){.model = model,
                        .count = count,
                        .relations = FG_TAKE(arena, const fg_relation *, count),
                        .rows = FG_TAKE(arena, const fg_white_rows *, count),
                        .spare = FG_TAKE(arena, double, model->tallest *(model->tallest + 1)),
                        .arena = arena};
    FG_TRY(arena->status);
    FG_TRY(fg_spend(context, 1000 + WORK_PER_TERM * (double)count));
    fg_source_of_rows source = {.read = read_rows, .user = s};
    size_t edge_count = 0;
    for (uint32_t i = 0, last = count; i < count; i++) {
        const fg_relation *relation = &model->relations[relations ? relations[i] : i];
        const uint32_t term = relation->width > 0 ? s->network.term_count++ : --last;
        const bool is_a_case = as_cases || relation->case_count == 1;
        s->relations[term] = relation;
        s->rows[term] = &relation->cases->rows;
        edge_count += relation->reals.count;
        source.any_hard |= is_a_case && relation->width > 0 && fg_has_hard_case(relation);
        source.tallest =
            fg_max_size(source.tallest, is_a_case ? s->rows[term]->height : relation->width);
    }
    if (edge_count == 0) {
        return FG_OK;
    }
    FG_TRY(link_nodes(s, edge_count, arena));
    FG_TRY(fg_sparse_analyse(context, &s->network, &s->plan));
    return fg_sparse_new(context, &s->network, s->plan, source, arena, &s->system);
}

void fg_subsystem_close(fg_subsystem *subsystem) {
    fg_release(subsystem->plan);
    subsystem->plan = NULL;
}

void fg_subsystem_set_cases(fg_subsystem *s, const uint32_t *states) {
    for (uint32_t term = 0; term < s->count; term++) {
        s->rows[term] = &fg_case_at(s->model, s->relations[term], states)->rows;
    }
}

/* Adds a term with no unknowns to the solution. */
static void score_constant(const fg_subsystem *s, uint32_t term, const fg_sink *sink,
                           fg_solution *solution) {
    const fg_white_rows *rows = s->rows[term];
    const size_t soft = rows->height - rows->hard;
    const double misfit = fg_dot(soft, rows->offset, rows->offset);
    solution->misfit += misfit;
    solution->log_z -= 0.5 * ((double)soft * FG_LOG_TWO_PI + misfit);
    if (fg_dot(rows->hard, rows->offset + soft, rows->offset + soft) > 0) {
        solution->impossible_term = term;
    } else if (rows->hard > 0) {
        solution->redundant_term = term;
    } else if (sink->term && sink->wants_term(sink->user, term)) {
        double *multiplier = s->spare;
        for (size_t i = 0; i < soft; i++) {
            multiplier[i] = -rows->offset[i];
        }
        fg_identity(soft, multiplier + soft);
        sink->term(sink->user, term,
                   &(fg_linear_posterior){multiplier, multiplier + soft, multiplier, multiplier},
                   multiplier);
    }
}

fg_status fg_subsystem_solve(const fg_subsystem *s, const fg_sink *sink, fg_subsolution *result) {
    FG_TRY(fg_spend(s->model->lowered.context, WORK_PER_TERM * (double)s->count));
    fg_solution solution = {
        .flat_node = FG_NOTHING, .redundant_term = FG_NOTHING, .impossible_term = FG_NOTHING};
    FG_TRY(s->system ? fg_sparse_solve(s->system, sink, &solution) : FG_OK);
    long double log_det = 0;
    size_t soft = 0;
    for (uint32_t term = 0; term < s->count; term++) {
        log_det += s->rows[term]->log_det;
        soft += s->rows[term]->height - s->rows[term]->hard;
        if (term >= s->network.term_count) {
            score_constant(s, term, sink, &solution);
        }
    }
    if (solution.impossible_term != FG_NOTHING) {
        *result =
            (fg_subsolution){-INFINITY, -INFINITY, NULL, solution.impossible_term, FG_NOTHING};
        return FG_OK;
    }
    *result =
        (fg_subsolution){(double)(log_det + solution.log_z),
                         (double)log_det - 0.5 * ((double)soft * FG_LOG_TWO_PI + solution.misfit),
                         solution.means, FG_NOTHING, solution.redundant_term};
    return solution.flat_node == FG_NOTHING
               ? FG_OK
               : FG_FAIL(&s->model->lowered.context->error, FG_UNDERDETERMINED,
                         "in some state of the switches nothing determines %s, so the states "
                         "cannot be weighed; give it a prior or data",
                         fg_name_node(&s->model->component, s->nodes[solution.flat_node]).text);
}

double fg_subsystem_residual(const fg_subsystem *s, uint32_t term, const fg_white_rows *rows,
                             size_t row, const double *values) {
    const fg_node_list nodes =
        term < s->network.term_count ? fg_nodes_of_term(&s->network, term) : (fg_node_list){0};
    const double *entries = rows->matrix + row * s->relations[term]->width;
    double residual = -rows->offset[row];
    for (uint32_t i = 0; i < nodes.count; i++) {
        const uint32_t node = nodes.nodes[i];
        residual += fg_dot(s->network.sizes[node], entries,
                           values + fg_sparse_first_unknowns(s->plan)[node]);
        entries += s->network.sizes[node];
    }
    return residual;
}

/* Takes a softened term's hard rows out of the peak again, unless they are too far out. */
static void check_strain(const fg_subsystem *s, uint32_t term, fg_subsolution *result) {
    const fg_white_rows *rows = s->rows[term];
    for (size_t row = rows->height - rows->hard; row < rows->height; row++) {
        const double residual = fg_subsystem_residual(s, term, rows, row, result->means);
        const double strain = residual == 0 ? 0 : fabs(residual) / softened_noise(s, term, row);
        if (strain <= most_strain) {
            result->log_peak += strain * strain / 2;
        } else {
            result->log_z = result->log_peak = -INFINITY;
            result->impossible_term = term;
        }
    }
}

fg_status fg_subsystem_solve_leniently(fg_subsystem *s, const fg_sink *sink,
                                       fg_subsolution *result) {
    FG_TRY(fg_subsystem_solve(s, sink, result));
    const uint32_t contradicted = result->impossible_term;
    if (contradicted >= s->network.term_count) {
        return FG_OK;
    }
    FG_TRY(s->sharpness ? FG_OK : fg_find_sharpness(s->model, s->arena, &s->sharpness));
    fg_sink with_means = *sink;
    with_means.only_log_z = false;
    s->is_softened = true;
    const fg_status status = fg_subsystem_solve(s, &with_means, result);
    s->is_softened = false;
    FG_TRY(status);
    result->redundant_term = contradicted;
    for (uint32_t term = 0; result->means && term < s->network.term_count; term++) {
        check_strain(s, term, result);
    }
    return FG_OK;
}

fg_status fg_subsystem_judge(const fg_subsystem *s, const fg_subsolution *solution,
                             fg_outcome *outcome) {
    const fg_component *component = &s->model->component;
    if (solution->redundant_term != FG_NOTHING) {
        const fg_plate *plate =
            fg_plate_of(component, s->relations[solution->redundant_term]->term);
        outcome->undefined = fg_arena_printf(
            component->problem->arena,
            "in some state of the switches factor \"%.80s\" is an exact constraint that already "
            "holds, so Z is infinite; give it noise",
            plate->batch.factor->name);
    }
    return component->problem->arena->status;
}

fg_status fg_subsystem_refuse(const fg_subsystem *s, const fg_subsolution *solution) {
    const fg_component *component = &s->model->component;
    if (solution->impossible_term == FG_NOTHING) {
        return FG_FAIL(
            &component->problem->context->error, FG_IMPOSSIBLE_DATA,
            "the data is so far from what the model expects of %s that its density is past "
            "the range of a double; correct or release it",
            fg_name_node(component, s->nodes ? *s->nodes : 0).text);
    }
    const uint32_t term = s->relations[solution->impossible_term]->term;
    return fg_impossible(component->problem, fg_plate_of(component, term),
                         fg_network_term(component->network, term).row);
}
