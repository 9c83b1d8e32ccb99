/* A group: the terms of one plate within a fit, with their arguments bound to the estimate. */
#ifndef FG_INFER_LAPLACE_GROUP_H
#define FG_INFER_LAPLACE_GROUP_H

#include <string.h>

#include "factors/pose_relation.h"
#include "factors/robust.h"
#include "infer/gaussian/system.h"
#include "infer/laplace/estimate.h"
#include "math/dense.h"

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
} fg_slot_binding;

/* A view of a term of the fit, about the estimate: the equations of system.h, in the steps of its
 * nodes. */
typedef struct {
    double *matrix; /* followed by the offset */
    const double *transform;
    uint32_t height, width, hard;
    bool is_curvature;
    double weight;   /* that robust noise has given it: see residuals.h */
    double log_det;  /* of its transform */
    double constant; /* the part of its energy that the equations leave out, if that is kept */
} fg_fit_term;

static inline double *fg_offset_of(const fg_fit_term *term) {
    return term->matrix + (size_t)term->height * term->width;
}

/* The sum of the squares of a residual's soft rows. Adds the sizes of its hard ones to *violation.
 */
static inline double fg_misfit_of(const fg_fit_term *term, double *violation) {
    const size_t n = term->height;
    const double *offset = fg_offset_of(term);
    double square = 0;
    for (size_t i = 0; i < n; i++) {
        double white = 0;
        for (size_t j = 0; j < n; j++) {
            white += term->transform[i * n + j] * offset[j];
        }
        if (i + term->hard < n) {
            square += white * white;
        } else {
            *violation += fabs(white);
        }
    }
    return square;
}

/* Terms and values are mostly a number or two, for which a call of memcpy costs the most. */
static inline void fg_copy_few(size_t count, const double *from, double *to) {
    if (count == 1) {
        *to = *from;
    } else {
        memcpy(to, from, count * sizeof *to);
    }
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
    bool is_tempered; /* see residuals.h */

    fg_slot *slots;
    size_t slot_count;
    bool *free; /* by argument: is free in some row */

    /* A linear group has neither of these, and poses need no batch. A long group of residuals has
     * them for one piece at a time, until they are asked for. */
    fg_slot_binding *bindings; /* by row and then by slot */
    fg_batch batch;            /* the rows at the estimate, less the robustness of a residual */

    /* One term for each row; or one in all, for a general group whose rows have the same nodes. */
    uint32_t first_term; /* among the fit's */
    size_t term_count, widest;
    fg_sums equations;
    const uint32_t *widths; /* NULL if all are the widest */
    double *weights;        /* NULL unless the noise is robust */
    double *constants;      /* NULL unless the estimate is `by_row` */

    /* Of residuals, once they have been evaluated. With a stride of zero, one serves all rows. */
    fg_sums transforms;
    fg_whitening *whitenings;
    bool is_whitened, has_hard_rows;

    fg_score score;
} fg_group;

static inline fg_fit_term fg_term_of(const fg_group *group, size_t index) {
    const uint32_t width = group->widths ? group->widths[index] : (uint32_t)group->widest;
    fg_fit_term term = {fg_sum_row(group->equations, index),
                        .height = width,
                        .width = width,
                        .is_curvature = group->kind == FG_GROUP_GENERAL,
                        .weight = group->weights ? group->weights[index] : 1,
                        .constant = group->constants ? group->constants[index] : 0};
    term.height = term.is_curvature ? width : (uint32_t)group->height;
    if (group->is_whitened) {
        const fg_whitening *noise = &group->whitenings[group->transforms.stride > 0 ? index : 0];
        term.transform = fg_sum_row(group->transforms, index);
        term.hard = term.height - (uint32_t)noise->rank;
        term.log_det = noise->log_det;
    }
    return term;
}

static inline const fg_slot_binding *fg_bindings_of(const fg_group *group, size_t row) {
    return group->bindings + row * group->slot_count;
}

static inline size_t fg_plate_row(const fg_group *group, size_t row) {
    return fg_network_term(group->estimate->component->network, group->origins[row]).row;
}

/* The three poses of one row of a relation, whether they are slots or known. */
static inline void fg_bind_poses(const fg_group *group, const fg_pose_relation *relation,
                                 size_t row, fg_slot_binding bindings[FG_POSE_PARTS]) {
    const fg_slot_binding *next = fg_bindings_of(group, row);
    for (int part = 0; part < FG_POSE_PARTS; part++) {
        const fg_input *pose = &relation->poses[part];
        bindings[part] = pose->known
                             ? (fg_slot_binding){fg_row(pose->values, fg_plate_row(group, row)),
                                                 FG_NOTHING, FG_NOTHING}
                             : *next++;
    }
}

/* Fills in all but the terms themselves. The free nodes are those that have a place in the
 * estimate. Fails with FG_INVALID if the factor cannot be evaluated there. */
fg_status fg_group_init(fg_group *group, const fg_estimate *estimate, const uint32_t *origins,
                        size_t count, fg_arena *arena);

/* Gives the group its bindings and its batch, unless it has them. */
fg_status fg_group_make_batch(fg_group *group, fg_arena *arena);

/* The most rows that a residual group evaluates at once, so that their scratch stays in cache. */
enum { FG_PIECE_ROWS = 1024 };

/* So many rows from `first`, as a group with no bindings and no batch, and with the same terms. */
fg_group fg_piece_of(const fg_group *group, size_t first, size_t count);

/* Puts the estimate in the batch, after `steps`, which has `widest` numbers a term or is NULL. */
void fg_group_load(const fg_group *group, const double *steps);

/* The number of a batch's rows that have values of their own for this argument. */
static inline size_t fg_rows_apart(const fg_group *group, int argument) {
    return group->batch.operands[argument].values.stride > 0 ? group->row_count : 1;
}

/* Makes `steps` this many reaches in one column, and zero in the others. */
void fg_step_column(const fg_group *group, size_t column, double scale, const double *reaches,
                    double *steps);

#endif
