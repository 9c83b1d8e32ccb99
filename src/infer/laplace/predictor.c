/* Generalised linear models. Where the unknowns enter a factor only through a predictor p = J x +
 * c, its Hessian is J' h J, and h takes differences in each entry of p and not in each of x. */
#include "base/memory.h"
#include "infer/forms/bends.h"
#include "infer/forms/formulas.h"
#include "infer/laplace/curvature.h"
#include "math/dense.h"
#include "math/tall.h"

typedef struct {
    const fg_group *group;
    fg_arena *arena;
    int argument;
    size_t size;
} predictor;

/* The one formula that reads all the free arguments, or -1. */
static int find_formula(const fg_group *group) {
    const fg_factor *factor = group->batch.factor;
    for (int i = 0; i < factor->argument_count; i++) {
        const fg_argument *formula = &factor->arguments[i];
        bool reads_all = formula->source == FG_FROM_FORMULA && 2 * formula->size < group->widest &&
                         formula->size <= FG_GRAM_ROWS;
        for (int j = 0; reads_all && j < factor->argument_count; j++) {
            const bool is_read =
                j >= formula->first_input && j < formula->first_input + formula->input_count;
            reads_all = !group->free[j] || (is_read && factor->arguments[j].domain == FG_REAL);
        }
        if (reads_all) {
            return i;
        }
    }
    return -1;
}

static fg_status test_affine(const predictor *p, bool *affine) {
    fg_batch open = p->group->batch;
    open.operands = fg_arena_copy(p->arena, open.operands, (size_t)open.factor->argument_count,
                                  sizeof(fg_operand));
    FG_TRY(p->arena->status);
    for (int i = 0; i < open.factor->argument_count; i++) {
        open.operands[i].known = !p->group->free[i];
    }
    fg_dependence dependence;
    FG_TRY(fg_dependence_of(&open, p->argument, p->arena, &dependence));
    *affine = dependence.affine;
    return FG_OK;
}

/* J, by row, with `widest` columns. */
static fg_status find_jacobians(const predictor *p, double *jacobians) {
    const fg_group *group = p->group;
    double *identity = FG_TAKE(p->arena, double, p->size * p->size);
    FG_TRY(p->arena->status);
    fg_identity(p->size, identity);
    for (size_t i = 0; i < group->slot_count; i++) {
        fg_slope slope = {
            .formula = p->argument, .input = group->slots[i].argument, .outer = {identity, 0}};
        fg_port port;
        if (!group->free[slope.input]) {
            continue;
        }
        FG_TRY(fg_find_slope(group->estimate->context, &group->batch, p->size, true, p->arena,
                             &slope, &port));
        for (size_t at = 0; at < group->row_count * p->size; at++) {
            const fg_slot_binding *binding = &fg_bindings_of(group, at / p->size)[i];
            if (binding->column != FG_NOTHING) {
                fg_chart_pull(fg_chart_at(group->estimate, binding->node), binding->value,
                              fg_row(port.matrix, at / p->size) + at % p->size * port.size,
                              jacobians + at * group->widest + binding->column);
            }
        }
    }
    return FG_OK;
}

static fg_status curve(const predictor *p) {
    const fg_group *group = p->group;
    const size_t entries = group->row_count * p->size;
    double *jacobians = FG_ZEROS(p->arena, double, fg_multiply_sizes(entries, group->widest));
    fg_bends h = {0};
    fg_group_load(group, NULL);
    FG_TRY(fg_find_bends(group->estimate->context, &group->batch, p->argument, p->arena, &h));
    FG_TRY(find_jacobians(p, jacobians));
    const bool pooled = group->term_count == 1;
    for (size_t first = 0, count; first < group->row_count; first += count) {
        count = pooled ? fg_min_size(FG_GRAM_ROWS, group->row_count - first) : 1;
        FG_TRY(
            fg_spend(group->estimate->context,
                     (double)count * (40 + (double)(p->size * group->widest * group->widest) / 8)));
        const fg_fit_term term = fg_term_of(group, pooled ? 0 : first);
        const fg_tall rows = {{jacobians + first * p->size * group->widest, group->widest},
                              term.width};
        const fg_rows bends = {h.bends + first * p->size * p->size, p->size * p->size};
        FG_KERNELS_FOR(fg_tall, group->estimate->context->isa)
            ->add_gram(&(fg_gram){count, p->size, rows, rows, bends, .upper = false},
                       (fg_block){term.matrix, term.width});
    }
    return FG_OK;
}

/* A predictor at the edge of its domain is left to the general differences. */
fg_status fg_curve_through_predictor(const fg_group *group, fg_arena *scratch, bool *found) {
    predictor p = {.group = group, .arena = scratch, .argument = find_formula(group)};
    *found = false;
    FG_TRY(p.argument >= 0 ? test_affine(&p, found) : FG_OK);
    if (!*found) {
        return FG_OK;
    }
    p.size = group->batch.factor->arguments[p.argument].size;
    const fg_status status = curve(&p);
    *found = status == FG_OK;
    return status == FG_INVALID ? FG_OK : status;
}
