#include "infer/vmp/reals.h"

#include <string.h>

#include "base/memory.h"
#include "infer/terms/given.h"
#include "infer/terms/linear_term.h"
#include "math/dense.h"

enum { WORK_PER_POOL = 40 };

typedef struct fg_real_term {
    fg_rows_pool *pool; /* or else one of the component's terms, with its whitened noise */
    uint32_t term, hard;
    const double *transform;
    double log_det;
} real_term;

fg_status fg_spend_on_pool(const fg_reals *reals, const fg_rows_pool *pool) {
    const double size = (double)(pool->shape.height + pool->shape.width);
    return fg_spend(reals->model->context, WORK_PER_POOL + size * size * size / 2);
}

/* Setting up */

typedef struct {
    fg_reals *reals;
    uint32_t *first_edge, *edge_node;
    fg_source_of_rows source;
    size_t widest;
} builder;

static void add_term(builder *b, real_term term, const uint32_t *nodes, uint32_t count) {
    fg_network *network = &b->reals->network;
    uint32_t edge = b->first_edge[network->term_count];
    size_t width = 0;
    for (uint32_t i = 0; i < count; i++) {
        b->edge_node[edge] = (uint32_t)b->reals->model->nodes[nodes[i]].index;
        width += network->sizes[b->edge_node[edge++]];
    }
    b->widest = fg_max_size(b->widest, width);
    b->reals->terms[network->term_count++] = term;
    b->first_edge[network->term_count] = edge;
}

static fg_status add_group(builder *b, const fg_vmp_group *group) {
    const fg_vmp_model *model = b->reals->model;
    const fg_network *outer = model->component->network;
    fg_term_noise noise = {0};
    for (uint32_t term = group->first; term < group->first + group->count; term++) {
        FG_TRY(fg_find_term_noise(model->component, term, model->arena, &noise, &b->source));
        const uint32_t *edges = outer->first_edge + term;
        add_term(b, (real_term){NULL, term, noise.hard, noise.transform, noise.log_det},
                 outer->edge_node + edges[0], edges[1] - edges[0]);
    }
    return FG_OK;
}

static fg_status make_room(builder *b) {
    fg_reals *reals = b->reals;
    const fg_vmp_model *model = reals->model;
    const fg_network *outer = model->component->network;
    size_t terms = 0;
    size_t edges = 0;
    size_t scratch = 0;
    for (const fg_rows_pool *pool = reals->pools; pool; pool = pool->next) {
        terms++;
        edges += pool->shape.node_count;
        scratch = fg_max_size(scratch, fg_pool_scratch(pool->shape.height, pool->shape.width));
    }
    for (const fg_vmp_group *g = model->groups; g < model->groups + model->group_count; g++) {
        if (g->plate->form.kind == FG_FORM_LINEAR) {
            terms += g->count;
            edges += outer->first_edge[g->first + g->count] - outer->first_edge[g->first];
        }
    }
    uint32_t *sizes = FG_TAKE(model->arena, uint32_t, model->real_count);
    reals->nodes = FG_TAKE(model->arena, uint32_t, model->real_count);
    reals->terms = FG_TAKE(model->arena, real_term, terms);
    reals->scratch = FG_TAKE(model->arena, double, scratch);
    b->first_edge = FG_ZEROS(model->arena, uint32_t, terms + 1);
    b->edge_node = FG_TAKE(model->arena, uint32_t, edges);
    FG_TRY(model->arena->status);
    for (uint32_t node = 0; node < outer->node_count; node++) {
        if (model->nodes[node].role == FG_VMP_REAL) {
            reals->nodes[model->nodes[node].index] = node;
            sizes[model->nodes[node].index] = outer->sizes[node];
        }
    }
    reals->network = (fg_network){.node_count = model->real_count,
                                  .sizes = sizes,
                                  .first_edge = b->first_edge,
                                  .edge_node = b->edge_node};
    return FG_OK;
}

static void read_triangle(const fg_rows_pool *pool, fg_equations *equations) {
    const size_t w = pool->shape.width;
    fg_fill(equations->height * w, 0, equations->matrix);
    *equations->offset = 0;
    for (size_t i = 0, row = 0; i < w; i++) {
        if (pool->matrix[i * (w + 1)] != 0) {
            fg_axpy(w, *pool->transform, pool->matrix + i * w, equations->matrix + row * w);
            equations->offset[row++] = *pool->transform * pool->offset[i];
        }
    }
}

static void read_term(void *user, uint32_t index, fg_equations *equations) {
    const fg_reals *reals = user;
    const real_term *term = &reals->terms[index];
    const fg_rows_pool *pool = term->pool;
    equations->hard = term->hard;
    equations->transform = term->transform;
    if (!pool) {
        fg_read_linear_term(reals->model->component, term->term, equations);
        return;
    }
    const size_t height = equations->height = fg_pool_height(pool);
    if (pool->shape.is_triangle) {
        read_triangle(pool, equations);
    } else {
        memcpy(equations->matrix, pool->matrix, height * pool->shape.width * sizeof(double));
        memcpy(equations->offset, pool->offset, height * sizeof(double));
    }
}

