#include "infer/incremental/mirror.h"

#include <string.h>

#include "base/memory.h"
#include "graph/crop.h"
#include "infer/densities.h"
#include "infer/discrete/live_tables.h"
#include "infer/incremental/gaussian.h"
#include "infer/incremental/tempered.h"
#include "infer/lower.h"
#include "infer/lowering/outcomes.h"

static void finish_mirror(void *object) {
    fg_mirror *mirror = object;
    fg_graph_release(mirror->witness);
    fg_ledger_release(&mirror->ledger);
    fg_tree_release(&mirror->tree);
    fg_tree_release(&mirror->tempered);
    fg_anchors_release(&mirror->anchors);
}

fg_status fg_list_term(fg_term_list *list, fg_arena *arena, fg_new_term term) {
    list->terms = fg_arena_grow(arena, list->terms, &list->capacity, list->count + 1, sizeof term);
    FG_TRY(arena->status);
    list->terms[list->count++] = term;
    return FG_OK;
}

fg_status fg_list_terms(const fg_algebra *algebra, const fg_excerpt *excerpt,
                        const fg_tree_term *stated, fg_term_list *list) {
    const fg_network *network = &excerpt->network;
    fg_arena *arena = excerpt->problem.arena;
    const uint32_t edge_count = network->first_edge[network->term_count];
    uint32_t *node_sizes = FG_TAKE(arena, uint32_t, network->node_count);
    uint32_t *sites = FG_TAKE(arena, uint32_t, edge_count);
    uint32_t *sizes = FG_TAKE(arena, uint32_t, edge_count);
    list->terms = fg_arena_grow(arena, list->terms, &list->capacity,
                                list->count + network->term_count, sizeof *list->terms);
    FG_TRY(arena->status);
    for (uint32_t node = 0; node < network->node_count; node++) {
        node_sizes[node] =
            algebra->size_of ? algebra->size_of(&excerpt->component, node) : network->sizes[node];
    }
    for (uint32_t edge = 0; edge < edge_count; edge++) {
        sites[edge] = excerpt->sites[network->edge_node[edge]];
        sizes[edge] = node_sizes[network->edge_node[edge]];
    }
    for (uint32_t i = 0; i < network->term_count; i++) {
        const uint32_t first = network->first_edge[i];
        fg_tree_term term = stated[i];
        term.id =
            excerpt->terms[fg_network_term(network, i).plate][fg_network_term(network, i).row];
        term.nodes = sites + first;
        term.node_count = network->first_edge[i + 1] - first;
        list->terms[list->count++] = (fg_new_term){term, sizes + first};
    }
    for (uint32_t node = 0; node < network->node_count; node++) {
        fg_tree_term term = stated[network->term_count + node];
        term.id = fg_own_term(excerpt->sites[node]);
        term.nodes = &excerpt->sites[node];
        term.node_count = 1;
        FG_TRY(term.numbers ? fg_list_term(list, arena, (fg_new_term){term, &node_sizes[node]})
                            : FG_OK);
    }
    return FG_OK;
}

/* The rows that have no unknowns, or that sum to one. The network has the others, in the same
 * order. */
static fg_status list_constants(fg_excerpt *excerpt, fg_term_list *list) {
    const fg_network *network = &excerpt->network;
    uint32_t next = 0;
    for (uint32_t index = 0; index < excerpt->problem.plate_count; index++) {
        fg_plate *plate = &excerpt->problem.plates[index];
        for (uint32_t row = 0; row < plate->batch.count; row++) {
            if (next < network->term_count && fg_network_term(network, next).plate == index &&
                fg_network_term(network, next).row == row) {
                next++;
                continue;
            }
            fg_outcome outcome = {0};
            FG_TRY(fg_lacks_outcome(plate, row)
                       ? FG_OK
                       : fg_score_rows(&excerpt->problem, plate, row, 1, &outcome));
            const fg_tree_term term = {.id = excerpt->terms[index][row],
                                       .log_scale = outcome.log_z};
            FG_TRY(fg_list_term(list, excerpt->problem.arena, (fg_new_term){term, NULL}));
        }
    }
    return FG_OK;
}

/* An edit that brings new nodes says where the next will be: at those, and at the old ones that it
 * joins them to. Of a large edit, the last elements of its arrays stand for the rest. */
