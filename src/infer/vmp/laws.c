/* Each block of a scale family, and each count, has the form
 *
 *     log f = a log|V Q| + a log|P| - tr(V Q P) + constant + base measure,
 *
 * where V is known, P is the child's block and Q the parameter's. Q is the identity if there is no
 * parameter, and otherwise V is a multiple of the identity. A count is a, and its P is 1. */
#include "infer/vmp/laws.h"

#include <string.h>

#include "base/memory.h"
#include "infer/forms/formulas.h"
#include "infer/forms/gradient.h"
#include "infer/vmp/stand_in.h"

#include "math/tails.h"

enum { WORK_PER_BLOCK = 80 };

/* P or Q. */
typedef struct {
    fg_conjugate *belief; /* NULL if it is known */
    size_t at;
    const double *expected;
} party;

typedef struct {
    const fg_vmp_model *model;
    const fg_vmp_group *group;
    fg_exponential_family family;
    size_t side, blocks;
    int of, shape, parameter; /* arguments */
    double *known, *identity; /* as a block's `expected` */
    double *v, *v_inverse, *spare;

    /* The block in hand. */
    size_t row, block;
    party child, parent;
    double a, log_v;
} reader;

static bool is_matrix_family(fg_exponential_family family) {
    return family == FG_IS_WISHART || family == FG_IS_INVERSE_WISHART;
}

static fg_status reader_init(const fg_vmp_model *model, const fg_vmp_group *group, reader *r) {
    const fg_conjugacy *conjugacy = &group->conjugacy;
    *r = (reader){.model = model,
                  .group = group,
                  .family = conjugacy->family,
                  .of = fg_vmp_argument(group, conjugacy->of),
                  .shape = fg_vmp_argument(group, conjugacy->shape),
                  .parameter = fg_vmp_argument(group, conjugacy->parameter)};
    const fg_argument *of = &group->batch.factor->arguments[r->of];
    const bool has_axis = is_matrix_family(r->family) || r->family == FG_IS_DIRICHLET;
    r->side = has_axis && of->rank > 0 ? of->shape[of->rank - 1] : 1;
    const size_t width = is_matrix_family(r->family) ? r->side * r->side : r->side;
    r->blocks = of->size / width;
    r->known = FG_ZEROS(model->arena, double, 7 * (1 + width));
    FG_TRY(model->arena->status);
    r->identity = r->known + 1 + width;
    r->v = r->identity + 1 + width;
    r->v_inverse = r->v + width;
    r->spare = r->v_inverse + width;
    fg_identity(is_matrix_family(r->family) ? r->side : 1, r->identity + 1);
    r->known[1] = 1;
    return FG_OK;
}

/* Which of the numbers is entry i of the block's matrix, or -1 for a zero off the diagonal. */
static ptrdiff_t source_of(const reader *r, fg_channel_row from, size_t i) {
    const size_t n = r->side;
    if (from.size >= n * n) {
        return (ptrdiff_t)(from.size > n * n ? r->block * n * n + i : i);
    }
    return i % (n + 1) != 0 ? -1 : from.size == 1 ? 0 : (ptrdiff_t)(i / n);
}

/* Reads the block's matrix, or its inverse, into `matrix`, and the other into `inverse`. Returns
 * the first's log determinant. */
static double read_matrix(const reader *r, fg_channel_row from, bool inverted, double *matrix,
                          double *inverse) {
    double *plain = inverted ? inverse : matrix;
    for (size_t i = 0; i < r->side * r->side; i++) {
        const ptrdiff_t source = source_of(r, from, i);
        plain[i] = source < 0 ? 0 : from.values[source];
    }
    const double log_det = fg_invert(r->side, plain, r->spare, inverted ? matrix : inverse);
    return inverted ? -log_det : log_det;
}

static fg_status read_parent(reader *r) {
    const size_t n = r->side;
    const fg_channel_row given = fg_channel_in(r->group, r->parameter, r->row);
    const fg_vmp_place place =
        fg_vmp_find_parameter(r->model, r->group, r->row, (size_t)source_of(r, given, 0));
    r->parent = (party){.expected = r->identity};
    if (place.node == FG_VMP_NONE) {
        return FG_OK;
    }
    fg_conjugate *c = fg_vmp_conjugate(r->model, place.node);
    if (!c || c == r->child.belief || fg_is_proportions(c->family) || c->side != n ||
        given.size < n * n || fg_is_inverted(c->family) != (r->family == FG_IS_WISHART)) {
        return fg_vmp_decline_use(r->model, r->group, place.node);
    }
    const size_t at = place.component / (n * n) * fg_block_length(c);
    r->parent = (party){c, at, c->expected + at};
    return FG_OK;
}

