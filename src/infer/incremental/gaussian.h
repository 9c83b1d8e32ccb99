/* The Gaussian algebras, over the steps of nodes from their anchors (anchors.h).
 *
 * They state terms alike (statement.h), and a clique's numbers start alike: with the panel of
 * math/block.h, whose first column past the members' is the right-hand side. So they share all but
 * `measure` and `eliminate`, and their messages. */
#ifndef FG_INFER_INCREMENTAL_GAUSSIAN_H
#define FG_INFER_INCREMENTAL_GAUSSIAN_H

#include "infer/incremental/algebra.h"
#include "math/block.h"

/* information.c: both decline hard rows, and where they would lose digits. The second may lose
 * more, since it is for graphs that are linearised. */
extern const fg_algebra fg_cholesky_algebra, fg_rough_algebra;

/* rotations.c: takes hard rows and any stiffness, but no curvatures. */
extern const fg_algebra fg_rotation_algebra;

/* The columns past a front's members. */
enum { FG_OFFSET_COLUMN, FG_PROBE_COLUMN, FG_SIDE_COLUMNS };

static inline fg_front_shape fg_shape_of_clique(const fg_clique *clique) {
    return (fg_front_shape){clique->own_size, clique->size,
                            fg_padded(clique->size + FG_SIDE_COLUMNS)};
}

/* Gives each member's first column, and after the last their number. */
void fg_find_columns(const fg_clique *clique, uint32_t *first_column);

/* Lists the columns of the members at these places, and returns how many. */
size_t fg_list_columns(const uint32_t *first_column, const uint32_t *places, size_t count,
                       uint32_t *columns);

/* Given the separator's steps in x, which has the front's width, fills in the own ones. */
void fg_solve_clique(const fg_context *context, const fg_clique *clique, fg_front_shape shape,
                     double *x);

/* The parts of a clique's cost that do not depend on its message. The scratch is for a front, and
 * two lists of indices that are each as long as it is wide, and one more. */
fg_clique_cost fg_measure_front(fg_front_shape shape);

/* What the algebras share. */
bool fg_fold_fronts(size_t child_own, size_t child_separator, size_t parent_own,
                    size_t parent_separator);
uint32_t fg_step_size(const fg_component *component, uint32_t node);
fg_status fg_state_gaussians(struct fg_update *update, const fg_component *component,
                             fg_tree_term *terms);
fg_status fg_relinearise(struct fg_update *update);
void fg_descend_front(const fg_context *context, fg_clique_belief parent, fg_tree_child child,
                      void *scratch, void *belief);
/* The second takes the mean from one tree and the covariance from another. */
typedef struct {
    fg_clique_belief clique;
    uint32_t member;
} fg_member_belief;
fg_status fg_give_gaussian(const struct fg_mirror *mirror, fg_clique_belief from, uint32_t member,
                           const fg_component *component, uint32_t node);
fg_status fg_give_from_two(const struct fg_mirror *mirror, fg_member_belief for_mean,
                           fg_member_belief for_cov, const fg_component *component, uint32_t node);

#define FG_GAUSSIAN_METHODS                                                                        \
    .method = "elimination", .fold = fg_fold_fronts, .size_of = fg_step_size,                      \
    .state = fg_state_gaussians, .settle = fg_relinearise, .descend = fg_descend_front,            \
    .give = fg_give_gaussian

#endif
