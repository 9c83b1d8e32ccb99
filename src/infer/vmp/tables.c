#include "infer/vmp/tables.h"

#include <math.h>

#include "base/memory.h"
#include "math/dense.h"

enum { WORK_PER_ROW = 40, BLOCK = 256 };

static size_t length_of(const fg_conjugate *belief) {
    return belief->blocks * belief->side;
}

/* Walks the table's axes from the last: the child, then the other discrete arguments backwards. */
typedef struct {
    const fg_factor *factor;
    int child, argument;
    size_t stride;
} axis;

static axis last_axis(const fg_vmp_group *group) {
    const int child = fg_vmp_argument(group, group->conjugacy.of);
    return (axis){group->plate->batch.factor, child, child, 1};
}

static void step_back(axis *a) {
    a->stride *= a->factor->arguments[a->argument].states;
    a->argument = a->argument == a->child ? a->factor->argument_count : a->argument;
    do {
        a->argument--;
    } while (a->argument >= 0 &&
             (a->argument == a->child || a->factor->arguments[a->argument].states == 0));
}

static size_t known_state(const fg_vmp_model *model, const fg_vmp_group *group, size_t i,
                          int argument) {
    return (size_t)*fg_row(group->plate->batch.operands[argument].values,
                           fg_vmp_row(model, group, i));
}

static uint32_t parameter_of(const fg_vmp_model *model, const fg_vmp_group *group, size_t i) {
    return fg_vmp_locate(model, group, i, fg_vmp_argument(group, group->conjugacy.parameter), 0)
        .node;
}

typedef struct {
    fg_vmp_model *model;
    fg_states *states;
    fg_tally **tallies;
    fg_tally **latest; /* by parameter */
} builder;

static fg_status find_tally(const builder *b, const fg_vmp_group *group, size_t i,
                            fg_tally **tally) {
    const fg_vmp_model *model = b->model;
    const uint32_t node = parameter_of(model, group, i);
    if (node == FG_VMP_NONE) {
        return fg_vmp_decline(model, group, "has probabilities that are no plain unknown variable");
    }
    const fg_conjugate *belief = fg_vmp_conjugate(model, node);
    const axis child = last_axis(group);
    if (!belief || belief->side != child.factor->arguments[child.argument].states ||
        belief->family !=
            (group->conjugacy.family == FG_IS_BERNOULLI ? FG_IS_BETA : FG_IS_DIRICHLET)) {
        return fg_vmp_decline_use(model, group, node);
    }
    fg_tally **latest = &b->latest[belief - model->conjugates];
    if (!*latest || (*latest)->group != group) {
        fg_tally *made = FG_TAKE(model->arena, fg_tally, 1);
        double *known = FG_ZEROS(model->arena, double, length_of(belief));
        FG_TRY(model->arena->status);
        *made = (fg_tally){*b->tallies, group, belief, .known = known};
        *b->tallies = *latest = made;
    }
    *tally = *latest;
    return FG_OK;
}

/* Substitutes the known states, as fg_term_table does. Returns the first entry. */
static size_t find_strides(const fg_vmp_model *model, const fg_vmp_group *group, uint32_t i,
                           size_t *strides) {
    const fg_network *network = model->component->network;
    const uint32_t *edges = network->first_edge + group->first + i;
    size_t first = 0;
    for (uint32_t edge = 0; edge < edges[1] - edges[0]; edge++) {
        strides[edge] = 0;
    }
    for (axis a = last_axis(group); a.argument >= 0; step_back(&a)) {
        const uint32_t node = fg_vmp_locate(model, group, i, a.argument, 0).node;
        first += node == FG_VMP_NONE ? a.stride * known_state(model, group, i, a.argument) : 0;
        for (uint32_t edge = 0; edge < edges[1] - edges[0]; edge++) {
            strides[edge] += network->edge_node[edges[0] + edge] == node ? a.stride : 0;
        }
    }
    return first;
}

/* Counts a whole group whose states are all known, and whose rows share their parameter. */
static fg_status add_known_rows(const builder *b, const fg_vmp_group *group) {
    const fg_vmp_model *model = b->model;
    fg_tally *tally = NULL;
    FG_TRY(find_tally(b, group, 0, &tally));
    for (size_t first = 0; first < group->count; first += BLOCK) {
        const size_t count = fg_min_size(BLOCK, group->count - first);
        size_t entries[BLOCK] = {0};
        FG_TRY(fg_spend(model->context, 5 * (double)count));
        for (axis a = last_axis(group); a.argument >= 0; step_back(&a)) {
            for (size_t i = 0; i < count; i++) {
                entries[i] += a.stride * known_state(model, group, first + i, a.argument);
            }
        }
        for (size_t i = 0; i < count; i++) {
            tally->known[entries[i]]++;
        }
    }
    fg_axpy(length_of(tally->belief), 1, tally->known, tally->belief->fixed);
    return FG_OK;
}