fg_status fg_reals_open(fg_reals *reals) {
    const fg_vmp_model *model = reals->model;
    builder b = {.reals = reals, .source = {.read = read_term, .user = reals}};
    FG_TRY(make_room(&b));
    for (const fg_vmp_group *g = model->groups; g < model->groups + model->group_count; g++) {
        FG_TRY(g->plate->form.kind == FG_FORM_LINEAR ? add_group(&b, g) : FG_OK);
    }
    for (fg_rows_pool *pool = reals->pools; pool; pool = pool->next) {
        const fg_pool_shape *shape = &pool->shape;
        if (shape->width > 0) {
            const real_term term = {pool, .transform = shape->is_triangle ? NULL : pool->transform};
            add_term(&b, term, shape->nodes, shape->node_count);
            b.source.tallest =
                fg_max_size(b.source.tallest, shape->is_triangle ? shape->width : shape->height);
        }
    }
    if (model->real_count == 0) {
        return FG_OK;
    }
    reals->spare.matrix =
        FG_TAKE(model->arena, double, fg_multiply_sizes(b.source.tallest, b.widest));
    reals->spare.offset = FG_TAKE(model->arena, double, b.source.tallest);
    reals->spare.offset_size = FG_TAKE(model->arena, double, b.source.tallest);
    reals->spare_row = FG_TAKE(model->arena, double, b.widest);
    FG_TRY(model->arena->status);
    FG_TRY(fg_sparse_analyse(model->context, &reals->network, &reals->plan));
    return fg_sparse_new(model->context, &reals->network, reals->plan, b.source, model->arena,
                         &reals->system);
}

/* Solving */

static bool wants_node(void *user, uint32_t node) {
    const fg_reals *reals = user;
    return fg_node_wanted(reals->model->component, reals->nodes[node]);
}

static void give_node(void *user, uint32_t node, const double *mean, const double *cov,
                      size_t stride) {
    const fg_reals *reals = user;
    fg_give_moments(reals->model->component, reals->nodes[node], mean, cov, stride);
}

static bool wants_pool(void *user, uint32_t index) {
    const fg_rows_pool *pool = ((const fg_reals *)user)->terms[index].pool;
    return pool && pool->shape.kind != FG_POOL_BARREN;
}

static bool wants_pool_or_adjoints(void *user, uint32_t index) {
    const fg_reals *reals = user;
    const real_term *term = &reals->terms[index];
    return term->pool ? wants_pool(user, index)
                      : fg_wants_adjoints(&fg_plate_of(reals->model->component, term->term)->form);
}

static void take_term(void *user, uint32_t index, const fg_linear_posterior *posterior,
                      const double *cov) {
    const fg_reals *reals = user;
    fg_rows_pool *pool = reals->terms[index].pool;
    if (!pool) {
        fg_term_adjoints(reals->model->component, reals->terms[index].term, posterior);
        return;
    }
    const size_t w = pool->shape.width;
    memcpy(pool->mean, posterior->mean, w * sizeof *pool->mean);
    memcpy(pool->cov, cov, w * w * sizeof *pool->cov);
}

static fg_status solve(const fg_reals *reals, const fg_sink *sink, fg_solution *solution) {
    const fg_component *component = reals->model->component;
    fg_error *error = &reals->model->context->error;
    FG_TRY(fg_sparse_solve(reals->system, sink, solution));
    if (solution->impossible_term != FG_NOTHING) {
        const uint32_t term = reals->terms[solution->impossible_term].term;
        return fg_impossible(component->problem, fg_plate_of(component, term),
                             fg_network_term(component->network, term).row);
    }
    if (solution->flat_node != FG_NOTHING) {
        return FG_FAIL(error, FG_DECLINED, "nothing determines %s; give it a prior",
                       fg_name_node(component, reals->nodes[solution->flat_node]).text);
    }
    return solution->redundant_term == FG_NOTHING
               ? FG_OK
               : FG_FAIL(error, FG_DECLINED, "an exact constraint is redundant");
}

fg_status fg_reals_read_noise(const fg_reals *reals) {
    for (fg_rows_pool *pool = reals->pools; pool; pool = pool->next) {
        FG_TRY(fg_spend_on_pool(reals, pool));
        fg_pool_read_noise(pool, reals->scratch);
    }
    return FG_OK;
}

fg_status fg_reals_update(fg_reals *reals, bool gives) {
    for (fg_rows_pool *pool = reals->pools; pool; pool = pool->next) {
        FG_TRY(fg_spend_on_pool(reals, pool));
        fg_pool_whiten(pool, reals->scratch);
    }
    const fg_sink sink = {.wants_node = wants_node,
                          .node = gives ? give_node : NULL,
                          .wants_term = gives ? wants_pool_or_adjoints : wants_pool,
                          .term = take_term,
                          .with_term_cov = true,
                          .only_term_moments = !gives,
                          .user = reals};
    fg_solution solution = {0};
    FG_TRY(reals->system ? solve(reals, &sink, &solution) : FG_OK);
    reals->means = solution.means;
    long double bound = solution.log_z;
    for (uint32_t i = 0; i < reals->network.term_count; i++) {
        bound += reals->terms[i].log_det;
    }
    for (fg_rows_pool *pool = reals->pools; pool; pool = pool->next) {
        FG_TRY(fg_spend_on_pool(reals, pool));
        bound += fg_pool_observe(pool, reals->scratch);
    }
    reals->bound = (double)bound;
    return FG_OK;
}