static void choose_newest(fg_mirror *mirror, const fg_excerpt *excerpt, uint32_t old_site_count) {
    const fg_network *network = &excerpt->network;
    bool any_new = false;
    for (uint32_t node = 0; node < network->node_count; node++) {
        any_new |= excerpt->sites[node] >= old_site_count;
    }
    if (!any_new) {
        return;
    }
    mirror->newest_count = 0;
    for (uint32_t node = network->node_count;
         node-- > 0 && mirror->newest_count < FG_MOST_NEWEST;) {
        if (network->node_count <= FG_MOST_NEWEST || node + 1 == network->node_count ||
            fg_network_node(network, node + 1).variable !=
                fg_network_node(network, node).variable) {
            mirror->newest[mirror->newest_count++] = excerpt->sites[node];
        }
    }
}

fg_status fg_update_tree(fg_update *update, const fg_term_list *list, const fg_numbering *dropped) {
    fg_mirror *mirror = update->mirror;
    const fg_tree_edit edit = {.added = list->terms,
                               .added_count = list->count,
                               .dropped = dropped ? dropped->keys : NULL,
                               .dropped_count = dropped ? dropped->count : 0,
                               .last = mirror->newest,
                               .last_count = mirror->newest_count};
    update->fault = FG_MIRROR_SINGULAR;
    FG_TRY((dropped ? fg_tree_update : fg_tree_refresh)(update->context, &mirror->tree, &edit));
    update->fault = FG_MIRROR_UNFIT;
    mirror->rounds++;
    for (size_t i = 0; mirror->has_robust_noise && i < list->count; i++) {
        FG_TRY(fg_enrol(&update->put_in, list->terms[i].term.id, NULL));
    }
    return FG_OK;
}

static fg_status apply_changes(fg_update *update, uint32_t old_site_count, fg_arena *scratch) {
    fg_mirror *mirror = update->mirror;
    const fg_algebra *algebra = mirror->tree.algebra;
    fg_excerpt excerpt;
    FG_TRY(fg_excerpt_rows(update->context, update->graph, &mirror->ledger, &update->changes.rows,
                           scratch, &excerpt));
    const fg_network *network = &excerpt.network;
    fg_tree_term *stated =
        FG_ZEROS(scratch, fg_tree_term, (size_t)network->term_count + network->node_count);
    FG_TRY(scratch->status);
    FG_TRY(network->term_count > 0 ? algebra->state(update, &excerpt.component, stated) : FG_OK);
    fg_term_list list = {0};
    FG_TRY(fg_list_terms(algebra, &excerpt, stated, &list));
    FG_TRY(list_constants(&excerpt, &list));
    choose_newest(mirror, &excerpt, old_site_count);
    FG_TRY(fg_update_tree(update, &list, &update->changes.dropped));
    for (uint32_t node = 0; node < network->node_count; node++) {
        /* One that only missing outcomes read is undetermined. */
        FG_TRY(fg_home_of_node(&mirror->tree, excerpt.sites[node]) ? FG_OK : FG_DECLINED);
    }
    return FG_OK;
}

static fg_status bring_up_to_date(fg_update *update, const fg_graph *earlier) {
    fg_mirror *mirror = update->mirror;
    const uint32_t old_site_count = mirror->ledger.site_count;
    FG_TRY(fg_ledger_advance(update->context, &mirror->ledger, &mirror->tree, earlier,
                             update->graph, &update->changes));
    update->fault = FG_MIRROR_UNFIT;
    fg_arena scratch;
    fg_arena_init(&scratch, update->context);
    const fg_status status = apply_changes(update, old_site_count, &scratch);
    fg_arena_free(&scratch);
    FG_TRY(status);
    FG_TRY(mirror->tree.algebra->settle ? mirror->tree.algebra->settle(update) : FG_OK);
    FG_TRY(mirror->has_robust_noise ? fg_temper_tree(update) : FG_OK);
    mirror->witness = fg_witness_of(update->context, update->graph);
    return mirror->witness ? FG_OK : update->context->error.status;
}