static fg_status read_child(reader *r) {
    const fg_channel_row of = fg_channel_in(r->group, r->of, r->row);
    const uint32_t node = fg_vmp_locate(r->model, r->group, r->row, r->of, 0).node;
    r->child = (party){.expected = r->known};
    if (r->family == FG_IS_POISSON) {
        r->a = of.values[r->block];
        return node == FG_VMP_NONE || r->model->nodes[node].role == FG_VMP_LEAF
                   ? FG_OK
                   : fg_vmp_decline(r->model, r->group, "has missing counts that others read");
    }
    const fg_channel_row shape = fg_channel_in(r->group, r->shape, r->row);
    r->a = shape.values[shape.size > 1 ? r->block : 0] / (is_matrix_family(r->family) ? 2 : 1);
    if (node != FG_VMP_NONE) {
        fg_conjugate *c = fg_vmp_conjugate(r->model, node);
        const size_t at = r->block * fg_block_length(c);
        r->child = (party){c, at, c->expected + at};
    } else {
        r->known[0] = read_matrix(r, of, fg_is_inverted(r->family), r->known + 1, r->v);
    }
    return FG_OK;
}

static fg_status read_block(reader *r) {
    FG_TRY(read_child(r));
    FG_TRY(read_parent(r));
    r->log_v = read_matrix(r, fg_channel_in(r->group, r->parameter, r->row),
                           r->family == FG_IS_WISHART, r->v, r->v_inverse);
    if (is_matrix_family(r->family)) {
        fg_scale(r->side * r->side, 0.5, r->v);
        fg_scale(r->side * r->side, 2, r->v_inverse);
        r->log_v -= (double)r->side * M_LN2;
    }
    if (r->family == FG_IS_POISSON && *r->v == 0 && !(r->a > 0)) {
        r->log_v = *r->v_inverse = 0; /* no exposure, and no events */
    }
    const bool has_shape = r->family == FG_IS_POISSON || 2 * r->a > (double)r->side - 1;
    return has_shape && isfinite(r->log_v) && isfinite(r->known[0])
               ? FG_OK
               : fg_vmp_decline(r->model, r->group, "has a value outside its range");
}

/* The power of |P| in the base measure. */
static double base_power(const reader *r) {
    return (fg_is_inverted(r->family) ? 1 : -1) * (double)(r->side + 1) / 2;
}

static double constant_of(const reader *r) {
    return r->a * r->log_v -
           (r->family == FG_IS_POISSON ? fg_log_gamma(r->a + 1) : fg_log_multigamma(r->side, r->a));
}

static fg_status add_link(const reader *r, party to, party from) {
    fg_link *link = FG_TAKE(r->model->arena, fg_link, 1);
    FG_TRY(r->model->arena->status);
    *link = (fg_link){to.belief->links, to.at, from.expected, *r->v};
    to.belief->links = link;
    return FG_OK;
}

static fg_status add_scale(reader *r, fg_vmp_model *model) {
    FG_TRY(read_block(r));
    if (isnan(r->a)) {
        return FG_OK;
    }
    const size_t square = r->side * r->side;
    double *child = r->child.belief ? r->child.belief->fixed + r->child.at : NULL;
    double *parent = r->parent.belief ? r->parent.belief->fixed + r->parent.at : NULL;
    model->constant += constant_of(r) + (child ? 0 : (r->a + base_power(r)) * r->known[0]);
    if (child && parent) {
        child[0] += r->a;
        parent[0] += r->a;
        model->is_coupled = true;
        FG_TRY(add_link(r, r->child, r->parent));
        return add_link(r, r->parent, r->child);
    }
    if (child) {
        child[0] += r->a;
        fg_axpy(square, 1, r->v, child + 1);
    } else if (parent) {
        parent[0] += r->a;
        fg_axpy(square, *r->v, r->known + 1, parent + 1);
    } else {
        model->constant -= fg_dot(square, r->v, r->known + 1);
    }
    return FG_OK;
}

/* Adds to the gradient of F, given that of log f with respect to `matrix`: which is the channel's
 * own matrix, or else its inverse. */
static void add_slopes(const reader *r, fg_channel_row to, const double *slopes, double scale,
                       const double *inverse) {
    const size_t n = r->side;
    double *half = r->spare + n * n;
    double *whole = half + n * n;
    if (inverse) {
        fg_fill(2 * n * n, 0, half);
        fg_multiply(n, n, n, 1, inverse, FG_AS_IS, slopes, FG_AS_IS, half);
        fg_multiply(n, n, n, -1, half, FG_AS_IS, inverse, FG_AS_IS, whole);
    }
    for (size_t i = 0; to.gradient && i < n * n; i++) {
        const ptrdiff_t source = source_of(r, to, i);
        if (source >= 0) {
            to.gradient[source] -= scale * (inverse ? whole : slopes)[i];
        }
    }
}

