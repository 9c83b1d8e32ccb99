/* Keeping a nonlinear graph's terms true where its estimates now are: Gauss-Newton's iteration, on
 * just the part of the graph that needs it.
 *
 * A round sweeps the tree and judges the suspects. The nodes of a term whose rows are stale, and
 * the poses that have turned, are anchored at their estimates, and all their terms are stated
 * again. A term whose weight is stale is only weighed again. Then the tree is updated. */
#include "infer/incremental/gaussian.h"
#include "infer/incremental/staleness.h"
#include "infer/incremental/statement.h"

/* Once any term is stale, those that are this near to it are taken too. */
static const double nearly_stale = 0.5;

/* The most, in standard deviations, by which a node that keeps its anchor may have moved a term
 * whose other nodes do not. Each further round allows less. */
static const double most_strain = 0.1;

/* Near the end of a chain it is cheap to go on until steps are this small. */
static const double polished = 1e-5;
enum { CHAIN_SEPARATOR = 3, POLISHED_NODES = 48, POLISHED_USES = 8, POLISHED_ROUNDS = 8 };

enum { MOST_ROUNDS = 100, WORK_PER_TERM = 300 };

typedef struct {
    fg_update *update;
    fg_arena arena;
    fg_sweep sweep;
    fg_swept_node **chosen; /* for new anchors */
    size_t chosen_count, chosen_capacity;
    fg_numbering restated; /* terms */
    fg_term_list recalled; /* beside those */
} pass;

/* Choosing */

static fg_status choose(pass *p, fg_swept_node *node) {
    if (node->is_chosen) {
        return FG_OK;
    }
    p->chosen = (fg_swept_node **)fg_arena_grow(&p->arena, (void *)p->chosen, &p->chosen_capacity,
                                                p->chosen_count + 1, sizeof(fg_swept_node *));
    FG_TRY(p->arena.status);
    p->chosen[p->chosen_count++] = node;
    node->is_chosen = true;
    return FG_OK;
}

/* Lists a term that is to be stated again, as it would be put in. Its numbers are still the tree's.
 */
static fg_status recall_term(pass *p, uint32_t id) {
    if (fg_number_of(&p->restated, id) != FG_UNNUMBERED) {
        return FG_OK;
    }
    fg_new_term recalled;
    FG_TRY(fg_recall_term(&p->update->mirror->tree, id, &p->arena, &recalled));
    if (recalled.term.node_count == 0) { /* its outcome is missing */
        return FG_OK;
    }
    FG_TRY(fg_spend(p->update->context, WORK_PER_TERM));
    FG_TRY(fg_enrol(&p->restated, id, NULL));
    return fg_list_term(&p->recalled, &p->arena, recalled);
}

/* What is NaN is stale. */
static fg_status choose_stale(pass *p, const fg_staleness *staleness) {
    const fg_sweep *sweep = &p->sweep;
    double limit = 1;
    double *worst = &p->update->mirror->staleness;
    *worst = 0;
    for (size_t i = 0; i < sweep->suspect_count; i++) {
        *worst = staleness[i].of_rows > *worst ? staleness[i].of_rows : *worst;
        limit = staleness[i].of_rows <= 1 ? limit : nearly_stale;
    }
    for (size_t i = 0; i < sweep->suspect_count; i++) {
        const fg_tree_term *term = sweep->suspects[i].term;
        for (uint32_t k = 0; !(staleness[i].of_rows <= limit) && k < term->node_count; k++) {
            FG_TRY(choose(p, sweep->suspects[i].members[term->nodes[k]]));
        }
    }
    return FG_OK;
}

static fg_status recall_misweighed(pass *p, const fg_staleness *staleness) {
    const fg_sweep *sweep = &p->sweep;
    double limit = 1;
    for (size_t i = 0; i < sweep->suspect_count; i++) {
        limit = staleness[i].of_weight <= 1 ? limit : nearly_stale;
    }
    for (size_t i = 0; i < sweep->suspect_count; i++) {
        FG_TRY(staleness[i].of_weight <= limit ? FG_OK
                                               : recall_term(p, sweep->suspects[i].term->id));
    }
    return FG_OK;
}

