#include "infer/mixed/sum/window.h"

#include <math.h>
#include <string.h>

#include "infer/mixed/softening.h"
#include "math/dense.h"

enum { WORK_PER_STAGE = 1000, WORK_PER_BRANCH = 100, WORK_PER_ROW = 30 };

/* A hard row has a gradient only as the limit of soft ones. It is given this share of the least
 * noise. */
static const double softness = 1e-5;

fg_status fg_window_init(const fg_mixed *model, const fg_filter_plan *plan, fg_arena *arena,
                         fg_window *window) {
    uint32_t *by_node = FG_TAKE(arena, uint32_t, model->component.network->node_count);
    *window = (fg_window){.model = model, .plan = plan, .states = by_node, .places = by_node};
    FG_TRY(arena->status);
    return model->lowered.query->gradient ? fg_find_sharpness(model, arena, &window->sharpness)
                                          : FG_OK;
}

static uint32_t size_of(const fg_window *w, uint32_t node) {
    return w->model->component.network->sizes[node];
}

static fg_status lay_out_nodes(fg_window *w, const fg_filter_stage *stage, fg_arena *scratch) {
    w->nodes =
        (fg_node_list){w->plan->nodes + stage->first_node, stage[1].first_node - stage->first_node};
    uint32_t *switches = FG_TAKE(scratch, uint32_t, w->nodes.count);
    FG_TRY(scratch->status);
    w->switches = (fg_node_list){switches, 0};
    w->size = w->kept_size = 0;
    w->branches_each = w->group_count = 1;
    for (uint32_t i = 0; i < w->nodes.count; i++) {
        const uint32_t node = w->nodes.nodes[i];
        if (fg_is_switch(w->model, node)) {
            switches[w->switches.count++] = node;
            w->branches_each *= i < stage->carried ? 1 : size_of(w, node);
            w->group_count *= fg_window_closes(w, node) ? 1 : size_of(w, node);
            continue;
        }
        w->places[node] = (uint32_t)w->size;
        for (uint32_t k = 0; k < size_of(w, node) && !fg_window_closes(w, node); k++) {
            w->kept[w->kept_size++] = w->size + k;
        }
        w->size += size_of(w, node);
    }
    w->branch_count = w->parents->count * w->branches_each;
    return FG_OK;
}

static fg_status list_terms(fg_window *w, const fg_filter_stage *stage, fg_arena *scratch) {
    const fg_component *component = &w->model->component;
    const uint32_t count = stage[1].first_term - stage->first_term;
    w->relations = FG_TAKE(scratch, fg_relation, count);
    w->tables = FG_TAKE(scratch, fg_window_table, count);
    FG_TRY(scratch->status);
    w->relation_count = w->table_count = 0;
    size_t rows = w->size;
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t term = w->plan->terms[stage->first_term + i];
        if (!fg_is_table(w->model, term)) {
            fg_relation *relation = &w->relations[w->relation_count++];
            FG_TRY(fg_read_relation(w->model, term, scratch, relation));
            rows += relation->cases->rows.height;
            continue;
        }
        size_t *strides =
            FG_TAKE(scratch, size_t, fg_nodes_of_term(component->network, term).count);
        FG_TRY(scratch->status);
        w->tables[w->table_count++] =
            (fg_window_table){term, fg_term_table(component, term, strides), strides};
    }
    w->work_per_branch = WORK_PER_BRANCH + (double)(rows + w->table_count) *
                                               (WORK_PER_ROW + 2 * (double)(w->size * w->size));
    return FG_OK;
}

fg_status fg_window_enter(fg_window *w, uint32_t stage, const fg_hypotheses *parents,
                          fg_arena *scratch) {
    FG_TRY(fg_spend(w->model->lowered.context, WORK_PER_STAGE));
    w->stage = stage;
    w->parents = parents;
    w->kept = FG_TAKE(scratch, size_t, FG_MOST_OPEN_NUMBERS);
    FG_TRY(lay_out_nodes(w, &w->plan->stages[stage], scratch));
    FG_TRY(list_terms(w, &w->plan->stages[stage], scratch));
    const size_t size = w->size;
    const size_t most_columns = size + parents->size;
    w->belief = (fg_rooted){.size = size,
                            .mean = FG_TAKE(scratch, double, size),
                            .columns = FG_TAKE(scratch, double, size *most_columns),
                            .gain = FG_TAKE(scratch, double, size),
                            .seen = FG_TAKE(scratch, double, most_columns)};
    w->row = FG_TAKE(scratch, double, size);
    w->regression = FG_TAKE(scratch, double, size * w->kept_size);
    w->smoothed = FG_TAKE(scratch, double, size *(size + 1));
    w->spare = FG_TAKE(scratch, double, size * w->kept_size);
    return scratch->status;
}

