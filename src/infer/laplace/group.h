/* A group: the terms of one plate within a fit, with their arguments bound to the estimate. */
#ifndef FG_INFER_LAPLACE_GROUP_H
#define FG_INFER_LAPLACE_GROUP_H

#include "factors/pose_relation.h"
#include "factors/robust.h"
#include "infer/gaussian/system.h"
#include "infer/laplace/estimate.h"

typedef enum {
    FG_GROUP_LINEAR,   /* the plate has a linear form */
    FG_GROUP_POSES,    /* a relation between poses, with known noise */
    FG_GROUP_RESIDUAL, /* any other Gaussian or robust density of a residual, with known noise */
    FG_GROUP_GENERAL,  /* all else, which is known by its log density alone */
} fg_group_kind;

/* An element of an argument that is not wholly known. */
typedef struct {
    int argument;
    size_t offset, size; /* among the argument's numbers */
} fg_slot;

/* A slot in one row. */
typedef struct {
    const double *value;
    uint32_t node;   /* of the component; FG_NOTHING if it is known */
    uint32_t column; /* its first in the term; FG_NOTHING unless it is free in this fit */
} fg_binding;

/* A term of the fit, about the estimate: the equations of system.h, in the steps of its nodes. */
typedef struct {
    double *matrix; /* followed by the offset */
    const double *transform;
    uint32_t height, width, hard;
    bool is_curvature;
    double weight;   /* that robust noise has given it; its root is in the equations */
    double log_det;  /* of its transform */
    double constant; /* the part of its energy that the equations leave out */
} fg_fit_term;

static inline double *fg_offset_of(const fg_fit_term *term) {
    return term->matrix + (size_t)term->height * term->width;
}

/* What evaluating terms adds up. */
typedef struct {
    double energy;    /* minus the log density, hard rows aside */
    double misfit;    /* the sum of the weighted squares of the whitened residuals */
    double violation; /* the sum of the sizes of the hard ones */
} fg_score;

static inline void fg_add_score(fg_score *sum, fg_score more) {
    *sum = (fg_score){sum->energy + more.energy, sum->misfit + more.misfit,
                      sum->violation + more.violation};
}

typedef struct {
    const fg_estimate *estimate;
    fg_plate *plate;
    const uint32_t *origins; /* the component's term for each row */
    size_t row_count;
    fg_group_kind kind;
    size_t height; /* of a residual */
    fg_robustness robustness;

    fg_slot *slots;
    size_t slot_count;
    fg_binding *bindings; /* by row and then by slot */
    bool *free;           /* by argument: is free in some row */
    fg_batch batch; /* the rows at the estimate, less the robustness of a residual; or empty */

    /* One term for each row; or one in all, for a general group whose rows have the same nodes. */
    fg_fit_term *terms;
    size_t term_count, widest;
    bool is_whitened;
    fg_score score;
} fg_group;

static inline const fg_binding *fg_bindings_of(const fg_group *group, size_t row) {
    return group->bindings + row * group->slot_count;
}

static inline size_t fg_plate_row(const fg_group *group, size_t row) {
    return group->estimate->component->network->terms[group->origins[row]].row;
}

/* The three poses of one row of a relation, whether they are slots or known. */
static inline void fg_bind_poses(const fg_group *group, const fg_pose_relation *relation,
                                 size_t row, fg_binding bindings[FG_POSE_PARTS]) {
    const fg_binding *next = fg_bindings_of(group, row);
    for (int part = 0; part < FG_POSE_PARTS; part++) {
        const fg_input *pose = &relation->poses[part];
        bindings[part] = pose->known ? (fg_binding){fg_row(pose->values, fg_plate_row(group, row)),
                                                    FG_NOTHING, FG_NOTHING}
                                     : *next++;
    }
}

/* Fills in all but the terms themselves. The free nodes are those that have a place in the
 * estimate. Fails with FG_INVALID if the factor cannot be evaluated there. */
fg_status fg_group_init(fg_group *group, const fg_estimate *estimate, const uint32_t *origins,
                        size_t count, fg_arena *arena);

fg_status fg_group_make_batch(fg_group *group, fg_arena *arena);

/* Puts the estimate in the batch, after `steps`, which has `widest` numbers a term or is NULL. */
void fg_group_load(const fg_group *group, const double *steps);

/* The number of a batch's rows that have values of their own for this argument. */
static inline size_t fg_rows_apart(const fg_group *group, int argument) {
    return group->batch.operands[argument].values.stride > 0 ? group->row_count : 1;
}

/* Scores a residual whose equations have been filled in, and weighs them if its noise is robust. */
void fg_weigh_term(const fg_robustness *robustness, fg_fit_term *term, fg_score *score);

/* Fills in the equations of a relation between poses. */
void fg_compare_poses(const fg_pose_space *space, const fg_binding bindings[FG_POSE_PARTS],
                      fg_fit_term *term);

/* Sets the score, and a residual's equations. Fails with FG_INVALID as above. */
fg_status fg_evaluate_residuals(fg_group *group, fg_arena *arena, fg_arena *scratch);
fg_status fg_evaluate_general(fg_group *group, fg_arena *scratch);

/* Sets the equations of an FG_GROUP_RESIDUAL to those after these steps, with no weights. */
fg_status fg_linearise_group(fg_group *group, const double *steps, fg_arena *scratch, fg_rows *cov);

/* The gradient of each general term's energy after these steps, and laid out as they are. It is NaN
 * if they leave the factor's domain. */
fg_status fg_find_slopes(const fg_group *group, const double *steps, double *slopes);

/* Makes `steps` this many reaches in one column, and zero in the others. */
void fg_step_column(const fg_group *group, size_t column, double scale, const double *reaches,
                    double *steps);

/* Sets a general group's curvatures, by differences over `reaches`, which are laid out as steps. */
fg_status fg_find_curvatures(const fg_group *group, const double *reaches, fg_arena *scratch);

/* predictor.c: the same, where all that is free enters through one short affine formula. */
fg_status fg_curve_through_predictor(const fg_group *group, fg_arena *scratch, bool *found);

#endif