static fg_status choose_turned(pass *p) {
    fg_swept_node *const *nodes = p->sweep.nodes;
    const uint32_t count = p->sweep.sites.count;
    double limit = 1;
    for (uint32_t i = 0; i < count; i++) {
        limit = nodes[i]->turn > 1 ? nearly_stale : limit;
    }
    for (uint32_t i = 0; i < count; i++) {
        FG_TRY(nodes[i]->turn > limit ? choose(p, nodes[i]) : FG_OK);
    }
    return FG_OK;
}

static fg_status choose_unpolished(pass *p) {
    const fg_mirror *mirror = p->update->mirror;
    if (mirror->widest_separator > CHAIN_SEPARATOR || mirror->rounds > POLISHED_ROUNDS) {
        return FG_OK;
    }
    for (uint32_t i = 0; i < p->sweep.sites.count && i < POLISHED_NODES; i++) {
        fg_swept_node *node = p->sweep.nodes[i];
        bool is_away = false;
        for (uint32_t k = 0; node->variances && k < node->dimension; k++) {
            is_away |= node->step[k] * node->step[k] > polished * polished * node->variances[k];
        }
        if (is_away && fg_count_uses(&mirror->ledger, node->site, POLISHED_USES) < POLISHED_USES) {
            FG_TRY(choose(p, node));
        }
    }
    return FG_OK;
}

static fg_status node_of(pass *p, const fg_new_term *term, uint32_t i, fg_swept_node **node) {
    return fg_swept_node_at(&p->sweep, term->term.nodes[i], term->sizes[i], node);
}

/* How far a node's step moves one row's residual, given the node's coefficients there. */
static double pull_of(const fg_swept_node *node, const double *coefficients) {
    double sum = 0;
    for (size_t k = 0; !node->is_chosen && k < node->dimension; k++) {
        sum += coefficients[k] * node->step[k];
    }
    return sum;
}

/* A term with one node anchored anew and another left far behind would be stale at once. Taking
 * that node now saves a round for each such step outwards. */
static fg_status choose_strained(pass *p, fg_new_term term) {
    const fg_statement *statement = fg_statement_of(&term.term);
    if (statement->kind == FG_GROUP_LINEAR || statement->kind == FG_GROUP_GENERAL) {
        return FG_OK;
    }
    const double limit = most_strain / (double)p->update->mirror->rounds;
    const size_t stride = fg_width_of_term(&term) + 1;
    for (size_t i = 0, first = 0; i < term.term.node_count; first += term.sizes[i++]) {
        fg_swept_node *node;
        FG_TRY(node_of(p, &term, (uint32_t)i, &node));
        double square = 0;
        for (size_t row = 0; row < statement->height; row++) {
            const double pull = pull_of(node, statement->rows + row * stride + first);
            square += pull * pull;
        }
        FG_TRY(statement->weight * square > limit * limit ? choose(p, node) : FG_OK);
    }
    return FG_OK;
}

static fg_status move_anchors(pass *p) {
    fg_mirror *mirror = p->update->mirror;
    for (size_t i = 0; i < p->chosen_count; i++) {
        fg_swept_node *node = p->chosen[i];
        FG_TRY(fg_find_estimate(&p->sweep, node));
        node->anchor = node->estimate;
        FG_TRY(fg_set_anchor(p->update->context, &mirror->anchors, node->site, node->variable->size,
                             node->anchor));
        for (fg_ledger_use use = fg_uses_of(&mirror->ledger, node->site);
             fg_next_use(&mirror->ledger, &use);) {
            const size_t count = p->recalled.count;
            FG_TRY(recall_term(p, use.term));
            FG_TRY(p->recalled.count > count ? choose_strained(p, p->recalled.terms[count])
                                             : FG_OK);
        }
    }
    return FG_OK;
}

