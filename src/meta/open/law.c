#include "meta/open/law.h"

#include <math.h>

#include "factors/pose_relation.h"
#include "graph/draft.h"
#include "graph/private.h"
#include "infer/queries/probes.h"
#include "infer/queries/selection.h"
#include "infer/solver.h"
#include "math/dense.h"

fg_boundary_law fg_law_of(const fg_belief *belief, size_t i, const fg_reference *element) {
    const fg_variable *variable = belief->variable;
    const size_t n = variable->states > 0 ? variable->states : variable->dimension;
    if (variable->states > 0) {
        return (fg_boundary_law){element, 1, n, .probs = belief->probs + i * n};
    }
    return (fg_boundary_law){element,
                             1,
                             n,
                             .mean = belief->mean + i * variable->size,
                             .cov = belief->cov + i * n * n,
                             .space = fg_pose_space_of(variable->domain)};
}

static size_t mean_size(fg_boundary_law law) {
    return law.space ? law.space->size : law.size;
}

fg_boundary_law fg_law_copy(fg_boundary_law law, fg_arena *arena) {
    law.elements = fg_arena_copy(arena, law.elements, law.count, sizeof *law.elements);
    if (law.probs) {
        law.probs = fg_arena_copy(arena, law.probs, law.size, sizeof(double));
    } else {
        law.mean = fg_arena_copy(arena, law.mean, mean_size(law), sizeof(double));
        law.cov = fg_arena_copy(arena, law.cov, law.size * law.size, sizeof(double));
    }
    return law;
}

/* A factor whose `channel` lists the law's elements. */
static fg_builder start_factor(const fg_graph *graph, fg_boundary_law law, const char *name,
                               const char *type, const char *channel, fg_arena *arena) {
    const fg_value elements = fg_reference_documents(arena, graph, law.elements, law.count);
    fg_builder factor = fg_build(arena, 7);
    fg_put(&factor, "name", fg_text(name));
    fg_put(&factor, "type", fg_text(type));
    fg_put(&factor, channel, law.space && elements.length == 1 ? elements.items[0] : elements);
    return factor;
}

static fg_value potential(const fg_graph *graph, fg_boundary_law law, const char *name,
                          const char *channel, const double *entries, fg_arena *arena) {
    size_t *shape = FG_TAKE(arena, size_t, law.count);
    for (size_t i = 0; shape && i < law.count; i++) {
        shape[i] = fg_variable_at(graph, law.elements[i].variable)->states;
    }
    fg_builder factor = start_factor(graph, law, name, "potential", "over", arena);
    fg_put(&factor, channel, shape ? fg_tensor(entries, (int)law.count, shape) : fg_null());
    return fg_built_record(&factor);
}

/* The first rows of a square matrix over the law's numbers, or of the identity if it is NULL, as a
 * block for each element. */
static fg_value blocks_of(const fg_graph *graph, fg_boundary_law law, const double *matrix,
                          size_t rows, fg_arena *arena) {
    return fg_column_blocks(arena, (fg_rows){matrix, law.size}, rows,
                            fg_element_sizes(arena, graph, law.elements, law.count), law.count);
}

fg_value fg_law_as_factor(const fg_graph *graph, fg_boundary_law law, const char *name,
                          fg_arena *arena) {
    if (law.probs) {
        return potential(graph, law, name, "values", law.probs, arena);
    }
    fg_builder factor = law.space ? start_factor(graph, law, name, "prior", "of", arena)
                                  : start_factor(graph, law, name, "constraint", "over", arena);
    if (!law.space) {
        fg_put(&factor, "A", blocks_of(graph, law, NULL, law.size, arena));
    }
    fg_put(&factor, law.space ? "mean" : "equals",
           fg_stack(arena, law.mean, mean_size(law), 0, NULL));
    fg_put(&factor, "cov", fg_stack(arena, law.cov, law.size, 1, &law.size));
    return fg_built_record(&factor);
}

/* With T the transform, -log N(x; mean, cov) = constant + |the first `rank` of T (x - mean)|^2 / 2.
 */
