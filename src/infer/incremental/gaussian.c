/* The shape of a Gaussian clique, and its belief: the covariance of its members' steps, with the
 * stride of its front, and then their mean. */
#include "infer/incremental/gaussian.h"

#include <math.h>

#include "infer/gaussian/frontal_plan.h"
#include "infer/incremental/mirror.h"
#include "infer/laplace/marginal.h"
#include "math/dense.h"

/* A front this narrow costs less than a clique's upkeep does. */
enum {
    NARROW_FRONT = 2 * FG_MAX_WIDTH - FG_SIDE_COLUMNS,
    WORK_PER_FRONT = 400,
    CLIQUE_UPKEEP = 2000
};

/* The most by which a variance may fall short of the terms that were summed to make it. */
static const double most_cancellation = 1e7;

/* An edit redoes whole cliques, so these take in fewer zeros than those of a batch solve. */
bool fg_fold_fronts(size_t child_own, size_t child_separator, size_t parent_own,
                    size_t parent_separator) {
    const size_t width = child_own + parent_own + parent_separator;
    const size_t zeros = child_own * (parent_own + parent_separator - child_separator);
    const double gain =
        CLIQUE_UPKEEP + fg_folding_gain(child_own, child_separator, parent_own, parent_separator);
    return width <= NARROW_FRONT || (4 * zeros <= child_separator * child_separator && gain > 0);
}

uint32_t fg_step_size(const fg_component *component, uint32_t node) {
    return (uint32_t)fg_chart_of_node(component, node, NULL).dimension;
}

void fg_find_columns(const fg_clique *clique, uint32_t *first_column) {
    first_column[0] = 0;
    for (uint32_t i = 0; i < clique->member_count; i++) {
        first_column[i + 1] = first_column[i] + clique->sizes[i];
    }
}

size_t fg_list_columns(const uint32_t *first_column, const uint32_t *places, size_t count,
                       uint32_t *columns) {
    size_t listed = 0;
    for (size_t i = 0; i < count; i++) {
        const uint32_t end = first_column[places[i] + 1];
        for (uint32_t column = first_column[places[i]]; column < end; column++) {
            columns[listed++] = column;
        }
    }
    return listed;
}

fg_clique_cost fg_measure_front(fg_front_shape shape) {
    const double own = (double)shape.own, width = (double)shape.width;
    const double row = (double)shape.stride * sizeof(double);
    return (fg_clique_cost){.bytes = own * row,
                            .belief_bytes = (width + 1) * row,
                            .scratch_bytes = (width + 2) * row,
                            .work = WORK_PER_FRONT + width * width * (1 + own / 20)};
}

void fg_solve_clique(const fg_context *context, const fg_clique *clique, fg_front_shape shape,
                     double *x) {
    const double *panel = clique->numbers;
    for (size_t i = 0; i < shape.own; i++) {
        x[i] = panel[i * shape.stride + shape.width + FG_OFFSET_COLUMN];
    }
    FG_KERNELS_FOR(fg_blocks, context->isa)->solve_backward(shape, panel, x);
}

static void copy_separator(fg_clique_belief parent, fg_tree_child child, fg_front_shape shape,
                           uint32_t *scratch, double *belief) {
    const fg_front_shape above = fg_shape_of_clique(parent.clique);
    const double *from = parent.belief;
    uint32_t *columns = scratch + parent.clique->member_count + 1;
    fg_find_columns(parent.clique, scratch);
    const size_t count = fg_list_columns(
        scratch, child.places, child.clique->member_count - child.clique->own_count, columns);
    for (size_t i = 0; i <= count; i++) { /* the last row is the mean */
        const double *row = from + (i < count ? columns[i] : above.width) * above.stride;
        for (size_t j = 0; j < count; j++) {
            belief[(shape.own + i) * shape.stride + shape.own + j] = row[columns[j]];
        }
    }
}

/* A variance that is a small difference of large covariances becomes NaN. */
static void spoil_cancelled(fg_front_shape shape, const double *panel, double *cov,
                            double *deviations) {
    for (size_t i = shape.width; i-- > 0;) {
        double *variance = &cov[i * shape.stride + i];
        double bound = 0;
        for (size_t j = i + 1; i < shape.own && j < shape.width; j++) {
            bound += fabs(panel[i * shape.stride + j]) * deviations[j];
        }
        deviations[i] = sqrt(fabs(*variance));
        *variance = bound * bound > most_cancellation * *variance ? NAN : *variance;
    }
}