static bool has_known_rows(const fg_vmp_model *model, const fg_vmp_group *group) {
    const uint32_t *edges = model->component->network->first_edge + group->first;
    const fg_argument *parameter =
        fg_argument_of(group->plate->batch.factor, group->conjugacy.parameter);
    return parameter && parameter->reference.single &&
           edges[group->count] - edges[0] == group->count;
}

static fg_status add_row(const builder *b, const fg_vmp_group *group, uint32_t i, size_t *strides) {
    fg_vmp_model *model = b->model;
    const uint32_t term = group->first + i;
    const uint32_t *edges = model->component->network->first_edge + term;
    fg_tally *tally = NULL;
    FG_TRY(find_tally(b, group, i, &tally));
    const size_t first = find_strides(model, group, i, strides);
    if (edges[1] - edges[0] == 1) {
        tally->known[first]++;
        tally->belief->fixed[first]++;
        return FG_OK;
    }
    const uint32_t barren = model->children[term];
    double **own = barren == FG_VMP_NONE ? &tally->counts : &tally->predicted;
    *own = *own ? *own : FG_ZEROS(model->arena, double, length_of(tally->belief));
    FG_TRY(model->arena->status);
    model->is_coupled |= barren == FG_VMP_NONE;
    model->has_rough_predictions |= barren != FG_VMP_NONE && model->nodes[barren].degree > 1;
    fg_states_add(b->states, term,
                  barren == FG_VMP_NONE
                      ? (fg_table_view){tally->belief->expected + first, *own + first, true}
                      : (fg_table_view){*own + first, NULL, true},
                  strides);
    return FG_OK;
}

fg_status fg_tables_add(fg_vmp_model *model, fg_states *states, fg_tally **tallies) {
    const builder b = {model, states, tallies,
                       FG_ZEROS(model->arena, fg_tally *, model->conjugate_count)};
    for (const fg_vmp_group *g = model->groups; g < model->groups + model->group_count; g++) {
        if (!fg_is_tabular(g->conjugacy.family)) {
            continue;
        }
        if (has_known_rows(model, g)) {
            FG_TRY(add_known_rows(&b, g));
            continue;
        }
        size_t *strides =
            FG_TAKE(model->arena, size_t, (size_t)g->plate->batch.factor->argument_count);
        FG_TRY(model->arena->status);
        for (uint32_t i = 0; i < g->count; i++) {
            FG_TRY(fg_spend(model->context, WORK_PER_ROW));
            FG_TRY(add_row(&b, g, i, strides));
        }
    }
    return model->arena->status;
}

void fg_tables_reset(const fg_tally *tallies) {
    for (const fg_tally *tally = tallies; tally; tally = tally->next) {
        const fg_conjugate *belief = tally->belief;
        fg_fill(tally->counts ? length_of(belief) : 0, 0, tally->counts);
        for (size_t at = 0; tally->predicted && at < length_of(belief); at += belief->side) {
            double total = 0;
            for (size_t k = at; k < at + belief->side; k++) {
                total += belief->natural[k];
            }
            for (size_t k = at; k < at + belief->side; k++) {
                tally->predicted[k] = log(belief->natural[k] / total);
            }
        }
    }
}

void fg_tables_tell(const fg_tally *tallies) {
    for (const fg_tally *tally = tallies; tally; tally = tally->next) {
        fg_axpy(tally->counts ? length_of(tally->belief) : 0, 1, tally->counts,
                tally->belief->gathered);
    }
}

void fg_tables_credit(const fg_tally *tallies) {
    for (const fg_tally *tally = tallies; tally; tally = tally->next) {
        const size_t length = length_of(tally->belief);
        tally->group->plate->energy -=
            fg_dot(length, tally->known, tally->belief->expected) +
            fg_dot(tally->counts ? length : 0, tally->counts, tally->belief->expected);
    }
}

size_t fg_tables_draw(const fg_vmp_model *model, const fg_vmp_group *group, size_t i,
                      double *const *drawn, fg_random *random) {
    const double *probs = drawn[parameter_of(model, group, i)];
    if (group->conjugacy.family == FG_IS_BERNOULLI) {
        return fg_random_uniform(random) < *probs;
    }
    axis a = last_axis(group);
    const size_t states = a.factor->arguments[a.child].states;
    for (step_back(&a); a.argument >= 0; step_back(&a)) {
        const uint32_t node = fg_vmp_locate(model, group, i, a.argument, 0).node;
        probs += a.stride * (node == FG_VMP_NONE ? known_state(model, group, i, a.argument)
                                                 : (size_t)*drawn[node]);
    }
    return fg_random_outcome(random, states, probs, 1, false);
}