typedef struct {
    double *transform;
    size_t rank;
    double constant;
} whitened;

static fg_status whiten(fg_boundary_law law, fg_arena *arena, whitened *out) {
    out->transform = FG_TAKE(arena, double, law.size *law.size);
    double *work = FG_TAKE(arena, double, law.size *law.size);
    FG_TRY(arena->status);
    fg_whitening whitening;
    fg_whiten(law.size, law.cov, out->transform, work, &whitening);
    out->rank = whitening.rank;
    out->constant = 0.5 * FG_LOG_TWO_PI * (double)whitening.rank - whitening.log_det;
    return FG_OK;
}

/* A state that the law rules out has no posterior either, unless that is approximate. */
static double surprise(double probability) {
    return probability > 0 ? -log(probability) : 0;
}

/* The belief's mean, seen from the law's. */
static void find_offset(fg_boundary_law belief, fg_boundary_law law, double *offset) {
    if (law.space) {
        law.space->compare((const double *[]){belief.mean, law.space->identity, law.mean}, offset,
                           (double *[FG_POSE_PARTS]){NULL}, 0);
    }
    for (size_t i = 0; !law.space && i < law.size; i++) {
        offset[i] = belief.mean[i] - law.mean[i];
    }
}

fg_status fg_cross_entropy(fg_boundary_law belief, fg_boundary_law law, fg_arena *scratch,
                           double *entropy) {
    const size_t n = law.size;
    *entropy = 0;
    for (size_t state = 0; law.probs && state < n; state++) {
        *entropy += belief.probs[state] * surprise(law.probs[state]);
    }
    if (law.probs) {
        return FG_OK;
    }
    whitened form;
    double *offset = FG_TAKE(scratch, double, n);
    FG_TRY(whiten(law, scratch, &form));
    find_offset(belief, law, offset);
    *entropy = form.constant;
    for (const double *row = form.transform; row < form.transform + form.rank * n; row += n) {
        const double distance = fg_dot(n, row, offset);
        *entropy += 0.5 * distance * distance;
        for (size_t i = 0; i < n; i++) {
            *entropy += 0.5 * row[i] * fg_dot(n, belief.cov + i * n, row);
        }
    }
    return FG_OK;
}

/* Factors that move no belief, and from which the cross-entropies can be read. */
typedef struct {
    const fg_graph *graph;
    fg_arena *arena;
    size_t names;
    fg_builder variables, factors;
} probes;

/* The table, whose energy is what is wanted, and its reciprocal. */
static fg_status probe_table(probes *to, fg_boundary_law law, const char *name) {
    double *logs = FG_TAKE(to->arena, double, 2 * law.size);
    const char *other = fg_private_name(to->graph, "", &to->names, to->arena);
    FG_TRY(to->arena->status);
    for (size_t i = 0; i < law.size; i++) {
        logs[law.size + i] = surprise(law.probs[i]);
        logs[i] = -logs[law.size + i];
    }
    fg_push(&to->factors, potential(to->graph, law, name, "log_values", logs, to->arena));
    fg_push(&to->factors,
            potential(to->graph, law, other, "log_values", logs + law.size, to->arena));
    return to->arena->status;
}

/* A child y ~ N(T (x - mean), I), so that E|T (x - mean)|^2 = E|y|^2 - rank. Gives all of the
 * cross-entropy but E|y|^2 / 2. */
static fg_status probe_gaussian(probes *to, fg_boundary_law law, const char *name,
                                double *entropy) {
    whitened form;
    FG_TRY(whiten(law, to->arena, &form));
    *entropy = form.constant - 0.5 * (double)form.rank;
    double *offset = FG_TAKE(to->arena, double, form.rank);
    if (form.rank == 0 || !offset) {
        return to->arena->status;
    }
    for (size_t i = 0; i < form.rank; i++) {
        offset[i] = -fg_dot(law.size, form.transform + i * law.size, law.mean);
    }
    const fg_linear_probe child = {
        name,
        fg_reference_documents(to->arena, to->graph, law.elements, law.count),
        blocks_of(to->graph, law, form.transform, form.rank, to->arena),
        form.rank,
        fg_stack(to->arena, offset, form.rank, 0, NULL),
        1};
    fg_declare_probe(&child, &to->variables, &to->factors);
    return to->arena->status;
}