void fg_descend_front(const fg_context *context, fg_clique_belief parent, fg_tree_child child,
                      void *scratch, void *belief) {
    const fg_front_shape shape = fg_shape_of_clique(child.clique);
    double *cov = belief;
    fg_fill((shape.width + 1) * shape.stride, 0, cov);
    if (shape.width > shape.own) {
        copy_separator(parent, child, shape, scratch, cov);
    }
    fg_solve_clique(context, child.clique, shape, cov + shape.width * shape.stride);
    FG_KERNELS_FOR(fg_blocks, context->isa)->invert(shape, child.clique->numbers, cov);
    spoil_cancelled(shape, child.clique->numbers, cov, scratch);
}

/* A pose's covariance is in the frame of its anchor. Most of it comes from far off, and stays as it
 * is in the world when the pose turns. So this gives it in the frame that the step leads to. */
static void turn_covariance(const fg_pose_space *space, const double *step, double *cov) {
    enum { SQUARE = FG_MAX_POSE_DIMENSION * FG_MAX_POSE_DIMENSION };
    const size_t n = space->dimension, axes = space->axes;
    double pose[FG_MAX_POSE_SIZE], rotation[SQUARE], back[SQUARE], half[SQUARE] = {0};
    space->move(space->identity, step, pose);
    space->get_rotation(pose, rotation);
    fg_identity(n, back);
    for (size_t first = 0; first + axes <= n; first += axes) { /* a planar angle has no axis */
        for (size_t i = 0; i < axes * axes; i++) {
            back[(first + i % axes) * n + first + i / axes] = rotation[i];
        }
    }
    fg_multiply(n, n, n, 1, back, FG_AS_IS, cov, FG_AS_IS, half);
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j <= i; j++) {
            cov[i * n + j] = cov[j * n + i] = fg_dot(n, half + i * n, back + j * n);
        }
    }
}

static size_t first_column_of(fg_member_belief of) {
    size_t first = 0;
    for (uint32_t i = 0; i < of.member; i++) {
        first += of.clique.clique->sizes[i];
    }
    return first;
}

static const double *step_in(fg_member_belief from) {
    const fg_front_shape shape = fg_shape_of_clique(from.clique.clique);
    return (const double *)from.clique.belief + shape.width * shape.stride + first_column_of(from);
}

static void copy_covariance(fg_member_belief from, size_t n, double *cov) {
    const size_t stride = fg_shape_of_clique(from.clique.clique).stride;
    const double *corner =
        (const double *)from.clique.belief + first_column_of(from) * (stride + 1);
    for (size_t i = 0; i < n; i++) {
        memcpy(cov + i * n, corner + i * stride, n * sizeof *cov);
    }
}

fg_status fg_give_from_two(const fg_mirror *mirror, fg_member_belief for_mean,
                           fg_member_belief for_cov, const fg_component *component, uint32_t node) {
    fg_chart chart = fg_chart_of_node(component, node, NULL);
    const size_t size = chart.variable->size, n = chart.dimension;
    double *value = FG_TAKE(component->problem->arena, double, size *(2 + 4 * size));
    FG_TRY(component->problem->arena->status);
    chart.scratch = value + size;
    double *cov = chart.scratch + size;

    copy_covariance(for_cov, n, cov);
    fg_read_anchor(&mirror->anchors, for_mean.clique.clique->members[for_mean.member], size, value);
    const double *step = step_in(for_mean);
    fg_chart_move(&chart, step, value);
    if (chart.space) {
        turn_covariance(chart.space, step, cov);
    }
    fg_give_marginal(component, node, &chart, value, cov, cov + size * size);
    return FG_OK;
}

fg_status fg_give_gaussian(const fg_mirror *mirror, fg_clique_belief from, uint32_t member,
                           const fg_component *component, uint32_t node) {
    const fg_member_belief belief = {from, member};
    return fg_give_from_two(mirror, belief, belief, component, node);
}