/* Stating again */

static fg_status restate_poses(pass *p, fg_new_term *term) {
    fg_statement *statement = fg_arena_copy(&p->arena, term->term.numbers, term->term.bytes, 1);
    FG_TRY(p->arena.status);
    term->term.numbers = statement;
    fg_swept_node *ends[2];
    for (uint32_t end = 0; end < 2; end++) {
        FG_TRY(node_of(p, term, end, &ends[end]));
        FG_TRY(fg_find_estimate(&p->sweep, ends[end]));
    }
    fg_restate_poses(statement, ends[0]->anchor, ends[1]->anchor, statement->rows);
    return FG_OK;
}

/* By its residual at the estimates. The term's numbers are the pass's own. */
static fg_status weigh(pass *p, fg_new_term *term) {
    fg_statement *statement = (fg_statement *)term->term.numbers;
    const double *coefficients = statement->rows;
    double square = 0;
    for (size_t row = 0; row < statement->height; row++) {
        double residual = 0;
        for (uint32_t i = 0; i < term->term.node_count; coefficients += term->sizes[i++]) {
            fg_swept_node *node;
            FG_TRY(node_of(p, term, i, &node));
            residual += pull_of(node, coefficients);
        }
        residual -= *coefficients++;
        square += residual * residual;
    }
    statement->weight =
        fg_weight_at(statement, fg_width_of_term(term), square, &term->term.log_scale);
    return FG_OK;
}

static fg_status restate(pass *p) {
    fg_numbering others = {.arena = &p->arena};
    fg_term_list list = {p->recalled.terms, 0, p->recalled.capacity};
    for (uint32_t i = 0; i < p->restated.count; i++) {
        fg_new_term *term = &list.terms[list.count];
        *term = p->recalled.terms[i];
        const bool relates_poses = fg_statement_of(&term->term)->kind == FG_GROUP_POSES;
        FG_TRY(relates_poses ? restate_poses(p, term) : fg_enrol(&others, term->term.id, NULL));
        list.count += relates_poses;
    }
    FG_TRY(fg_state_anew(&p->sweep, &others, false, &list));
    for (fg_new_term *term = list.terms; term < list.terms + list.count; term++) {
        FG_TRY(fg_statement_of(&term->term)->is_robust ? weigh(p, term) : FG_OK);
    }
    return fg_update_tree(p->update, &list, NULL);
}

/* Leaves `restated` empty if no term is stale. */
static fg_status run_round(pass *p, const fg_numbering *stated) {
    const fg_staleness *staleness;
    FG_TRY(fg_sweep_tree(p->update, stated, &p->arena, &p->sweep));
    FG_TRY(fg_judge_suspects(&p->sweep, &staleness));
    FG_TRY(choose_stale(p, staleness));
    FG_TRY(choose_turned(p));
    FG_TRY(choose_unpolished(p));
    FG_TRY(move_anchors(p));
    FG_TRY(recall_misweighed(p, staleness));
    if (p->restated.count == 0) {
        return FG_OK;
    }
    return p->update->mirror->rounds < MOST_ROUNDS ? restate(p) : FG_DECLINED;
}

fg_status fg_relinearise(fg_update *update) {
    fg_arena earlier, lists; /* what each round restates outlasts it by one */
    fg_arena_init(&earlier, update->context);
    fg_numbering stated = update->changes.rows;
    fg_status status = FG_OK;
    for (bool again = update->mirror->is_nonlinear; again && status == FG_OK;) {
        pass p = {.update = update};
        fg_arena_init(&p.arena, update->context);
        fg_arena_init(&lists, update->context);
        p.restated.arena = &lists;
        status = run_round(&p, &stated);
        fg_arena_free(&p.arena);
        fg_arena_free(&earlier);
        earlier = lists;
        stated = p.restated;
        again = stated.count > 0;
    }
    fg_arena_free(&earlier);
    return status;
}