static void add_gradients(const reader *r, const double *product) {
    const size_t n = r->side;
    const double *p = r->child.expected + 1;
    const bool halves = is_matrix_family(r->family);
    const fg_channel_row shape = fg_channel_in(r->group, r->shape, r->row);
    if (shape.gradient) {
        shape.gradient[shape.size > 1 ? r->block : 0] -=
            (r->log_v + r->parent.expected[0] + r->child.expected[0] - fg_multidigamma(n, r->a)) /
            (halves ? 2 : 1);
    }
    double *slopes = r->spare;
    for (size_t i = 0; i < n * n; i++) {
        slopes[i] = r->a * r->v_inverse[i] - product[i];
    }
    const bool inverts = r->family == FG_IS_WISHART; /* V = inverse(2 scale) */
    add_slopes(r, fg_channel_in(r->group, r->parameter, r->row), slopes,
               inverts  ? 2
               : halves ? 0.5
                        : 1,
               inverts ? r->v : NULL);
    const fg_channel_row of = fg_channel_in(r->group, r->of, r->row);
    if (of.gradient && !r->child.belief && r->family != FG_IS_POISSON) {
        fg_invert(n, p, slopes + n * n, slopes);
        fg_scale(n * n, r->a + base_power(r), slopes);
        fg_multiply(n, n, n, -1, r->v, FG_AS_IS, r->parent.expected + 1, FG_AS_IS, slopes);
        add_slopes(r, of, slopes, 1, fg_is_inverted(r->family) ? p : NULL);
    }
}

static fg_status credit_scale(reader *r) {
    FG_TRY(read_block(r));
    if (isnan(r->a)) {
        return FG_OK;
    }
    const size_t n = r->side;
    double *product = r->spare + n * n;
    fg_set_product(n, n, n, r->parent.expected + 1, FG_AS_IS, r->child.expected + 1, FG_AS_IS,
                   product);
    r->group->plate->energy -= constant_of(r) + r->a * r->parent.expected[0] +
                               (r->a + base_power(r)) * r->child.expected[0] -
                               fg_dot(n * n, r->v, product);
    add_gradients(r, product);
    return FG_OK;
}

/* Proportions */

/* The block's i-th concentration, as one number. */
static fg_channel_row concentration_of(const reader *r, size_t i) {
    const bool is_beta = r->family == FG_IS_BETA;
    const fg_channel_row all =
        fg_channel_in(r->group, is_beta && i == 0 ? r->parameter : r->shape, r->row);
    const size_t at = all.size == 1 ? 0 : is_beta ? r->block : (r->block * r->side + i) % all.size;
    return (fg_channel_row){all.values + at, all.gradient ? all.gradient + at : NULL, 1};
}

/* Adds the block to the model or, without one, credits it. */
static fg_status visit_proportions(const reader *r, fg_vmp_model *model) {
    const uint32_t node = fg_vmp_locate(r->model, r->group, r->row, r->of, 0).node;
    const fg_conjugate *c = fg_vmp_conjugate(r->model, node);
    double total = 0;
    for (size_t i = 0; i < c->side; i++) {
        total += *concentration_of(r, i).values;
    }
    double constant = fg_log_gamma(total);
    for (size_t i = 0, at = r->block * c->side; i < c->side; i++, at++) {
        const fg_channel_row alpha = concentration_of(r, i);
        constant -= fg_log_gamma(*alpha.values);
        if (model) {
            c->fixed[at] += *alpha.values;
            continue;
        }
        r->group->plate->energy -= (*alpha.values - 1) * c->expected[at];
        if (alpha.gradient) {
            *alpha.gradient -= fg_digamma(total) - fg_digamma(*alpha.values) + c->expected[at];
        }
    }
    if (model) {
        model->constant += constant;
    } else {
        r->group->plate->energy -= constant;
    }
    return FG_OK;
}

static fg_status visit_blocks(reader *r, fg_vmp_model *adding_to) {
    const double side = (double)r->side;
    const double work = WORK_PER_BLOCK * side * (is_matrix_family(r->family) ? side * side : 1);
    for (r->row = 0; r->row < r->group->count; r->row++) {
        for (r->block = 0; r->block < r->blocks; r->block++) {
            FG_TRY(fg_spend(r->model->context, work));
            FG_TRY(fg_is_proportions(r->family) ? visit_proportions(r, adding_to)
                   : adding_to                  ? add_scale(r, adding_to)
                                                : credit_scale(r));
        }
    }
    return FG_OK;
}

fg_status fg_laws_add(fg_vmp_model *model, fg_vmp_group *group) {
    FG_TRY(fg_vmp_stand_in(model, group));
    const fg_factor *factor = group->batch.factor;
    for (int i = 0; i < factor->argument_count; i++) {
        if (factor->arguments[i].source == FG_FROM_FORMULA) {
            FG_TRY(fg_evaluate_formula(model->context, &group->batch, i, false, model->arena));
        }
    }
    reader r;
    FG_TRY(reader_init(model, group, &r));
    if ((r.shape >= 0 && !group->batch.operands[r.shape].known) ||
        (fg_is_proportions(r.family) && group->parameter >= 0)) {
        return fg_vmp_decline(model, group, "has an unknown shape, which no prior is conjugate to");
    }
    return visit_blocks(&r, model);
}

fg_status fg_laws_credit(const fg_vmp_model *model, const fg_vmp_group *group) {
    reader r;
    FG_TRY(reader_init(model, group, &r));
    FG_TRY(visit_blocks(&r, NULL));
    FG_TRY(fg_pull_back_formulas(model->context, &(fg_plate){.batch = group->batch}, model->arena));
    fg_vmp_return_gradients(model, group);
    return FG_OK;
}
