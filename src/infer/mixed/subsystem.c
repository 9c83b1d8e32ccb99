#include "infer/mixed/subsystem.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/random.h"
#include "math/dense.h"

enum { WORK_PER_TERM = 20 };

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
}

static bool has_hard_case(const fg_relation *relation) {
    for (size_t i = 0; i < relation->case_count; i++) {
        if (relation->cases[i].rows.hard > 0) {
            return true;
        }
    }
    return false;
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
            if (numbers[reals.nodes[i]] == FG_NO_NODE) {
                nodes[count] = reals.nodes[i];
                sizes[count] = s->model->component.network->sizes[reals.nodes[i]];
                numbers[reals.nodes[i]] = count++;
            }
            edge_node[first_edge[term] + i] = numbers[reals.nodes[i]];
        }
        first_edge[term + 1] = first_edge[term] + reals.count;
    }
    for (uint32_t node = 0; node < count; node++) {
        numbers[nodes[node]] = FG_NO_NODE;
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
                        .spare = FG_TAKE(arena, double, model->tallest *(model->tallest + 1))};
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
        source.any_hard |= is_a_case && relation->width > 0 && has_hard_case(relation);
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

static fg_status refuse_infinite(const fg_subsystem *s, const fg_solution *solution) {
    const fg_component *component = &s->model->component;
    fg_error *error = &component->problem->context->error;
    if (solution->flat_node != FG_NOTHING) {
        return FG_FAIL(error, FG_UNDERDETERMINED,
                       "in some state of the switches nothing determines %s, so the states cannot "
                       "be weighed; give it a prior or data",
                       fg_name_node(component, s->nodes[solution->flat_node]).text);
    }
    return FG_FAIL(
        error, FG_UNDERDETERMINED,
        "in some state of the switches factor \"%.80s\" is an exact constraint that already holds, "
        "so the states cannot be weighed; give it noise",
        fg_plate_of(component, s->relations[solution->redundant_term]->term)->batch.factor->name);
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
        *result = (fg_subsolution){-INFINITY, -INFINITY, NULL, solution.impossible_term};
        return FG_OK;
    }
    *result =
        (fg_subsolution){(double)(log_det + solution.log_z),
                         (double)log_det - 0.5 * ((double)soft * FG_LOG_TWO_PI + solution.misfit),
                         solution.means, FG_NOTHING};
    return solution.flat_node == FG_NOTHING && solution.redundant_term == FG_NOTHING
               ? FG_OK
               : refuse_infinite(s, &solution);
}

fg_status fg_subsystem_refuse(const fg_subsystem *s, const fg_subsolution *solution) {
    const fg_component *component = &s->model->component;
    const uint32_t term = s->relations[solution->impossible_term]->term;
    return fg_impossible(component->problem, fg_plate_of(component, term),
                         component->network->terms[term].row);
}

/* Draws that have the same cases throughout share a solve. Sorting by a hash brings them together.
 */
typedef struct {
    uint64_t hash;
    size_t draw;
} marked_draw;

typedef struct {
    fg_subsystem *subsystem;
    const fg_switches *switches;
    uint32_t *states;
    const marked_draw *batch;
} realiser;

static int by_hash(const void *a, const void *b) {
    const marked_draw *one = a;
    const marked_draw *other = b;
    return one->hash != other->hash ? (one->hash > other->hash ? 1 : -1)
                                    : (one->draw > other->draw) - (one->draw < other->draw);
}

static const fg_case *case_in(const realiser *r, size_t draw, uint32_t term) {
    const fg_relation *relation = r->subsystem->relations[term];
    fg_switches_recall(r->switches, draw, relation->switches, r->states);
    return fg_case_at(r->subsystem->model, relation, r->states);
}

static bool has_the_cases_in_hand(const realiser *r, size_t draw) {
    for (uint32_t term = 0; term < r->subsystem->count; term++) {
        if (&case_in(r, draw, term)->rows != r->subsystem->rows[term]) {
            return false;
        }
    }
    return true;
}

static void give_reals(void *user, size_t index, const double *values) {
    const realiser *r = user;
    const fg_subsystem *s = r->subsystem;
    for (uint32_t node = 0; node < s->network.node_count; node++) {
        fg_give_draw(&s->model->component, s->nodes[node], r->batch[index].draw, values);
        values += s->network.sizes[node];
    }
}

static fg_status sort_draws(const realiser *r, size_t count, marked_draw *draws) {
    const fg_subsystem *s = r->subsystem;
    for (size_t draw = 0; draw < count; draw++) {
        FG_TRY(fg_spend(s->model->lowered.context, 100 + WORK_PER_TERM * (double)s->count));
        uint64_t hash = 0;
        for (uint32_t term = 0; term < s->count; term++) {
            hash = (hash + (uint64_t)(case_in(r, draw, term) - s->relations[term]->cases)) *
                   UINT64_C(0x9e3779b97f4a7c15);
            hash ^= hash >> 29;
        }
        draws[draw] = (marked_draw){hash, draw};
    }
    qsort(draws, count, sizeof *draws, by_hash);
    return FG_OK;
}

fg_status fg_subsystem_realise(fg_subsystem *s, const fg_switches *switches, uint64_t seed,
                               uint32_t *states, fg_arena *scratch, double *log_peak) {
    const fg_component *component = &s->model->component;
    const bool at_peak = component->problem->query->goal == FG_FIND_BEST;
    const size_t count = fg_draw_count(component->problem->query);
    marked_draw *draws = FG_TAKE(scratch, marked_draw, count);
    FG_TRY(scratch->status);
    realiser r = {s, switches, states, draws};
    FG_TRY(sort_draws(&r, count, draws));
    fg_random random = fg_random_seeded(seed);
    for (size_t alike; r.batch < draws + count; r.batch += alike) {
        for (uint32_t term = 0; term < s->count; term++) {
            s->rows[term] = &case_in(&r, r.batch->draw, term)->rows;
        }
        alike = 1;
        while (r.batch + alike < draws + count && has_the_cases_in_hand(&r, r.batch[alike].draw)) {
            alike++;
        }
        const fg_sink drawing = {
            .user = &r, .draw = give_reals, .draw_count = alike, .seed = fg_random_bits(&random)};
        fg_subsolution solution;
        FG_TRY(fg_subsystem_solve(s, at_peak ? &(fg_sink){0} : &drawing, &solution));
        if (solution.log_z == -INFINITY) {
            return fg_subsystem_refuse(s, &solution);
        }
        if (at_peak) {
            give_reals(&r, 0, solution.means);
            *log_peak += solution.log_peak;
        }
    }
    return FG_OK;
}