/* Returns the group that the branch leads to. */
static uint32_t set_states(const fg_window *w, uint32_t branch) {
    uint32_t rest = w->parents->items[fg_parent_of(w, branch)].group * w->branches_each +
                    branch % w->branches_each;
    uint32_t group = 0;
    for (uint32_t i = w->switches.count, stride = 1; i-- > 0;) {
        const uint32_t node = w->switches.nodes[i];
        w->states[node] = rest % size_of(w, node);
        rest /= size_of(w, node);
        if (!fg_window_closes(w, node)) {
            group += stride * w->states[node];
            stride *= size_of(w, node);
        }
    }
    return group;
}

size_t fg_window_entry(const fg_window *w, const fg_window_table *table) {
    return fg_entry_at(fg_nodes_of_term(w->model->component.network, table->term), table->strides,
                       w->states);
}

static double log_of_tables(const fg_window *w) {
    double sum = 0;
    for (const fg_window_table *table = w->tables; table < w->tables + w->table_count; table++) {
        sum += fg_log_entry(table->view, fg_window_entry(w, table));
    }
    return sum;
}

/* The parent's belief of the nodes that are carried, with each new component flat. */
static void start_belief(fg_window *w, uint32_t parent) {
    const fg_hypotheses *parents = w->parents;
    const size_t old = parents->size;
    const size_t old_flat = parents->items[parent].flat;
    fg_rooted *belief = &w->belief;
    belief->flat = old_flat + w->size - old;
    belief->count = old + belief->flat;
    memset(belief->columns, 0, belief->count * w->size * sizeof(double));
    fg_find_root(old, fg_cov_of(parents, parent), w->size, belief->columns);
    for (size_t c = 0; c < old_flat; c++) {
        memcpy(belief->columns + (old + c) * w->size, fg_flat_of(parents, parent) + c * old,
               old * sizeof(double));
    }
    for (size_t i = 0; i < w->size; i++) {
        belief->mean[i] = i < old ? fg_mean_of(parents, parent)[i] : 0;
    }
    for (size_t i = old; i < w->size; i++) {
        belief->columns[(old_flat + i) * w->size + i] = 1;
    }
}

double fg_window_noise(const fg_window *w, const fg_relation *relation, const fg_switch_case *which,
                       size_t row) {
    if (row < which->rows.height - which->rows.hard) {
        return 1;
    }
    return w->sharpness && fg_wants_adjoints(&w->model->lowered.plates[which->term.plate].form)
               ? softness * fg_sharpest_noise(w->model, w->sharpness, relation,
                                              which->rows.matrix + row * relation->width)
               : 0;
}

static void spread_row(const fg_window *w, const fg_relation *relation, const double *entries) {
    memset(w->row, 0, w->size * sizeof *w->row);
    for (uint32_t i = 0; i < relation->reals.count; i++) {
        const uint32_t node = relation->reals.nodes[i];
        for (uint32_t k = 0; k < size_of(w, node); k++) {
            w->row[w->places[node] + k] = *entries++;
        }
    }
}

/* The logarithm of a relation's integral, or for the best state of its peak, given all before it.
 * NaN if it is an exact constraint that holds already. */
static double absorb_relation(fg_window *w, const fg_relation *relation) {
    const fg_switch_case *which = fg_case_at(w->model, relation, w->states);
    const fg_white_rows *rows = &which->rows;
    const bool at_peak = w->model->lowered.query->goal == FG_FIND_BEST;
    double sum = rows->log_det;
    for (size_t i = 0; i < rows->height; i++) {
        const double noise = fg_window_noise(w, relation, which, i);
        spread_row(w, relation, rows->matrix + i * relation->width);
        const fg_surprise surprise = fg_rooted_absorb(&w->belief, w->row, rows->offset[i], noise);
        if (surprise.variance == 0) {
            return surprise.misfit > 0 ? -INFINITY : NAN;
        }
        sum -= 0.5 * (surprise.misfit +
                      (at_peak ? noise * FG_LOG_TWO_PI : FG_LOG_TWO_PI + log(surprise.variance)));
    }
    return sum;
}