fg_status fg_reals_give_again(fg_reals *reals) {
    const fg_sink sink = {wants_node,
                          give_node,
                          wants_pool,
                          take_term,
                          .with_term_cov = true,
                          .only_term_moments = true,
                          .user = reals};
    fg_solution solution;
    return solve(reals, &sink, &solution);
}

fg_status fg_reals_draw(const fg_reals *reals, const fg_sink *sink) {
    fg_solution solution;
    return solve(reals, sink, &solution);
}

/* Vectors by unknown */

/* Where the unknowns of a pool's i-th node start and end. */
static const uint32_t *span_of(const fg_reals *reals, const fg_rows_pool *pool, uint32_t i) {
    return fg_sparse_first_unknowns(reals->plan) + reals->model->nodes[pool->shape.nodes[i]].index;
}

static void pick(const fg_reals *reals, const fg_rows_pool *pool, const double *vector,
                 double *own) {
    for (uint32_t i = 0; i < pool->shape.node_count; i++) {
        const uint32_t *span = span_of(reals, pool, i);
        for (uint32_t j = span[0]; j < span[1]; j++) {
            *own++ = vector[j];
        }
    }
}

static bool has_rows(const fg_rows_pool *pool) {
    return pool->shape.width > 0 &&
           (pool->shape.kind == FG_POOL_FIXED || pool->shape.kind == FG_POOL_SWITCHED);
}

fg_status fg_reals_impose(const fg_reals *reals, const double *means) {
    for (fg_rows_pool *pool = reals->pools; pool; pool = pool->next) {
        if (has_rows(pool)) {
            FG_TRY(fg_spend_on_pool(reals, pool));
            pick(reals, pool, means, pool->mean);
            fg_pool_observe(pool, reals->scratch);
        }
    }
    return FG_OK;
}

/* Adds A' T' T A change, for the soft rows of one term. */
static void add_pull(const fg_reals *reals, uint32_t term, const double *change, double *pulls) {
    const uint32_t *first = fg_sparse_first_unknowns(reals->plan);
    const uint32_t *nodes = reals->network.edge_node + reals->network.first_edge[term];
    const uint32_t *end = reals->network.edge_node + reals->network.first_edge[term + 1];
    fg_equations rows = reals->spare;
    read_term((void *)reals, term, &rows);
    const size_t h = rows.height;
    double *x = reals->spare_row, *moved = rows.offset, *white = rows.offset_size;
    size_t w = 0;
    for (const uint32_t *node = nodes; node < end; node++) {
        memcpy(x + w, change + first[*node], reals->network.sizes[*node] * sizeof *x);
        w += reals->network.sizes[*node];
    }
    fg_set_product(h, 1, w, rows.matrix, FG_AS_IS, x, FG_AS_IS, moved);
    if (rows.transform) {
        fg_set_product(h - rows.hard, 1, h, rows.transform, FG_AS_IS, moved, FG_AS_IS, white);
        fg_set_product(1, h, h - rows.hard, white, FG_AS_IS, rows.transform, FG_AS_IS, moved);
    }
    fg_set_product(1, w, h, moved, FG_AS_IS, rows.matrix, FG_AS_IS, x);
    for (const uint32_t *node = nodes; node < end; x += reals->network.sizes[*node++]) {
        fg_axpy(reals->network.sizes[*node], 1, x, pulls + first[*node]);
    }
}

void fg_reals_find_pulls(const fg_reals *reals, const double *change, double *pulls) {
    fg_fill(fg_real_count(reals), 0, pulls);
    for (uint32_t term = 0; term < reals->network.term_count; term++) {
        add_pull(reals, term, change, pulls);
    }
}

fg_status fg_reals_widen(const fg_reals *reals, double gain, const double *shift) {
    for (uint32_t node = 0; node < reals->network.node_count; node++) {
        fg_given_marginal given;
        if (fg_find_given(reals->model->component, reals->nodes[node], &given)) {
            fg_widen_given(&given, gain, shift + fg_sparse_first_unknowns(reals->plan)[node]);
        }
    }
    for (const fg_rows_pool *pool = reals->pools; pool; pool = pool->next) {
        const size_t w = pool->shape.width;
        FG_TRY(fg_spend_on_pool(reals, pool));
        pick(reals, pool, shift, reals->scratch);
        fg_multiply(w, w, 1, gain, reals->scratch, FG_AS_IS, reals->scratch, FG_AS_IS, pool->cov);
    }
    return FG_OK;
}