static double half_mean_square(const fg_belief *belief) {
    const size_t n = belief->variable->size;
    double sum = fg_dot(n, belief->mean, belief->mean);
    for (size_t i = 0; i < n; i++) {
        sum += belief->cov[i * n + i];
    }
    return 0.5 * sum;
}

/* Each law's probe goes by its name, as a factor and as any variable. */
static fg_status read_probes(fg_context *context, const fg_graph *probed, const char *const *names,
                             size_t count, fg_arena *scratch, double *entropies) {
    fg_query query = fg_query_default();
    fg_reference *children = FG_TAKE(scratch, fg_reference, count);
    double *energies = FG_ZEROS(scratch, double, fg_factor_slots(probed));
    FG_TRY(scratch->status);
    query.beliefs = children;
    for (size_t i = 0; i < count; i++) {
        const fg_variable *child = fg_variable_named(probed, names[i]);
        if (child) {
            children[query.belief_count++] = fg_reference_whole(child);
        }
    }
    query.parts = query.belief_count < count;
    fg_answer answer;
    FG_TRY(fg_infer_densities(context, probed, &query, scratch, &answer));
    for (size_t i = 0; query.parts && i < answer.share_count; i++) {
        const size_t slot = fg_factor_id(probed, answer.shares[i].factor);
        if (slot != FG_NO_ID) {
            energies[slot] = answer.shares[i].energy;
        }
    }
    for (size_t i = 0; i < count; i++) {
        const size_t slot = fg_factor_id(probed, names[i]);
        entropies[i] += fg_variable_named(probed, names[i]) ? half_mean_square(answer.beliefs++)
                        : slot != FG_NO_ID                  ? energies[slot]
                                                            : 0;
    }
    return FG_OK;
}

fg_status fg_cross_entropies(fg_context *context, const fg_graph *graph,
                             const fg_boundary_law *laws, size_t count, fg_arena *scratch,
                             double *entropies) {
    probes to = {graph, scratch, 0, fg_build(scratch, count), fg_build(scratch, count)};
    const char **names = FG_TAKE(scratch, const char *, count);
    FG_TRY(scratch->status);
    for (size_t i = 0; i < count; i++) {
        const double size = (double)laws[i].size;
        FG_TRY(fg_spend(context, 500 + (laws[i].probs ? 10 * size : size * size * size)));
        names[i] = fg_private_name(graph, "", &to.names, scratch);
        entropies[i] = 0;
        FG_TRY(laws[i].probs ? probe_table(&to, laws[i], names[i])
                             : probe_gaussian(&to, laws[i], names[i], &entropies[i]));
    }
    fg_builder edit = fg_build(scratch, 2);
    fg_put(&edit, "variables", fg_built_list(&to.variables));
    fg_put(&edit, "factors", fg_built_list(&to.factors));
    const fg_graph *probed;
    FG_TRY(fg_edit_built(context, graph, &edit, &probed));
    const fg_status status = read_probes(context, probed, names, count, scratch, entropies);
    fg_graph_release(probed);
    return status;
}

fg_status fg_is_all_gaussian(fg_context *context, const fg_graph *graph, const fg_query *query,
                             fg_arena *scratch, bool *is) {
    fg_query for_plan = *query;
    for_plan.goal = FG_FIND_PLAN;
    fg_answer planned;
    FG_TRY(fg_infer_densities(context, graph, &for_plan, scratch, &planned));
    *is = true;
    for (size_t i = 0; i < planned.step_count; i++) {
        *is &= strcmp(planned.plan[i].method, fg_kalman_solver.name) == 0 ||
               strcmp(planned.plan[i].method, fg_elimination_solver.name) == 0;
    }
    return FG_OK;
}