static double absorb_relations(fg_window *w, uint32_t branch) {
    start_belief(w, fg_parent_of(w, branch));
    double sum = 0;
    for (size_t i = 0; i < w->relation_count && isfinite(sum); i++) {
        sum += absorb_relation(w, &w->relations[i]);
    }
    return sum;
}

fg_status fg_window_branch(fg_window *w, uint32_t branch, fg_hypotheses *children) {
    fg_context *context = w->model->lowered.context;
    FG_TRY(fg_spend(context, w->work_per_branch));
    fg_hypothesis *child = &children->items[branch];
    *child = w->parents->items[fg_parent_of(w, branch)];
    child->group = (uint16_t)set_states(w, branch);
    child->log_weight += log_of_tables(w);
    child->log_weight += child->log_weight > -INFINITY ? absorb_relations(w, branch) : 0;
    if (child->log_weight == -INFINITY) {
        return FG_OK;
    }
    const fg_rooted *belief = &w->belief;
    if (!isfinite(child->log_weight) || belief->flat > w->kept_size) {
        return FG_FAIL(&context->error, FG_DECLINED,
                       "some state of the switches cannot be weighed");
    }
    child->flat = (uint16_t)belief->flat;
    fg_rooted_cov(belief, w->kept, w->kept_size, fg_cov_of(children, branch));
    const double *flat = belief->columns + (belief->count - belief->flat) * w->size;
    for (size_t i = 0; i < w->kept_size; i++) {
        fg_mean_of(children, branch)[i] = belief->mean[w->kept[i]];
        for (size_t c = 0; c < belief->flat; c++) {
            fg_flat_of(children, branch)[c * w->kept_size + i] = flat[c * w->size + w->kept[i]];
        }
    }
    return FG_OK;
}

/* The k-th component is fixed at its mean plus d_k, where those before it predicted G d. One that
 * they fix already is passed over, since a regression on its rounding errors would be vast. */
void fg_window_regress(fg_window *w, uint32_t branch) {
    set_states(w, branch);
    absorb_relations(w, branch);
    const size_t kept = w->kept_size;
    memset(w->regression, 0, w->size * kept * sizeof *w->regression);
    memset(w->row, 0, w->size * sizeof *w->row);
    double deviations[FG_MOST_OPEN_NUMBERS];
    double unexplained[FG_MOST_OPEN_NUMBERS];
    for (size_t k = 0; k < kept; k++) {
        fg_rooted_cov(&w->belief, &w->kept[k], 1, &deviations[k]);
        deviations[k] = sqrt(deviations[k]);
    }
    for (size_t k = 0; k < kept; k++) {
        double magnitude = 0;
        for (size_t j = 0; j <= k; j++) {
            unexplained[j] = (j == k) - w->regression[w->kept[k] * kept + j];
            magnitude += fabs(unexplained[j]) * deviations[j];
        }
        if (fg_rooted_is_fixed(&w->belief, w->kept[k], magnitude * magnitude)) {
            continue;
        }
        w->row[w->kept[k]] = 1;
        fg_rooted_absorb(&w->belief, w->row, w->belief.mean[w->kept[k]], 0);
        w->row[w->kept[k]] = 0;
        for (size_t i = 0; i < w->size; i++) {
            for (size_t j = 0; j <= k; j++) {
                w->regression[i * kept + j] += w->belief.gain[i] * unexplained[j];
            }
        }
    }
}

/* With G the regression, the covariance of x is what is left given the kept components, plus
 * G times theirs times G'. */
void fg_window_carry_back(const fg_window *w, const double *kept, double *carried) {
    const size_t size = w->size;
    const size_t count = w->kept_size;
    double *mean = w->smoothed;
    double *cov = mean + size;
    for (size_t i = 0; i < size; i++) {
        mean[i] = w->belief.mean[i];
        for (size_t k = 0; k < count; k++) {
            mean[i] += w->regression[i * count + k] * (kept[k] - w->belief.mean[w->kept[k]]);
        }
    }
    fg_rooted_cov(&w->belief, NULL, size, cov);
    fg_set_product(size, count, count, w->regression, FG_AS_IS, kept + count, FG_AS_IS, w->spare);
    fg_multiply(size, size, count, 1, w->spare, FG_AS_IS, w->regression, FG_TRANSPOSED, cov);
    const size_t old = w->parents->size;
    for (size_t i = 0; i <= old; i++) {
        memcpy(carried + i * old, w->smoothed + i * size, old * sizeof *carried);
    }
}