fg_status fg_mirror_advance(fg_context *context, const fg_mirror *earlier, const fg_graph *graph,
                            const fg_mirror **advanced, fg_mirror_fault *fault) {
    *advanced = NULL;
    fg_mirror *mirror = fg_shared_new(context, sizeof *mirror, finish_mirror);
    if (!mirror) {
        return context->error.status;
    }
    *mirror = *earlier;
    mirror->witness = NULL;
    mirror->ledger = fg_ledger_share(&earlier->ledger);
    mirror->tree = fg_tree_share(&earlier->tree);
    mirror->tempered = fg_tree_share(&earlier->tempered);
    mirror->anchors = fg_anchors_share(&earlier->anchors);
    mirror->rounds = 0;
    fg_update update = {context, graph, mirror, .fault = FG_MIRROR_OUTDATED};
    fg_arena_init(&update.arena, context);
    const fg_numbering none = {.arena = &update.arena};
    update.changes = (fg_changes){none, none, none};
    update.put_in = none;
    const fg_status status = bring_up_to_date(&update, earlier->witness);
    fg_arena_free(&update.arena);
    *fault = update.fault;
    *advanced = status == FG_OK ? fg_retain(mirror) : NULL;
    fg_release(mirror);
    return status;
}

/* The algebra that does what the planner's methods would. Plain chains are left to their
 * checkpoints and their own solvers. */
static fg_status choose_algebra(fg_context *context, const fg_graph *graph, fg_arena *scratch,
                                const fg_algebra **algebra) {
    static const char *const discrete[] = {"forward_backward", "junction_tree", NULL};
    static const char *const linear[] = {"kalman", "elimination", NULL};
    fg_query query = fg_query_default();
    query.goal = FG_FIND_PLAN;
    query.parts = true; /* so that no leaf is set aside, as none is in a tree */
    fg_answer answer;
    const fg_status status = fg_infer_visiting(context, graph, &query, NULL, scratch, &answer);
    query.parts = false; /* but for missing outcomes, which no method may take */
    FG_TRY(status == FG_POLARITY ? fg_infer_visiting(context, graph, &query, NULL, scratch, &answer)
                                 : status);
    size_t tables = 0, gaussians = 0, fits = 0, chains = 0;
    for (const fg_plan_step *step = answer.plan; step < answer.plan + answer.step_count; step++) {
        tables += fg_word_index(discrete, step->method) >= 0;
        gaussians += fg_word_index(linear, step->method) >= 0;
        fits += strcmp(step->method, "laplace") == 0;
        chains += strcmp(step->method, discrete[0]) == 0 || strcmp(step->method, linear[0]) == 0;
    }
    *algebra = tables > 0 ? &fg_table_algebra : fits > 0 ? &fg_rough_algebra : &fg_cholesky_algebra;
    const size_t taken = tables > 0 ? tables : gaussians + fits;
    return taken == answer.step_count && chains < taken ? FG_OK : FG_DECLINED;
}

static fg_status build_with(fg_context *context, const fg_graph *graph, const fg_algebra *algebra,
                            bool is_nonlinear, const fg_mirror **built, fg_mirror_fault *fault) {
    const fg_mirror empty = {.ledger = fg_ledger_empty(),
                             .tree = fg_tree_empty(algebra),
                             .tempered = fg_tree_empty(algebra),
                             .anchors = fg_anchors_empty(),
                             .is_nonlinear = is_nonlinear};
    return fg_mirror_advance(context, &empty, graph, built, fault);
}

/* Rotations are slower, and take over where a Cholesky factorisation fails. If it has failed in a
 * linear graph's update, it would again at the next reading of that kind. */
fg_status fg_mirror_build(fg_context *context, const fg_graph *graph, bool is_stiff,
                          const fg_mirror **built) {
    *built = NULL;
    const fg_algebra *algebra = NULL;
    fg_arena scratch;
    fg_arena_init(&scratch, context);
    fg_status status = choose_algebra(context, graph, &scratch, &algebra);
    fg_arena_free(&scratch);
    FG_TRY(status);
    const bool is_nonlinear = algebra == &fg_rough_algebra;
    fg_mirror_fault fault = FG_MIRROR_SINGULAR;
    const bool has_failed = is_stiff && algebra == &fg_cholesky_algebra;
    status =
        has_failed ? FG_DECLINED : build_with(context, graph, algebra, is_nonlinear, built, &fault);
    return status == FG_DECLINED && fault == FG_MIRROR_SINGULAR && algebra != &fg_table_algebra
               ? build_with(context, graph, &fg_rotation_algebra, is_nonlinear, built, &fault)
               : status;
}
